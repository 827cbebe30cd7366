// Keeps a click from landing on a button that it was not meant for.

/** A click this soon after the page has moved was aimed at what was there before. */
const STEADY_MS = 600;

let steadyTimer = 0;

/** A double click presses a button once, whatever is under the pointer by its second half. */
export function ignoreSecondClicks() {
  /** @param {MouseEvent} event */
  const ignore = (event) => {
    if (event.detail < 2 || !(event.target instanceof Element) || !event.target.closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  document.addEventListener("click", ignore, { capture: true });
}

/** Has every button ignore the pointer for a moment, because the page has just moved under it. */
export function holdButtons() {
  document.body.classList.add("shifting");
  clearTimeout(steadyTimer);
  steadyTimer = setTimeout(() => document.body.classList.remove("shifting"), STEADY_MS);
}
