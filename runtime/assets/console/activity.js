// Calls, errors, latency and spend over time, as the audit log has them.

import { chart } from "./chart.js";
import { el, fill, heading, panel } from "./dom.js";
import { clock, compact, counted, latency, minute, number, percent } from "./format.js";
import { segments } from "./forms.js";
import { table } from "./lists.js";

/**
 * @typedef {{ calls: number, errors: number, p50_ms: number | null, p95_ms: number | null, credits: number }} Stat
 *
 * @typedef {object} Activity
 * @property {number} bucket_seconds
 * @property {Stat & { start: string }} total
 * @property {(Stat & { start: string })[]} buckets
 * @property {(Stat & { tool: string })[]} tools
 */

const PERIODS = [
  { label: "1 hour", hours: 1 },
  { label: "24 hours", hours: 24 },
  { label: "7 days", hours: 168 },
  { label: "30 days", hours: 720 },
];

/**
 * @typedef {object} Measure
 * @property {string} title
 * @property {(keyof Stat)[]} series
 * @property {(value: number) => string} tick
 * @property {(total: Stat) => string} figure
 * @property {(total: Stat) => string} caption
 * @property {(bucket: Stat) => string} describe
 */

/**
 * Rounding never turns some errors into none, or most into all.
 * @param {Stat} total
 */
function errorShare({ errors, calls }) {
  const share = calls && errors / calls;
  if (share > 0 && share < 0.001) return `Under ${percent(0.001)}`;
  return share > 0.999 && share < 1 ? `Over ${percent(0.999)}` : percent(share);
}

/** @type {Measure[]} */
const MEASURES = [
  {
    title: "Calls",
    series: ["calls"],
    tick: compact,
    figure: ({ calls }) => number(calls),
    caption: () => "By all accounts",
    describe: ({ calls }) => counted(calls, "call"),
  },
  {
    title: "Errors",
    series: ["errors"],
    tick: compact,
    figure: ({ errors }) => number(errors),
    caption: (total) => `${errorShare(total)} of calls`,
    describe: ({ errors }) => counted(errors, "error"),
  },
  {
    title: "Latency",
    series: ["p50_ms", "p95_ms"],
    tick: latency,
    figure: ({ p50_ms }) => latency(p50_ms),
    caption: ({ p95_ms }) => (p95_ms === null ? "No calls ran" : `Median. The faint line is the 95th percentile: ${latency(p95_ms)}`),
    describe: ({ p50_ms, p95_ms }) => (p50_ms === null ? "no calls ran" : `median ${latency(p50_ms)}, 95th ${latency(p95_ms)}`),
  },
  {
    title: "Spend",
    series: ["credits"],
    tick: compact,
    figure: ({ credits }) => number(credits),
    caption: () => "Credits charged",
    describe: ({ credits }) => counted(credits, "credit"),
  },
];

/** @type {import("./lists.js").Column<Activity["tools"][number]>[]} */
const COLUMNS = [
  { title: "Tool", cell: ({ tool }) => el("a", { className: "name", href: `#${new URLSearchParams({ page: "audit", tool })}` }, tool) },
  { title: "Calls", rem: 7, end: true, cell: ({ calls }) => number(calls) },
  { title: "Errors", rem: 7, end: true, cell: ({ errors }) => number(errors) },
  { title: "Median", rem: 7, end: true, cell: ({ p50_ms }) => latency(p50_ms) },
  { title: "95th percentile", rem: 8, end: true, cell: ({ p95_ms }) => latency(p95_ms) },
  { title: "Credits", rem: 8, end: true, cell: ({ credits }) => number(credits) },
];

/**
 * @param {import("./console.js").Refresh} refresh
 * @returns {import("./console.js").Page}
 */
export function activityPage(refresh) {
  let period = 1;
  /** @param {number} index */
  const choose = (index) => {
    // The figures are of another period until the answer comes.
    if (index !== period) figures.ariaBusy = "true";
    period = index;
    refresh();
  };
  const periods = segments("Period", PERIODS.map(({ label }) => label), choose, period);
  const charts = MEASURES.map((measure) => ({ measure, view: chart(measure.title) }));
  const busiest = table({ label: "Busiest tools", key: ({ tool }) => tool, columns: COLUMNS });
  const since = el("p", "hint since");
  const figures = el("div", "", since, el("div", "charts", ...charts.map(({ view }) => view.element)), panel("Busiest tools", busiest.element));
  return {
    element: el("section", "activity", heading("Activity", "Calls, errors, latency and spend, counted from the audit log.", periods), figures),
    path: () => `activity?hours=${PERIODS[period]?.hours}`,
    pollMs: 30_000,
    /** @param {Activity} activity */
    show({ total, buckets, tools }) {
      figures.ariaBusy = null;
      fill(since, `Since ${minute(total.start)}`);
      const times = buckets.map(({ start }) => (period ? minute : clock)(start));
      for (const { measure, view } of charts) {
        view.show({
          figure: measure.figure(total),
          caption: measure.caption(total),
          series: measure.series.map((key) => buckets.map((bucket) => bucket[key])),
          tick: measure.tick,
          times,
          describe: (index) => measure.describe(buckets[index] ?? total),
        });
      }
      busiest.show(tools, "No tool was called in this period.");
    },
  };
}
