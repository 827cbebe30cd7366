// The jobs that run as tasks, for every account.

import { ask } from "./api.js";
import { absent, button, callerOf, el, fill, heading, identifier, prose, tag } from "./dom.js";
import { duration, minute, number } from "./format.js";
import { openDialog } from "./forms.js";
import { table } from "./lists.js";

/**
 * @typedef {object} Task
 * @property {string} id
 * @property {string} account
 * @property {string | null} tenant
 * @property {string} tool
 * @property {"working" | "completed" | "failed" | "cancelled"} status
 * @property {{ done: number, total?: number | null, message?: string | null } | null} progress
 * @property {string | null} note
 * @property {string | null} error
 * @property {string} created
 * @property {string} updated
 */

const STATUSES = /** @type {const} */ ({
  working: ["Working", "warning"],
  completed: ["Completed", "good"],
  failed: ["Failed", "danger"],
  cancelled: ["Cancelled", ""],
});

/** @param {Task} task */
function progressOf({ status, progress, note, error }) {
  if (status === "failed" && error) return identifier(error);
  if (status !== "working") return absent();
  if (!progress) return prose(note ?? "No progress reported");
  const { done, total, message } = progress;
  const count = total ? `${number(done)} of ${number(total)}` : `${number(done)} done`;
  const bar = total ? el("progress", { max: total, value: done, ariaLabel: "Progress" }) : null;
  return [bar, prose(message ? `${count} · ${message}` : count), prose(note)];
}

/** @param {Task} task */
function timesOf({ status, created, updated }) {
  const working = status === "working";
  const seconds = Math.max(0, Math.round(((working ? Date.now() : Date.parse(updated)) - Date.parse(created)) / 1000));
  return [minute(created), prose(`${working ? "Running for" : "Took"} ${seconds ? duration(seconds) : "under 1 s"}`)];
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
    const what = el("p", "", identifier(tool), ", started by ", identifier(account), ", stops now. What it has done is not undone.");
    const run = () => ask(`tasks/${encodeURIComponent(id)}/cancel`, { account, tenant });
    openDialog("Cancel this task?", [what, el("p", "name muted", id)], { label: "Cancel the task", grave: true, run, done: refresh });
  }

  /** @type {import("./lists.js").Column<Task>[]} */
  const columns = [
    { title: "Task", cell: ({ tool, id }) => [identifier(tool), prose(id)] },
    { title: "Account", rem: 8.5, cell: callerOf },
    { title: "Status", rem: 6.5, cell: ({ status }) => tag(STATUSES[status][0], STATUSES[status][1]) },
    { title: "Progress", rem: 13, cell: progressOf },
    { title: "Started", rem: 9.5, cell: timesOf },
    {
      title: "Actions",
      untitled: true,
      rem: 6,
      end: true,
      cell: (task) => task.status === "working" && button("Cancel", () => cancel(task), "small reject", task.tool),
    },
  ];
  const rows = table({ label: "Tasks", key: ({ id }) => id, columns, step: 200 });
  const more = el("p", "more");
  const lead = "Jobs that run in the background, for every account. Those still working come first.";
  return {
    element: el("section", "", heading("Tasks", lead), el("div", "panel", rows.element), more),
    path: () => "tasks",
    pollMs: 1000,
    show({ total, tasks }) {
      rows.show(tasks, "There are no tasks. One appears here when an agent starts a job as a task.");
      fill(more, total > tasks.length && `These are the first ${number(tasks.length)} of ${number(total)}.`);
    },
  };
}
