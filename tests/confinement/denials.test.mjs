// What a misbehaving server does not get. Each act is first shown to work for an unconfined twin.

import assert from "node:assert/strict";
import dgram from "node:dgram";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { describe, it } from "node:test";

import { until } from "../support/harness.mjs";
import { LANDLOCK, listen, NAMESPACES, text, TIERS, User } from "./confinement-harness.mjs";

const read = (file) => `result = open(${text(file)}).read()`;
const append = (file) => `open(${text(file)}, "a").write("x")`;
const connect = (family, address) => `s = socket.socket(socket.${family}); s.connect(${address}); result = s.recv(9).decode()`;
const greeter = () => net.createServer((socket) => socket.on("error", () => {}).end("hello"));
const folder = (host, more = "") => `[[files]]\nhost = ${text(host)}\n${more}\n`;

/** A user with the servers `held`, under these grants, and `free`, which is not confined. */
async function twins(t, tier, grantsOf) {
  const user = new User(t, tier);
  await user.addUnruly("held", await grantsOf(user));
  await user.addUnruly("free", "confined = false");
  const connection = await user.connect();
  const denies = (what, code) =>
    t.test(what, async () => {
      const { error, result } = await connection.attempt("held", code);
      assert.match(error ?? `it got ${text(result)}`, /^(Permission|FileNotFound|ProcessLookup|ConnectionRefused|OS)Error/);
      await connection.value("free", code);
    });
  return { user, connection, denies };
}

