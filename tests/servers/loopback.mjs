// Servers on loopback: how they listen, and how a test starts them.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import http from "node:http";

/** Serves on a free port, and announces it in the words that Toolcell uses. */
export function listen(handler) {
  const server = http.createServer(handler);
  server.listen(0, "127.0.0.1", () => console.error(`listening on http://127.0.0.1:${server.address().port}`));
}

/** Starts a process that announces where it listens. `origin` is a promise, so that `stop` is there at once. */
export function start({ command, args, env = {} }) {
  const child = spawn(command, args, { env, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  let log = "";
  const announced = new Promise((resolve) => {
    child.stderr.on("data", (chunk) => {
      const found = (log += chunk).match(/listening on (http:\S+:\d+)\s/);
      if (found) resolve(found[1]);
    });
  });
  return {
    origin: Promise.race([announced, exited.then(() => assert.fail(`${command} ended before it listened: ${log}`))]),
    async stop(signal = "SIGKILL") {
      child.kill(signal);
      await exited;
    },
  };
}
