// The jobs that run as tasks or need approval, for every account.

import { ask } from "./api.js";
import { absent, button, callerOf, el, fill, heading, identifier, prose, tag } from "./dom.js";
import { minute, number } from "./format.js";
import { openDialog } from "./forms.js";
import { table } from "./lists.js";

/**
 * @typedef {object} Task
 * @property {string} id
 * @property {string} account
 * @property {string | null} tenant
 * @property {string} tool
 * @property {keyof typeof STATES} state
 * @property {{ done: number, total?: number | null, message?: string | null } | null} progress
 * @property {string | null} note
 * @property {string | null} error
 * @property {string} created
 * @property {number | null} ran_ms Without the wait for approval or any downtime. Null if it never started.
 * @property {boolean} ran_at_least Whether the moment of its end is unknown.
 * @property {boolean} can_cancel
 */

const STATES = /** @type {const} */ ({
  waiting: ["Needs approval", "warning"],
  approved: ["Approved", "warning"],
  working: ["Working", "warning"],
  completed: ["Completed", "good"],
  failed: ["Failed", "danger"],
  cancelled: ["Cancelled", ""],
  interrupted: ["Interrupted", "danger"],
});

/** @param {Task} task */
function progressOf({ id, state, progress, note, error }) {
  if (state === "waiting") return el("a", { href: `#${new URLSearchParams({ approval: id })}` }, "Review the call");
  if (state === "approved") return prose("Waiting to start");
  if (state === "interrupted") return prose("Its server stopped. It may have done part of its work.");
  if (state === "failed" && error) return identifier(error);
  if (state !== "working") return absent();
  if (!progress) return prose(note ?? "No progress reported");
  const { done, total, message } = progress;
  const count = total ? `${number(done)} of ${number(total)}` : `${number(done)} done`;
  const bar = total ? el("progress", { max: total, value: done, ariaLabel: "Progress" }) : null;
  return [bar, prose(message ? `${count} · ${message}` : count), prose(note)];
}

/**
 * Rounds down, so that it is also true after "at least".
 * @param {number} ms
 */
function elapsed(ms) {
  const [hours, minutes, seconds] = [ms / 3_600_000, (ms / 60_000) % 60, (ms / 1000) % 60].map(Math.floor);
  if (hours) return `${number(hours)} h ${minutes} min`;
  return minutes ? `${minutes} min ${seconds} s` : `${seconds} s`;
}

/** @param {Task} task */
function runningTimeOf({ state, ran_ms, ran_at_least }) {
  if (ran_ms === null) return state === "waiting" || state === "approved" ? "Not started" : "Never started";
  const brief = ran_ms < 1000;
  if (ran_at_least) return brief ? "Ran for an unknown time" : `Ran for at least ${elapsed(ran_ms)}`;
  return `${state === "working" ? "Running for" : "Ran for"} ${brief ? "under 1 s" : elapsed(ran_ms)}`;
}

/**
 * @param {import("./console.js").Refresh} refresh
 * @returns {import("./console.js").Page}
 */
export function tasksPage(refresh) {
  /**
   * Asks first, since rows move as tasks start and end.
   * @param {Task} task
   */
  function cancel({ id, tool, account, tenant }) {
    const effect = ", stops now, or never starts if it has not yet. What it has done is not undone.";
    const what = el("p", "", identifier(tool), ", asked for by ", identifier(account), effect);
    const run = () => ask(`tasks/${encodeURIComponent(id)}/cancel`, { account, tenant });
    openDialog("Cancel this task?", [what, el("p", "name muted", id)], { label: "Cancel the task", grave: true, run, done: refresh });
  }

  /** @type {import("./lists.js").Column<Task>[]} */
  const columns = [
    { title: "Task", cell: ({ tool, id }) => [identifier(tool), prose(id)] },
    { title: "Account", rem: 8.5, cell: callerOf },
    { title: "Status", rem: 9, cell: ({ state }) => tag(STATES[state][0], STATES[state][1]) },
    { title: "Progress", rem: 11.5, cell: progressOf },
    { title: "Created", rem: 9.5, cell: (task) => [minute(task.created), prose(runningTimeOf(task))] },
    {
      title: "Actions",
      untitled: true,
      rem: 6,
      end: true,
      cell: (task) => task.can_cancel && button("Cancel", () => cancel(task), "small reject", task.tool),
    },
  ];
  const rows = table({ label: "Tasks", key: ({ id }) => id, columns, step: 200 });
  const more = el("p", "more");
  const lead = "Jobs that run in the background or need approval, for every account. Those that have not ended come first.";
  return {
    element: el("section", "", heading("Tasks", lead), el("div", "panel", rows.element), more),
    path: () => "tasks",
    pollMs: 1000,
    show({ total, tasks }) {
      rows.show(tasks, "There are no tasks. One appears here when an agent starts a job as a task, or one that needs approval.");
      fill(more, total > tasks.length && `These are the first ${number(tasks.length)} of ${number(total)}.`);
    },
  };
}
