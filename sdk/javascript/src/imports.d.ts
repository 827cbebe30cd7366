// What componentize-js makes of the imports in `world/`. A function that fails throws an error
// whose `payload` is the WIT error.

declare module "toolcell:capability/host@0.1.0" {
  export function context(): { account?: string; tenant?: string; scopes: string[]; extras?: string };
  export function progress(done: number, total?: number, message?: string): void;
}

declare module "wasi:cli/environment@0.2.10" {
  export function getEnvironment(): [string, string][];
}

declare module "wasi:cli/exit@0.2.10" {
  export function exit(status: { tag: "err" }): never;
}

declare module "wasi:io/poll@0.2.10" {
  export interface Pollable {
    ready(): boolean;
  }
  export function poll(pollables: Pollable[]): Uint32Array;
}

declare module "wasi:clocks/monotonic-clock@0.2.10" {
  import type { Pollable } from "wasi:io/poll@0.2.10";
  export function subscribeDuration(nanoseconds: bigint): Pollable;
}

declare module "wasi:filesystem/preopens@0.2.10" {
  export interface Flags {
    read?: boolean;
    write?: boolean;
    mutateDirectory?: boolean;
  }
  export interface OpenFlags {
    create?: boolean;
    directory?: boolean;
    exclusive?: boolean;
    truncate?: boolean;
  }
  export interface Stat {
    type: string;
    size: bigint;
    linkCount: bigint;
    dataAccessTimestamp?: Timestamp;
    dataModificationTimestamp?: Timestamp;
    statusChangeTimestamp?: Timestamp;
  }
  export interface Timestamp {
    seconds: bigint;
    nanoseconds: number;
  }
  export interface Descriptor {
    getFlags(): Flags;
    read(length: bigint, offset: bigint): [Uint8Array, boolean];
    write(bytes: Uint8Array, offset: bigint): bigint;
    readDirectory(): { readDirectoryEntry(): { type: string; name: string } | undefined };
    createDirectoryAt(path: string): void;
    stat(): Stat;
    statAt(how: { symlinkFollow: boolean }, path: string): Stat;
    openAt(how: { symlinkFollow: boolean }, path: string, open: OpenFlags, flags: Flags): Descriptor;
    readlinkAt(path: string): string;
    renameAt(path: string, folder: Descriptor, newPath: string): void;
    setSize(size: bigint): void;
    sync(): void;
    removeDirectoryAt(path: string): void;
    unlinkFileAt(path: string): void;
  }
  export function getDirectories(): [Descriptor, string][];
}

declare module "wasi:http/types@0.2.10" {
  import type { Pollable } from "wasi:io/poll@0.2.10";
  export class Fields {
    append(name: string, value: Uint8Array): void;
    entries(): [string, Uint8Array][];
  }
  export class OutgoingRequest {
    constructor(headers: Fields);
    body(): OutgoingBody;
    setMethod(method: { tag: "other"; val: string }): void;
    setPathWithQuery(path: string): void;
    setScheme(scheme: { tag: "HTTP" | "HTTPS" }): void;
    setAuthority(authority: string): void;
  }
  export class OutgoingBody {
    write(): { checkWrite(): bigint; write(bytes: Uint8Array): void; subscribe(): Pollable };
    static finish(body: OutgoingBody, trailers: undefined): void;
  }
  export interface IncomingResponse {
    status(): number;
    headers(): Fields;
    consume(): { stream(): { read(length: bigint): Uint8Array; subscribe(): Pollable } };
  }
}

declare module "wasi:http/outgoing-handler@0.2.10" {
  import type { IncomingResponse, OutgoingRequest } from "wasi:http/types@0.2.10";
  import type { Pollable } from "wasi:io/poll@0.2.10";
  export interface FutureResponse {
    subscribe(): Pollable;
    get(): { val: { tag: "ok"; val: IncomingResponse } | { tag: "err"; val: { tag: string } } };
  }
  export function handle(request: OutgoingRequest, options: undefined): FutureResponse;
}

declare module "wasi:keyvalue/store@0.2.0-draft" {
  export interface Bucket {
    get(key: string): Uint8Array | undefined;
    set(key: string, value: Uint8Array): void;
    delete(key: string): void;
    exists(key: string): boolean;
    listKeys(cursor: bigint | undefined): { keys: string[]; cursor?: bigint };
  }
  export function open(name: string): Bucket;
}
