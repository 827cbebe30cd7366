//! The limits that no setting changes, each with its reason. `docs/limits.md` lists them for users.

use std::time::Duration;

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;

// Messages and manifests.

/// Nesting of arguments, results and schemas. Real ones stay under 20; parsers recurse.
pub(crate) const JSON_DEPTH: usize = 64;
/// A message's tree may take this many times its text, or the fixed size if that is more. With two
/// copies of the text, that is 20 times or 64 MiB. A table of 100,000 rows takes 40 to 100 MB.
pub(crate) const JSON_GROWTH: usize = 18;
pub(crate) const JSON_TREE_BYTES: usize = 56 * MIB;
/// Going through a text or a tree of this size takes about as long as a guest runs between two yields.
pub(crate) const LARGE_JSON_BYTES: usize = 2 * MIB;
/// Values in a message beside a tool's arguments, and in a result beside its structured output. MCP's
/// types copy them several times.
pub(crate) const ENVELOPE_VALUES: usize = 50_000;
/// A policy or settings file. They are written by hand.
pub(crate) const CONFIG_BYTES: usize = MIB;
/// A component. A Python guest with large libraries is about 60 MiB.
pub(crate) const COMPONENT_BYTES: usize = 256 * MIB;
/// Everything that `describe` returns.
pub(crate) const MANIFEST_BYTES: usize = 8 * MIB;
/// Tools in one capability, and likewise its resources and its prompts.
pub(crate) const TOOLS: usize = 2_000;
/// Needs in one manifest. A person answers for each.
pub(crate) const NEEDS: usize = 32;
/// One description. A model reads every one of them on every turn.
pub(crate) const DESCRIPTION_BYTES: usize = 16 * KIB;
/// One tool's icons, which may be pictures in URLs.
pub(crate) const ICON_BYTES: usize = 64 * KIB;
/// A tool's own name, a request id, an account, a tenant or a scope.
pub(crate) const NAME_BYTES: usize = 200;
/// Scopes that someone other than the operator's shell gives a caller.
pub(crate) const SCOPES: usize = 100;
/// Scopes in an access token, where they may stand for a user's groups.
pub(crate) const OAUTH_SCOPES: usize = 1_000;
/// A failure's message, as the caller gets it.
pub(crate) const MESSAGE_BYTES: usize = 16 * KIB;
/// Content blocks in one result.
pub(crate) const CONTENT_BLOCKS: usize = 1_000;
/// A resource's URI or template, or one suggestion.
pub(crate) const URI_BYTES: usize = 2 * KIB;
/// Arguments of one prompt. A person fills them in.
pub(crate) const PROMPT_ARGUMENTS: usize = 100;
/// The fields of all records in a plain function's arguments, once those left out are filled in.
pub(crate) const RECORD_BYTES: isize = 64 << 20;
/// Suggestions in one answer, as MCP limits them.
pub(crate) const SUGGESTIONS: usize = 100;
/// URIs that one session or stream is subscribed to.
pub(crate) const SUBSCRIPTIONS: usize = 256;

// Schemas, which a guest writes and the host evaluates.

/// One schema, as text.
pub(crate) const SCHEMA_BYTES: usize = 256 * KIB;
/// References in one schema. Compiling follows a chain of them on the stack.
pub(crate) const SCHEMA_REFS: usize = 1_000;
/// Regular expressions in one schema, and what each may compile to.
pub(crate) const SCHEMA_PATTERNS: usize = 200;
pub(crate) const PATTERN_BYTES: usize = 2 * MIB;
/// Compiling all of a capability's schemas, which also bounds the memory that they can take.
pub(crate) const SCHEMA_COMPILE_TIME: Duration = Duration::from_secs(10);
/// One validation. References and unions can make it exponential in the size of the value.
pub(crate) const VALIDATION_TIME: Duration = Duration::from_secs(1);
/// Stack that one validation may use, of a worker's 2 MiB.
pub(crate) const VALIDATION_STACK: usize = 512 * KIB;

// Compilation and `describe`.

/// Python takes 10 s on two cores; this leaves room for a small, busy machine.
pub(crate) const COMPILE_TIME: Duration = Duration::from_secs(300);
/// The compiler's data segment. Python needs under 2 GiB.
pub(crate) const COMPILE_MEMORY: u64 = 8 << 30;
/// Compiled code is two to four times the size of its component.
pub(crate) const COMPILED_BYTES: usize = 1024 * MIB;
/// `describe` only builds a list, but an interpreter may have to start first.
pub(crate) const DESCRIBE_TIME: Duration = Duration::from_secs(10);
pub(crate) const DESCRIBE_FUEL: u64 = 10_000_000_000;
pub(crate) const DESCRIBE_MEMORY: usize = 512 * MIB;

