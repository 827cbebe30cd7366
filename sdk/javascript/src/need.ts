// What a capability asks its user for.

/** Something that `toolcell add` shows, with its reason, and offers to grant. It grants nothing. */
export type Need = { reason: string } & (
  | { kind: "folder"; guest: string; write?: true }
  | ({ kind: "url"; url: string } & UrlOptions)
  | { kind: "secret"; name: string }
  | { kind: "keyvalue" }
);

interface UrlOptions {
  /** These methods instead of GET and HEAD. */
  methods?: string[];
  /** Headers that the host adds, such as `"Bearer ${TOKEN}"`. The tool never sees the secret. */
  headers?: Record<string, string>;
}

export const need = {
  /** A folder to read, which appears at the path `guest`. */
  read: (guest: string, reason: string): Need => ({ kind: "folder", guest, reason }),
  /** A folder to read and write. */
  write: (guest: string, reason: string): Need => ({ kind: "folder", guest, write: true, reason }),
  /** Requests to a URL and those below it. */
  url: (url: string, reason: string, options: UrlOptions = {}): Need => ({ kind: "url", url, reason, ...options }),
  /** A secret to read from `process.env`. A header on a URL is safer where it will do. */
  secret: (name: string, reason: string): Need => ({ kind: "secret", name, reason }),
  /** A key-value store. */
  keyvalue: (reason: string): Need => ({ kind: "keyvalue", reason }),
};
