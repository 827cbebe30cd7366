// What `stat` returns.

import type { Stat } from "wasi:filesystem/preopens@0.2.10";
import { Typed, milliseconds } from "../../src/files.ts";

/** WASI has no permission bits, so these are the usual ones. */
const MODES: Record<string, number> = { directory: 0o40755, "symbolic-link": 0o120777, "regular-file": 0o100644 };

export class Stats extends Typed {
  readonly size: number;
  readonly nlink: number;
  readonly mode: number;

  constructor(stat: Stat) {
    super(stat.type);
    this.size = Number(stat.size);
    this.nlink = Number(stat.linkCount);
    this.mode = MODES[stat.type] ?? 0;
    const { dataAccessTimestamp: atime, dataModificationTimestamp: mtime, statusChangeTimestamp: ctime } = stat;
    // Node too gives `ctime` where there is no time of birth.
    for (const [name, time] of Object.entries({ atime, mtime, ctime, birthtime: ctime })) {
      Object.assign(this, { [`${name}Ms`]: milliseconds(time), [name]: new Date(Math.round(milliseconds(time))) });
    }
  }
}
