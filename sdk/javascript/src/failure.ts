// Failures of a tool's own business.

export interface FailureOptions {
  /** The same call may succeed later. */
  retryable?: boolean;
  /** Data for programs, as JSON. */
  details?: unknown;
}

/** Throw one, and the caller gets it as a result. Say in the message what to do about it. */
export class Failure extends Error {
  override readonly name = "Failure";
  /** A short word for programs, such as `not_found`. */
  readonly code: string;
  readonly retryable: boolean;
  readonly details: unknown;

  constructor(code: string, message: string, { retryable = false, details }: FailureOptions = {}) {
    super(message);
    this.code = code;
    this.retryable = retryable;
    this.details = details;
  }
}

/** An error for what the engine cannot do, which ends the call as a failure if nothing catches it. */
export function unsupported(message: string): Error {
  return new Error(message, { cause: new Failure("unsupported", message) });
}

/** The failure that an error is, or was caused by. `fetch` and `fs` throw the usual errors with such a cause. */
export function failureOf(error: unknown): Failure | undefined {
  const seen = new Set<Error>();
  for (; error instanceof Error && !seen.has(error); error = error.cause) {
    if (error instanceof Failure) return error;
    seen.add(error);
  }
  return undefined;
}