// Host memory and descriptors that one call can claim. They multiply by the calls in flight.

/// Open files, streams, header sets and the like, all together.
pub(crate) const HANDLES: usize = 512;
/// Directory listings open at once; the host holds each in full.
pub(crate) const OPEN_LISTINGS: usize = 64;
/// Data passed in one host call, unless the policy's `output` is larger.
pub(crate) const HOST_CALL_BYTES: usize = 16 * MIB;
/// Random bytes in one host call, which cannot be interrupted.
pub(crate) const RANDOM_BYTES: u64 = 1 << 20;
/// What a guest prints: this much of the start and of the end reaches the log.
pub(crate) const PRINTED_BYTES: usize = 4 * KIB;
/// Lines of one call that a client is sent, and the length of each.
pub(crate) const LOG_LINES: usize = 1_000;
pub(crate) const LOG_LINE_BYTES: usize = 2 * KIB;
/// Distinct granted, and distinct denied, targets in one audit record.
pub(crate) const ACCESSES: usize = 16;
/// The gap between two progress reports.
pub(crate) const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

// Files.

/// Threads for file operations take work in turn, so with a longer wait none that a burst started would end.
pub(crate) const IDLE_THREAD_TIME: Duration = Duration::from_millis(100);
/// Bytes that one call may write, with or without a quota.
pub(crate) const CALL_WRITE_BYTES: u64 = 256 << 20;
/// Files and folders that one call may create.
pub(crate) const CALL_NEW_ENTRIES: u64 = 10_000;
/// Entries in a folder that has a `quota` and no `max_entries`. Empty files cost no bytes.
pub(crate) const QUOTA_ENTRIES: u64 = 100_000;
/// Large folders with a quota whose size is kept current, the entries of each, and the subfolders of all. Any other is
/// counted for each call. An entry takes some 40 bytes, and a subfolder one of the user's inotify watches.
pub(crate) const INDEXED_FOLDERS: usize = 8;
pub(crate) const INDEXED_ENTRIES: u64 = 1_000_000;
pub(crate) const INDEXED_SUBFOLDERS: usize = 16_384;
/// A call's own `/tmp`. Removing it recurses, so its entries also bound that depth.
pub(crate) const SCRATCH_BYTES: u64 = 64 << 20;
pub(crate) const SCRATCH_ENTRIES: u64 = 2_000;
/// Walking a folder holds a descriptor for each level. A deeper one counts as full, and cannot move.
pub(crate) const FOLDER_DEPTH: usize = 128;
/// A path. No platform opens a longer one.
pub(crate) const PATH_BYTES: usize = 4 * KIB;

// Network.

/// Requests in one call.
pub(crate) const CALL_REQUESTS: usize = 1_000;
/// Requests of one call that await their response headers.
pub(crate) const OPEN_REQUESTS: usize = 8;
/// One request's body, which the host buffers.
pub(crate) const REQUEST_BODY_BYTES: usize = 8 * MIB;
/// One response's body, which the host streams.
pub(crate) const RESPONSE_BODY_BYTES: usize = 128 * MIB;
/// One set of headers.
pub(crate) const HEADER_BYTES: usize = 32 * KIB;
/// Reaching a server. The call's own timeout bounds everything after that.
pub(crate) const CONNECT_TIME: Duration = Duration::from_secs(10);

// Key-value store.

pub(crate) const KEY_BYTES: usize = 512;
pub(crate) const VALUE_BYTES: usize = MIB;
/// Keys that one call may touch, and bytes that it may write: both are held until it ends.
pub(crate) const CALL_KEYS: usize = 10_000;
pub(crate) const CALL_VALUE_BYTES: usize = 16 * MIB;
/// How often a call that lost a race for its keys is run again. In its turn it races only with other processes.
pub(crate) const RERUNS: usize = 64;

// Upstreams.

/// One message from an upstream, or through the bridge.
pub(crate) const UPSTREAM_MESSAGE_BYTES: usize = 32 * MIB;
/// Starting an upstream and listing its tools. An unconfined `npx` may have to download it first.
pub(crate) const UPSTREAM_START_TIME: Duration = Duration::from_secs(60);

