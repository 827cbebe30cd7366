// The support desk's back end. Its sign-in asks for no password, so it listens on loopback only.

import { randomUUID } from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import http from "node:http";
import path from "node:path";

import * as tickets from "./tickets.mjs";
import { vouch } from "./voucher.mjs";

const { Refusal } = tickets;
const { TICKET_PAGE_SECRET: secret = "", PORT = "8760", TOOLCELL_URL = "http://127.0.0.1:8750" } = process.env;
const CAPABILITY = "desk";
const MOST_BODY_BYTES = 64 * 1024;

const FILES = new Map([
  ["/", "public/index.html"],
  ...(await readdir(new URL("public", import.meta.url))).map((name) => [`/${name}`, `public/${name}`]),
  ["/sdk/page/toolcell-page.js", "../../sdk/page/toolcell-page.js"],
]);
const TYPES = { ".html": "text/html", ".css": "text/css", ".js": "text/javascript" };
const HEADERS = {
  // No other site may frame the page, where it could steer a click onto Approve.
  "Content-Security-Policy": [
    "default-src 'self'",
    `connect-src 'self' ${new URL(TOOLCELL_URL).origin.replace("http", "ws")}`,
    "img-src data:",
    "frame-ancestors 'none'",
  ].join("; "),
  "Cache-Control": "no-store",
  "X-Content-Type-Options": "nosniff",
};

/** Users by their session cookies. */
const sessions = new Map();
let origin;

async function readBody(request) {
  const chunks = [];
  let bytes = 0;
  for await (const chunk of request) if ((bytes += chunk.length) <= MOST_BODY_BYTES) chunks.push(chunk);
  if (bytes > MOST_BODY_BYTES) throw new Refusal(413, "too_large", "The request is too large.");
  try {
    return JSON.parse(Buffer.concat(chunks).toString()) ?? {};
  } catch {
    throw new Refusal(400, "bad_request", "The request is not JSON.");
  }
}

async function api(request, response, pathname) {
  const session = request.headers.cookie?.match(/(?:^|; )desk=([\w-]+)/)?.[1];
  const user = sessions.get(session);
  switch (`${request.method} ${pathname}`) {
    case "GET /api/session":
      return { user: user ?? null, users: tickets.USERS, toolcell: TOOLCELL_URL, capability: CAPABILITY };
    case "POST /api/session": {
      const [{ user: chosen }, fresh] = [await readBody(request), randomUUID()];
      if (!tickets.USERS.includes(chosen)) throw new Refusal(400, "no_such_user", "There is no such user.");
      sessions.delete(session);
      sessions.set(fresh, chosen);
      response.setHeader("Set-Cookie", `desk=${fresh}; HttpOnly; SameSite=Strict; Path=/api`);
      return {};
    }
    case "DELETE /api/session":
      sessions.delete(session);
      return {};
  }

  // Tabs share the cookie. A page names its user, so that its agent never acts as whoever signed in next.
  const [, named, rest] = pathname.match(/^\/api\/users\/([\w-]+)(\/.*)$/) ?? [];
  if (named && named !== user) throw new Refusal(401, "signed_out", `${named} is not signed in.`);
  const id = Number(rest?.match(/^\/tickets\/(\d+)/)?.[1]);
  switch (`${request.method} ${rest}`) {
    case "POST /voucher":
      return { voucher: vouch({ secret, capability: CAPABILITY, origin, user }) };
    case "GET /statistics":
      return tickets.statistics(user);
    case "GET /tickets":
      return { tickets: tickets.list(user) };
    case `GET /tickets/${id}`:
      return tickets.read(user, id);
    case `DELETE /tickets/${id}`:
      return tickets.remove(user, id);
    case `POST /tickets/${id}/replies`:
      return tickets.reply(user, id, await readBody(request));
  }
  throw new Refusal(404, "not_found", "There is no such route.");
}

async function serve(request, response) {
  const send = (status, type, body) =>
    response.writeHead(status, { ...HEADERS, "Content-Type": `${type}; charset=utf-8` }).end(body);
  try {
    if (`http://${request.headers.host}` !== origin || (request.headers.origin ?? origin) !== origin) {
      throw new Refusal(403, "forbidden", `The desk answers only at ${origin}.`);
    }
    const [pathname] = request.url.split("?");
    const file = request.method === "GET" && FILES.get(pathname);
    if (file) send(200, TYPES[path.extname(file)], await readFile(new URL(file, import.meta.url)));
    else send(200, "application/json", JSON.stringify(await api(request, response, pathname)));
  } catch (error) {
    if (!(error instanceof Refusal)) console.error(error);
    const { status, code, message } = error instanceof Refusal ? error : new Refusal(500, "fault", "The desk failed.");
    send(status, "application/json", JSON.stringify({ code, message }));
  }
}

if (Buffer.byteLength(secret) < 32) {
  console.error("error: set TICKET_PAGE_SECRET to the secret that Toolcell has, of at least 32 bytes");
  process.exit(1);
}
const server = http.createServer(serve).listen(Number(PORT), "127.0.0.1", () => {
  origin = `http://127.0.0.1:${server.address().port}`;
  console.error(`The support desk is listening on ${origin}`);
});
