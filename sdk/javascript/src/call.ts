// The call that is running.

import * as host from "toolcell:capability/host@0.1.0";

/** Who is calling, and under what terms. */
export interface Caller {
  /** Null for an anonymous caller. */
  account: string | null;
  /** The organisation whose data the caller works on. */
  tenant: string | null;
  /** What the caller's token allows. */
  scopes: string[];
  /** The caller's id for this request, which makes a good idempotency key for an outside API. */
  requestId: string | null;
  /** The time until the call is stopped. */
  remainingMs: number | null;
}

/** Who is calling. */
export function caller(): Caller {
  const { account, tenant, scopes, extras } = host.context();
  const known = JSON.parse(extras ?? "{}") as { request_id?: string; remaining_ms?: number };
  return {
    account: account ?? null,
    tenant: tenant ?? null,
    scopes: [...scopes],
    requestId: known.request_id ?? null,
    remainingMs: known.remaining_ms ?? null,
  };
}

/** Reports progress. Call it as often as you like: the host thins the reports out. */
export function progress(done: number, total?: number, message?: string): void {
  host.progress(done, total, message);
}
