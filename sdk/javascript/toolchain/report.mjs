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

function checkNode() {
  const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
  if (major > 22 || (major === 22 && minor >= 12) || (major === 20 && minor >= 19)) return;
  throw new BuildError(
    `the build needs Node 20.19, 22.12 or later, and this is ${process.versions.node}`,
    "run `nvm install 22`, or install it from https://nodejs.org",
  );
}

/** Runs a script's work, and prints a `BuildError` without a stack. @param {() => Promise<void>} work */
export async function runCommand(work) {
  try {
    checkNode();
    await work();
  } catch (error) {
    if (!(error instanceof BuildError)) throw error;
    console.error(`error: ${error.message}\nhelp: ${error.help}`);
    process.exitCode = 1;
  }
}
