// Code that runs unchanged under Node and in a component, and must give the same JSON in both.

import assert from "node:assert";
import crypto, { createHash, createHmac, randomBytes, randomInt, timingSafeEqual } from "node:crypto";
import { EventEmitter, once } from "node:events";
import fs from "node:fs";
import * as promises from "node:fs/promises";
import { tmpdir } from "node:os";
import querystring from "node:querystring";
import { Readable, Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import { StringDecoder } from "node:string_decoder";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath, pathToFileURL } from "node:url";
import { format, inspect, promisify } from "node:util";
import path from "path";

const TEXT = "né 日本 🦀?>";
const WORDS = "b B a A é e E f Z ä ae file10 file2 File1 _x -x a.b a_b Straße strasze Ωμέγα яблоко Ёж еж Łódź";

async function inFolder(use) {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(tmpdir(), "probe-")));
  try {
    return JSON.parse(JSON.stringify(await use((name) => path.join(folder, name))).replaceAll(folder, "FOLDER"));
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

function thrownBy(run) {
  try {
    return run();
  } catch ({ code, message }) {
    return { code, message };
  }
}

export const probes = {
  buffer() {
    const bytes = Buffer.from(TEXT);
    const encodings = ["utf8", "hex", "base64", "base64url", "latin1", "utf16le"];
    const texts = encodings.map((encoding) => bytes.toString(encoding));
    const padded = Buffer.alloc(8, 1);
    padded.writeUInt32BE(0xdeadbeef, 2);
    padded.write("_w", 0, "base64url");
    return {
      texts,
      back: texts.map((text, index) => Buffer.from(text, encodings[index]).toString("hex")),
      parts: [bytes.toString("utf8", 1, 3), bytes.subarray(4, 7).toString(), String(bytes.subarray(0, 2))],
      sloppy: Buffer.from("aG k\n!", "base64").toString(),
      facts: [Buffer.byteLength(TEXT), Buffer.isBuffer(bytes), bytes instanceof Uint8Array, bytes.indexOf("日")],
      joined: Buffer.concat([padded, bytes]),
    };
  },

  path: () => [
    path.join("/a/b", "../c", "d\\e.txt"),
    path.resolve("/a", "b", ".."),
    path.relative("/a/b", "/a/c/d"),
    path.parse("/a/b.tar.gz"),
    path.posix.normalize("a//b/./"),
  ],

  hashes: () => [
    ...["md5", "sha1", "sha256", "SHA-384", "sha512"].map((name) => createHash(name).update(TEXT).digest("hex")),
    createHmac("sha256", "key").update("a").update(Uint8Array.of(98)).digest("base64url"),
    crypto.createHash("sha256").update("ff00", "hex").digest().length,
    [Buffer.from("ab"), Buffer.from("ac")].map((other) => timingSafeEqual(Buffer.from("ab"), other)),
  ],

  random: () => [
    randomBytes(70_000).subarray(-32).some(Boolean),
    randomBytes(16).equals(randomBytes(16)),
    [...new Set(Array.from({ length: 200 }, () => randomInt(3, 6)))].sort(),
    /^[\da-f-]{36}$/.test(crypto.randomUUID()),
  ],

  files: () =>
    inFolder(async (at) => {
      fs.writeFileSync(at("a.txt"), TEXT);
      await promises.appendFile(at("a.txt"), Buffer.from("!"));
      const made = fs.mkdirSync(at("x/y"), { recursive: true });
      await fs.promises.rename(at("a.txt"), at("x/b.txt"));
      fs.copyFileSync(at("x/b.txt"), at("c.txt"));
      const file = await promises.open(at("c.txt"), "r+");
      await file.write("N");
      const { bytesRead, buffer } = await file.read(Buffer.alloc(6), 1, 4);
      await file.truncate(4);
      await file.close();
      return {
        made,
        read: [bytesRead, buffer, await promisify(fs.readFile)(pathToFileURL(at("c.txt")), "base64")],
        whole: (await promises.readFile(at("x/b.txt"))).toString(),
        listed: fs.readdirSync(at(""), { recursive: true }).sort(),
        exists: ["a.txt", "c.txt", "c.txt/d"].map((name) => fs.existsSync(at(name))),
        size: fs.statSync(at("x/b.txt")).size,
        errors: [
          () => fs.readFileSync(at("none")),
          () => fs.writeFileSync(at("c.txt"), "", { flag: "wx" }),
          () => fs.rmdirSync(at("x")),
        ].map(thrownBy),
      };
    }),

  streams: () =>
    inFolder(async (at) => {
      const upper = new Transform({ transform: (chunk, _, done) => done(null, String(chunk).toUpperCase()) });
      await pipeline(Readable.from(["né ", "日本"]), upper, fs.createWriteStream(at("out")));
      const decoder = new StringDecoder();
      const pieces = [];
      for await (const chunk of fs.createReadStream(at("out"), { highWaterMark: 2 })) pieces.push(decoder.write(chunk));
      const [missing] = await once(fs.createReadStream(at("none")), "error");
      return [pieces.join(""), missing.code];
    }),

  async events() {
    const emitter = new EventEmitter();
    setImmediate(() => emitter.emit("ready", 1, 2));
    return [await once(emitter, "ready"), await delay(1, "later")];
  },

  helpers: () => [
    format("%s has %d: %j", "it", 2, [1]),
    inspect({ a: [1, "b"] }),
    querystring.stringify({ a: "b c", d: [1, 2] }),
    fileURLToPath("file:///a%20b/c"),
    thrownBy(() => assert.deepStrictEqual({ a: 1 }, { a: 2 })).code,
  ],

  order: () =>
    [{}, { numeric: true }, { sensitivity: "base" }].map((options) =>
      WORDS.split(" ").sort((a, b) => a.localeCompare(b, "en", options)),
    ),

  normalize: () => ["e\u0301ﬁ한".normalize(), "éﬁ한".normalize("NFKD")],

  english: () => [
    [0, -0, 1234567.891, -1000, 1.0005, 0.00049, 999.9996, 1e21, NaN, 12345n].map((n) => n.toLocaleString("en-US")),
    new Date(2026, 6, 1, 0, 5, 9).toLocaleString("en-US"),
    new Date(2026, 11, 31, 12).toLocaleTimeString("en-US"),
    "İÉß".toLocaleLowerCase("en"),
  ],
};

/** What Node answers from data that the engine lacks. */
export const beyondTheEngine = {
  zone: () => new Date(0).toLocaleString("en-US", { timeZone: "Asia/Tokyo" }),
  currency: () => (1234.5).toLocaleString("en-US", { style: "currency", currency: "USD" }),
  german: () => [1234.5].toLocaleString("de-DE"),
  swedish: () => "ä".localeCompare("z", "sv"),
  japanese: () => "日".localeCompare("本"),
  turkish: () => "I".toLocaleLowerCase("tr"),
  hash: () => createHash("sha3-256"),
};