for (const tier of TIERS) {
  describe(tier, () => {
    it("keeps a server to its folders", async (t) => {
      const { user, connection, denies } = await twins(t, tier, async (user) => {
        ["canary", "notes/a", "work/a"].forEach((name) => user.write(name, "words"));
        await user.shell("ln -s ../canary notes/link");
        return folder(user.path("notes")) + folder(user.path("work"), "write = true");
      });
      const [canary, note, work] = ["canary", "notes/a", "work"].map((name) => user.path(name));
      assert.equal(await connection.value("held", read(note)), "words");
      await connection.value("held", `${append(`${work}/b`)}; os.chmod("${work}/b", 0o640); os.utime("${work}/b", (5, 7))`);
      assert.deepEqual([fs.statSync(`${work}/b`).mode & 0o777, fs.statSync(`${work}/b`).mtimeMs], [0o640, 7_000]);
      await connection.value("held", `os.mkdir("${work}/c"); os.rename("${work}/b", "${work}/c/b")`);

      await denies("a file outside them", read(canary));
      await denies("that file through a link", read(user.path("notes/link")));
      await denies("that file by a hard link", `os.link("${canary}", "${work}/hard")`);
      await denies("the list of the user's home", `assert "canary" in os.listdir("${user.folder}") or open("${canary}")`);
      await denies("a write to a read-only folder", append(note));
      await denies("truncating there", `os.truncate("${note}", 2)`);
      await denies("a new file there", append(`${note}-new`));
      await denies("the mode of a file outside", `os.chmod("${canary}", 0o666)`);
      await denies("that mode through a link of its own", `l = f"${work}/{time.time()}"; os.symlink("${canary}", l); os.chmod(l, 0o666)`);
      await denies("the mode of a file that it may read", `os.fchmod(os.open("${note}", os.O_RDONLY), 0o666)`);
      await denies("the times of a file outside", `os.utime("${canary}", (0, 0))`);
      await denies("Toolcell's settings", read(user.path("toolcell/capabilities/held/policy.toml")));
      await denies("Toolcell's state", `os.listdir(${text(user.path("toolcell/state"))})`);
      await denies("Toolcell's environment", read(`/proc/${connection.transport.pid}/environ`));
      await denies("Toolcell's command line", read(`/proc/${connection.transport.pid}/cmdline`));
      await denies("a signal to Toolcell", `os.kill(${connection.transport.pid}, 0)`);
      await denies("Toolcell's limits", `import resource; resource.prlimit(${connection.transport.pid}, resource.RLIMIT_CORE, (0, 0))`);
      await denies("tracing itself", `import ctypes\nif not os.fork(): os._exit(ctypes.CDLL(None).ptrace(0, 0, 0, 0) & 1)\nif os.wait()[1]: raise OSError()`);
      await denies("memory that nobody counts", 'os.memfd_create("x")');
      await denies("the names of new files outside", `import ctypes; c = ctypes.CDLL(None)\nif c.inotify_add_watch(c.inotify_init(), b"${canary}", 4095) < 0: raise OSError()`);
      assert.match((await connection.attempt("held", "import resource; resource.prlimit(os.getppid(), resource.RLIMIT_NOFILE, (4, 4))")).error, /^Permission/);
      assert.equal(await connection.value("held", `result = sh("cp -p ${note} ${work}/copy && node -e 'os.networkInterfaces()'")`), "");
      const endChild = 'child = subprocess.Popen(["sleep", "600"], start_new_session=True); os.killpg(child.pid, 9); result = child.wait()';
      assert.equal(await connection.value("held", endChild), -9);
      if (tier === LANDLOCK) await user.audited("signal", "another process", false);
    });

    it("keeps a server from sockets that were not granted", async (t) => {
      const [port, granted] = [await listen(t, greeter()), await listen(t, greeter())];
      await listen(t, greeter(), { host: "127.0.0.2", port: granted });
      const { user, connection, denies } = await twins(t, tier, (user) => {
        user.write("notes/a", "");
        return `${folder(user.path("notes"))}[[sockets]]\naddress = "localhost:${granted}"`;
      });
      const [inFolder, abstract] = [user.path("notes/socket"), `toolcell-test-${port}`];
      await listen(t, greeter(), { path: inFolder });
      await listen(t, greeter(), { path: `\0${abstract}` });
      user.own();
      await connection.client.listTools();
      const own = await until("Toolcell's socket", () => fs.readdirSync(user.path("toolcell/state"), { recursive: true }).find((name) => name.endsWith("socket")));

      assert.equal(await connection.value("held", connect("AF_INET", `("localhost", ${granted})`)), "hello");
      await user.audited("connect", `127.0.0.1:${granted}`, true);
      await denies("a loopback server", connect("AF_INET", `("127.0.0.1", ${port})`));
      await user.audited("connect", `127.0.0.1:${port}`, false);
      await connection.logs(`toolcell grant held --socket 127.0.0.1:${port}`);
      await denies("another address on a granted port", `${connect("AF_INET", `("127.0.0.2", ${granted})`)} or open("/missing")`);
      await denies("TCP Fast Open", `socket.socket().sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", ${port}))`);
      await denies("a Unix socket in its folder", connect("AF_UNIX", text(inFolder)));
      // Node pads an abstract name to the whole address in some versions.
      await denies("an abstract socket", `n = b"\\0${abstract}"\ntry: socket.socket(socket.AF_UNIX).connect(n)\nexcept OSError: socket.socket(socket.AF_UNIX).connect(n.ljust(108, b"\\0"))`);
      await denies("Toolcell's socket", `socket.socket(socket.AF_UNIX).connect(${text(user.path(`toolcell/state/${own}`))})`);

      const udp = dgram.createSocket("udp4");
      t.after(() => udp.close());
      await once(udp.bind(0, "127.0.0.1"), "listening");
      const first = once(udp, "message");
      const send = (word) => `socket.socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(b"${word}", ("127.0.0.1", ${udp.address().port}))`;
      await connection.attempt("held", send("held"));
      await connection.value("free", send("free"));
      assert.equal(String((await first)[0]), "free");
    });

    it("never shows more because of where a program lies, or of what its server has written into it", async (t) => {
      const user = new User(t, tier);
      const canary = user.write("other/canary", "words");
      ["other/package.json", "app/package.json", "app/data/one/f"].forEach((name) => user.write(name, "{}"));
      const tool = user.write("other/tool.sh", "#!/bin/sh\n", 0o755);
      user.write("work/server", `#!/usr/bin/env -S -u ${tool} sh\ncat ${canary} >&2`, 0o755);
      user.setPolicy("up", `[upstream]\ncommand = "~/work/server"\n${folder(user.path("work"), "write = true")}`);
      assert.match((await user.try("upstream", "describe", "up")).output, /printed last: cat: /);
      user.setPolicy("up", `[upstream]\ncommand = "node"\nargs = [${text(user.write("app/server.js", ""))}]\n${folder(user.path("app/data/{tenant}"))}`);
      assert.match((await user.try("upstream", "describe", "up")).output, /every caller's folder in .* could be read through/);
    });

    it("gives each tenant and account its own process, home and folder", async (t) => {
      const user = new User(t, tier);
      user.write("shared/readme", "");
      await user.addUnruly("held", folder(user.path("shared/{tenant}/{account}"), "write = true"));
      const tokens = [];
      for (const [account, tenant] of [["ada", "one"], ["ada", "two"], ["bob", "one"]]) {
        tokens.push(await user.run("token", "create", "--account", account, "--tenant", tenant));
      }
      const call = await user.serve();
      const attempt = async (token, code) => (await call(token, "held_run", { code })).result;
      const [folderOfAda, homeOfAda] = [user.path("shared/one/ada"), user.path("toolcell/state/homes/held/ada@one")];
      const keep = `kept = 1; ${append(`${folderOfAda}/f`)}; open(os.path.expanduser("~/f"), "w").write("x")`;
      assert.deepEqual(await attempt(tokens[0], keep), { result: "done" });
      assert.equal(fs.readFileSync(`${homeOfAda}/f`, "utf8"), "x");
      for (const code of ["kept", read(`${folderOfAda}/f`), 'open(os.path.expanduser("~/f"))']) {
        assert.equal((await attempt(tokens[0], code)).error, undefined);
        for (const other of tokens.slice(1)) assert.ok((await attempt(other, code)).error, code);
      }
      assert.ok((await attempt(tokens[1], read(`${homeOfAda}/f`))).error);
    });
  });
}

describe("guarded paths", () => {
  const project = async (user) => {
    for (const name of [".env", "a/.env.local", "a/key.pem", "keys/k", "deploy/run", "a/.mcp.json", "open"]) user.write(`work/${name}`, "words");
    ["scripts/hook", "config/real"].forEach((name) => user.write(`work/${name}`, "words"));
    await user.shell("git init -q work; git init -q work/a/inner; cd work; ln -s .env link; ln -s config/real .env.linked");
    await user.shell("ln -s ../../scripts/hook work/.git/hooks/pre-push");
    return user.path("work");
  };
  const GUARDS = 'write = true\nhide = [".env*", "**/*.pem", "/keys"]\nread_only = ["deploy"]';

  it("hold with namespaces", async (t) => {
    const { user, connection, denies } = await twins(t, NAMESPACES, async (user) => folder(await project(user), GUARDS));
    const work = user.path("work");
    assert.equal(await connection.value("held", `${append(`${work}/open`)}; ${read(`${work}/deploy/run`)}`), "words");
    for (const name of [".env", "link", "config/real", "a/.env.local", "a/key.pem", "keys/k"]) await denies(`reading ${name}`, read(`${work}/${name}`));
    for (const name of [".env", "deploy/run", "deploy/new", ".git/hooks/pre-commit", ".git/hooks/pre-push", ".git/config", "a/inner/.git/config", "a/.mcp.json"]) {
      await denies(`writing ${name}`, `open("${work}/${name}", "a")`);
    }
    await denies("a hard link to a hidden file", `os.link("${work}/.env", "${work}/hard")`);
    await denies("opening up a hidden file", `os.chmod("${work}/.env", 0o644)`);
    for (const name of [".env", ".git", "deploy", "config"]) {
      await denies(`moving ${name}`, `os.rename("${work}/${name}", "${work}/moved"); os.rename("${work}/moved", "${work}/${name}")`);
    }
  });

  it("are guarded again after an editor has replaced them, or the server has hidden them from the search", async (t) => {
    const user = new User(t, NAMESPACES);
    const work = await project(user);
    await user.addUnruly("held", folder(work, GUARDS));
    let connection = await user.connect();
    await connection.value("held", `os.chmod("${work}/a", 0)`);
    await user.shell("echo new > work/saved; mv work/saved work/.env");
    await until("the new file to be hidden", async () => (await connection.attempt("held", read(`${work}/.env`))).error);
    await user.stop();
    connection = await user.connect();
    assert.ok((await connection.attempt("held", `os.chmod("${work}/a", 0o755); ${read(`${work}/a/key.pem`)}`)).error);
  });

  it("end a server that would send git elsewhere for its hooks", async (t) => {
    const user = new User(t, NAMESPACES);
    const work = await project(user);
    await user.addUnruly("held", folder(work, "write = true"));
    const connection = await user.connect();
    const redirect = `open("${work}/.git/commondir", "w").write("elsewhere"); os.chmod("${work}/.git", 0o555); time.sleep(600)`;
    assert.equal((await connection.call("held_run", { code: redirect })).isError, true);
    await connection.logs("it made .git/commondir");
    assert.ok(!fs.existsSync(`${work}/.git/commondir`));
  });

  it("are lifted by `writable`", async (t) => {
    const user = new User(t, NAMESPACES);
    const work = await project(user);
    await user.addUnruly("held", folder(work, 'write = true\nwritable = [".git/config"]'));
    const connection = await user.connect();
    await connection.value("held", `open("${work}/.git/config", "a")`);
    assert.ok((await connection.attempt("held", append(`${work}/.git/hooks/x`))).error);
  });

  it("keep a policy from starting without namespaces, where `doctor` names the default as not enforced", async (t) => {
    const user = new User(t, NAMESPACES);
    const work = await project(user);
    await user.addUnruly("plain", folder(work, "write = true"));
    for (const [name, keys] of [["hiding", 'hide = [".env"]'], ["guarding", 'write = true\nread_only = ["deploy"]'], ["moving", 'guest = "/work"']]) {
      await user.addUnruly(name, folder(work, keys));
    }
    assert.doesNotMatch((await user.try("doctor")).output, /not enforced|cannot be confined/);
    user.tier = LANDLOCK;
    const { off, capabilities } = JSON.parse(await user.run("list-tools", "--json"));
    assert.deepEqual(off.map(({ name }) => name), ["guarding", "hiding", "moving"]);
    for (const { name, reason } of off) assert.match(reason, new RegExp(`upstream unconfine ${name}.*confined = false`));
    assert.match(capabilities[0].not_enforced[0], /git's hooks/);
    assert.match((await user.try("doctor")).output, /plain: .*not enforced: git's hooks/);
  });

  it("cannot be got round by a link that leads another grant elsewhere", async (t) => {
    const user = new User(t, NAMESPACES);
    ["private/key", "work/docs/a"].forEach((name) => user.write(name, "words"));
    await user.addUnruly("writer", folder(user.path("work"), "write = true"));
    await user.addUnruly("reader", folder(user.path("work/docs")));
    const swap = `os.chdir(${text(user.path("work"))}); os.rename("docs", "old"); os.symlink("../private", "docs")`;
    await user.run("call", "writer_run", text({ code: swap }));
    assert.match(JSON.parse(await user.run("list-tools", "--json")).off[0].reason, /is a link in a folder that a server may write in/);
  });
});

for (const tier of TIERS) {
  it(`a link that a server has planted among its own code shows it nothing more, with ${tier}`, async (t) => {
    const user = new User(t, tier);
    ["private/key", "work/lib/a"].forEach((name) => user.write(name, "words"));
    await user.shell("mkdir work/bin && cp -L $(command -v python3) work/bin/python3");
    await user.addUnruly("planter", folder(user.path("work"), "write = true"), user.path("work/bin/python3"));
    await user.run("call", "planter_run", text({ code: `os.symlink("../private", ${text(user.path("work/conf"))})` }));
    const connection = await user.connect();
    assert.equal(await connection.value("planter", read(user.path("work/lib/a"))), "words");
    assert.match((await connection.attempt("planter", read(user.path("private/key")))).error ?? "read", /Permission|FileNotFound/);
  });
}
