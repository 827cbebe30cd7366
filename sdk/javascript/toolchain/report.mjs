// What the build tells its user.

/** Something that the user can put right. */
export class BuildError extends Error {
  /** @param {string} message @param {string} help */
  constructor(message, help) {
    super(message);
    this.help = help;
  }
}

/** @param {string} doing */
export function step(doing) {
  console.error(`${doing}…`);
}