/// One capability's processes, or its sessions with a remote server: one for each tenant, account or workspace.
pub(crate) const UPSTREAM_PROCESSES: usize = 64;
pub(crate) const UPSTREAM_SESSIONS: usize = 1_024;
/// At that limit, one that has had no call for this long makes room.
pub(crate) const UPSTREAM_IDLE_TIME: Duration = Duration::from_secs(600);
/// Resources, or prompts, that are written into one policy for a person to read.
pub(crate) const PINNED_RESOURCES: usize = 200;
/// Questions that one call may put to its user, and the size of each.
pub(crate) const QUESTIONS: usize = 20;
pub(crate) const QUESTION_BYTES: usize = 64 * KIB;
/// For a person to sign in.
pub(crate) const LOGIN_TIME: Duration = Duration::from_secs(600);
/// The roots of one client, and how long it has to name them.
pub(crate) const ROOTS: usize = 100;
pub(crate) const ROOTS_TIME: Duration = Duration::from_secs(10);

// Confined processes.

/// Without `memory` in the policy. Node needs some 300 MiB of address space to start, and a browser much more.
pub(crate) const CONFINED_MEMORY: u64 = 2 << 30;
/// Processes and threads of one server. A browser has dozens of the one, and hundreds of the other.
pub(crate) const CONFINED_PROCESSES: usize = 512;
pub(crate) const CONFINED_THREADS: u64 = 4_096;
/// Open connections of all servers: about one for each 32 descriptors, within these bounds. Each takes up to two.
pub(crate) const CONFINED_CONNECTIONS: (usize, usize) = (48, 2_048);
/// One WebSocket message, which the host holds whole.
pub(crate) const WEBSOCKET_MESSAGE_BYTES: usize = 16 * MIB;
/// Building a sandbox, which takes milliseconds.
pub(crate) const CONFINING_TIME: Duration = Duration::from_secs(30);
/// Entries that are looked through for guarded paths at a start, and the paths found, each of which is a mount.
pub(crate) const SEARCHED_ENTRIES: usize = 5_000_000;
pub(crate) const GUARDED_PATHS: usize = 10_000;
/// Patterns in one folder's `hide`, `read_only` or `writable`.
pub(crate) const PATH_PATTERNS: usize = 256;
/// As Linux limits them.
pub(crate) const LINKS_IN_PATH: usize = 40;
/// Each step of installing a package, and the memory that it may use.
pub(crate) const INSTALL_TIME: Duration = Duration::from_secs(900);
pub(crate) const INSTALL_MEMORY: u64 = 4 << 30;
/// A package's lock file, or an installer's report.
pub(crate) const LOCK_BYTES: usize = 32 * MIB;

// Doors.

/// Requests of one stdio client that are unanswered. Past it, each is refused at once.
pub(crate) const STDIO_IN_FLIGHT: usize = 2_048;
/// Waiting for the answer to one of the host's own requests.
pub(crate) const HTTP_READ_TIME: Duration = Duration::from_secs(30);
/// Open HTTP connections.
pub(crate) const HTTP_CONNECTIONS: usize = 4_096;

// Budgets. A small claim is one that ordinary calls make.

/// Requests in flight, as text and as trees: an eighth of the memory, within these bounds.
pub(crate) const MESSAGES_BYTES: (usize, usize) = (128 * MIB, 512 * MIB);
/// Answers that their clients have not read.
pub(crate) const UNREAD_BYTES: usize = 128 * MIB;
pub(crate) const SMALL_MESSAGE_BYTES: usize = 256 * KIB;
/// A guest in Rust or C starts with about 1 MiB.
pub(crate) const SMALL_GUEST_BYTES: usize = 8 * MIB;
pub(crate) const SMALL_DESCRIPTORS: usize = 8;
/// Descriptors kept for the store, policies and upstreams: an eighth, or this if that is more.
/// Guests and connections each get half of the rest.
pub(crate) const OWN_DESCRIPTORS: u64 = 128;

// Approvals.

/// Calls that wait for a person: one account's, and all together. Nobody reads through more.
pub(crate) const APPROVALS_OF_OWNER: i64 = 20;
pub(crate) const APPROVALS: i64 = 1_000;
/// The arguments of one, which a person is expected to read.
pub(crate) const APPROVAL_ARGUMENT_BYTES: usize = 256 * KIB;
/// Their tree, since the console holds 50 at once.
pub(crate) const APPROVAL_TREE_BYTES: usize = 4 * MIB;
/// How long past its expiry a call that was approved in time may still start.
pub(crate) const APPROVED_GRACE_MS: u64 = 60_000;
/// One caller's standing approvals.
pub(crate) const STANDING_APPROVALS: usize = 100;

