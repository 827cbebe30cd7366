// `node:stream`.

import stream from "library:readable-stream";

export const { Duplex, PassThrough, Readable, Stream, Transform, Writable } = stream;
export const { addAbortSignal, finished, pipeline, promises } = stream;
export default stream;
