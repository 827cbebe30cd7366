// A chart over time. The drawing stretches to its box, so its labels are ordinary text around it.

import { el, fill, say } from "./dom.js";

/**
 * @typedef {object} Plot
 * @property {string} figure The headline for the whole period.
 * @property {string} caption
 * @property {(number | null)[][]} series One is drawn as bars, and two as lines. Null leaves a gap.
 * @property {(value: number) => string} tick
 * @property {string[]} times The start of each bucket.
 * @property {(bucket: number) => string} describe
 */

const HEIGHT = 100;

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} name
 * @param {Record<string, string>} attributes
 */
function shape(name, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [attribute, value] of Object.entries(attributes)) element.setAttribute(attribute, value);
  return element;
}

/**
 * The top of the scale: a round number whose half is whole.
 * @param {number} highest
 */
function ceiling(highest) {
  const power = 10 ** Math.floor(Math.log10(Math.max(highest, 1)));
  return ([2, 4, 6, 8].find((step) => step * power >= highest) ?? 10) * power;
}

/** @param {(number | null)[]} heights */
function bars(heights) {
  // The smallest value still shows.
  const outlines = heights.map((height, x) => (height ? `M${x + 0.12} ${HEIGHT}v${-Math.max(height, 1)}h0.76V${HEIGHT}z` : ""));
  return [shape("path", { class: "bars", d: outlines.join("") })];
}

/**
 * @param {(number | null)[]} heights
 * @param {number} index
 */
function line(heights, index) {
  const points = heights.map((height, x) => (height === null ? "" : `${x + 0.5} ${HEIGHT - height}`));
  const rank = index ? "second" : "first";
  return [
    shape("path", { class: `line ${rank}`, d: points.map((point, x) => point && (points[x - 1] ? "L" : "M") + point).join("") }),
    shape("path", { class: `dots ${rank}`, d: points.map((point) => point && `M${point}h0.001`).join("") }),
  ];
}

/**
 * The pointer, or the arrow keys, read out one bucket in the caption's place.
 * @param {string} title
 */
export function chart(title) {
  const [figure, caption] = [el("p", "figure", "–"), el("p", { className: "hint", role: "status" })];
  const [scale, times] = [el("div", "scale"), el("div", "times")];
  const drawing = shape("svg", { preserveAspectRatio: "none", "aria-hidden": "true" });
  const cursor = shape("rect", { class: "cursor", width: "0", height: String(HEIGHT) });
  const ariaLabel = `${title} over time. The arrow keys read each value.`;
  const frame = el("div", { className: "plot", tabIndex: 0, role: "group", ariaLabel }, scale, drawing, times);
  /** @type {Plot | undefined} */
  let plot;
  /** @type {number | null} */
  let at = null;

  /** @param {number | null} bucket */
  function point(bucket) {
    if (!plot) return;
    at = bucket === null ? null : Math.max(0, Math.min(plot.times.length - 1, bucket));
    cursor.setAttribute("x", String(at ?? 0));
    cursor.setAttribute("width", at === null ? "0" : "1");
    say(caption, at === null ? plot.caption : `${plot.times[at]}: ${plot.describe(at)}`);
  }

  drawing.onpointerdown = drawing.onpointermove = ({ clientX }) => {
    const { left, width } = drawing.getBoundingClientRect();
    point(Math.floor(((clientX - left) / width) * (plot?.times.length ?? 0)));
  };
  // A finger leaves as it lifts, which is before the value can be read.
  drawing.onpointerleave = ({ pointerType }) => pointerType === "touch" || point(null);
  frame.onblur = () => point(null);
  frame.onkeydown = (event) => {
    const from = at ?? Infinity;
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: Infinity }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    point(to);
  };

  const className = `panel chart ${title.toLowerCase()}`;
  return {
    element: el("section", { className, ariaLabel: title }, el("h2", "", title), figure, caption, frame),
    /** @param {Plot} next */
    show(next) {
      plot = next;
      const width = next.times.length;
      const top = ceiling(Math.max(...next.series.flat().map((value) => value ?? 0)));
      const heights = next.series.map((values) => values.map((value) => value && (value / top) * HEIGHT));
      const grid = shape("path", { class: "grid", d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${width}`).join("") });
      drawing.setAttribute("viewBox", `0 0 ${width} ${HEIGHT}`);
      drawing.replaceChildren(grid, cursor, ...heights.flatMap(heights.length > 1 ? line : bars));
      fill(scale, ...[top, top / 2, 0].map((value) => el("span", "", next.tick(value))));
      fill(times, ...[0, width >> 1, width - 1].map((bucket) => el("span", "", next.times[bucket])));
      say(figure, next.figure);
      point(at);
    },
  };
}