// The overlay. Past any of these, a call is shown by its arguments instead.

/// The paths in one folder that a call may look at. Each is stored, and checked again before its changes land.
pub(crate) const OVERLAY_PATHS: usize = 20_000;
/// A path that it changes. A draft's name and the folder's own path must fit beside it.
pub(crate) const OVERLAY_PATH_BYTES: usize = KIB;
/// The files that it may read, which are hashed for that check.
pub(crate) const OVERLAY_READ_BYTES: u64 = 256 << 20;
/// The files that it may write. Each holds a descriptor until the call ends.
pub(crate) const OVERLAY_FILES: usize = 256;
/// Their contents, which are stored with the approval; and what it may write on the way, to temporary files.
pub(crate) const OVERLAY_BYTES: u64 = 8 << 20;
pub(crate) const OVERLAY_WRITE_BYTES: u64 = 32 << 20;
/// What a person is expected to read.
pub(crate) const DIFF_CHANGES: usize = 1_000;
pub(crate) const DIFF_BYTES: usize = 256 * KIB;
/// A larger file that is deleted is shown by its size.
pub(crate) const DIFF_DELETED_BYTES: u64 = 16 << 10;
/// After this, a file's diff is still right, but may not be the shortest.
pub(crate) const DIFF_TIME: Duration = Duration::from_millis(200);
/// Waiting for another call's changes to land.
pub(crate) const LANDING_TIME: Duration = Duration::from_secs(30);

// Pages and pairing.

/// Sockets of open pages: all, those not yet vouched for, and one user's.
pub(crate) const PAGES: usize = 1_024;
pub(crate) const UNVOUCHED_PAGES: usize = 64;
pub(crate) const PAGES_OF_USER: usize = 8;
/// One message from a page. It has room for a result of the default `output`.
pub(crate) const PAGE_MESSAGE_BYTES: usize = 8 * MIB;
/// A page's tools and its context, which are held for as long as it is open.
pub(crate) const PAGE_HELLO_BYTES: usize = 256 * KIB;
pub(crate) const PAGE_CONTEXT_BYTES: usize = 4 * KIB;
pub(crate) const PAGE_HELLO_TREE_BYTES: usize = 2 * MIB;
/// What all of a page's patterns may compile to, in equal shares. Any user may open pages.
pub(crate) const PAGE_PATTERN_BYTES: usize = 8 * MIB;
/// How long a call waits for a page that has just closed.
pub(crate) const PAGE_RELOAD_TIME: Duration = Duration::from_secs(5);
/// A voucher cannot be revoked, so it must be short-lived.
pub(crate) const VOUCHER_TIME: Duration = Duration::from_secs(3_600);
/// Codes that are open, and for how long. Each has 40 bits.
pub(crate) const PAIRINGS: usize = 1_000;
pub(crate) const PAIRING_TIME: Duration = Duration::from_secs(300);
/// Tries in a minute, from one address and from all. Guessing one open code would take millennia.
pub(crate) const PAIRING_TRIES: u32 = 20;
pub(crate) const ALL_PAIRING_TRIES: u32 = 600;

// State.

/// One operation on the store, a change of the lock's holder included.
pub(crate) const STORE_TIME: Duration = Duration::from_secs(10);
/// Records of queries that wait for the disk. Past it, calls are refused.
pub(crate) const PENDING_RECORDS: usize = 50_000;
/// Arguments in one audit record, where a policy asks for them.
pub(crate) const AUDITED_ARGUMENT_BYTES: usize = 16 * KIB;
/// How long a request id is remembered.
pub(crate) const REQUEST_ID_TIME: Duration = Duration::from_secs(24 * 3600);
/// Outcomes kept for one account's request ids and tasks.
pub(crate) const KEPT_BYTES: i64 = 256 << 20;

/// How long a caller counts as holding the private data that it was given.
pub(crate) const PRIVATE_TIME: Duration = Duration::from_secs(24 * 3_600);
/// How often a process writes that down again.
pub(crate) const PRIVATE_NOTE_TIME: Duration = Duration::from_secs(600);
/// The tools that are remembered as its sources.
pub(crate) const PRIVATE_TOOLS: usize = 32;
/// Hosts and single requests that are allowed to one caller of one capability.
pub(crate) const ALLOWED_HOSTS: usize = 256;
