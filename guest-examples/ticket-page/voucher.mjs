// All that a back end does for Toolcell: it says who is signed in, and where.

import { createHmac } from "node:crypto";

/** The page renews it, so this is how long the tools can outlast a sign-out that the page did not see. */
const LIFETIME_SECONDS = 300;

/** A JWT that lets the page at `origin` offer the tools of `capability` for `user`. */
export function vouch({ secret, capability, origin, user }) {
  const claims = { sub: user, aud: capability, origin, exp: Math.floor(Date.now() / 1000) + LIFETIME_SECONDS };
  const signed = [{ alg: "HS256", typ: "JWT" }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  return `${signed}.${createHmac("sha256", secret).update(signed).digest("base64url")}`;
}
