//! `tests/servers/scripted.py` as an upstream.

use std::process::Command;
use std::sync::OnceLock;

use serde_json::{Value, json};

use super::{Home, OPEN, Server, repository};

/// The interpreter itself, since a version manager's shim needs more than a minimal environment.
pub fn python() -> &'static str {
    static PATH: OnceLock<String> = OnceLock::new();
    PATH.get_or_init(|| {
        let found = Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output().unwrap();
        String::from_utf8(found.stdout).unwrap().trim().into()
    })
}

/// A script that offers tools of these names, which take any object.
pub fn offering(names: &[&str]) -> Value {
    json!({"tools": names.iter().map(|name| json!({"name": name, "description": "First words.", "inputSchema": {"type": "object"}})).collect::<Vec<_>>()})
}

impl Home {
    /// Sets what the upstream `name` does from now on, and returns its arguments.
    pub fn script(&self, name: &str, script: &Value) -> [String; 2] {
        let path = self.path(&format!("{name}.json"));
        std::fs::rename(self.write("draft.json", script.to_string()), &path).unwrap();
        [repository().join("tests/servers/scripted.py"), path].map(|path| path.display().to_string())
    }

    /// A policy for an unconfined child process, which needs the test's files, with these further lines after `[upstream]`'s own.
    pub fn child_upstream(&self, name: &str, script: &Value, more: &str) {
        self.set_policy(
            name,
            &format!(
                "{OPEN}[upstream]\nconfined = false\ncommand = {:?}\nargs = {:?}\n{more}\n",
                python(),
                self.script(name, script)
            ),
        );
    }

    pub fn web_upstream(&self, name: &str, script: &Value, more: &str) -> Server {
        let [program, script] = self.script(name, script);
        let server = Server::of(&mut self.program(python(), &[&program, &script, "--http"]));
        self.set_policy(name, &format!("{OPEN}[upstream]\nurl = 'http://{}/mcp'\n{more}\n", server.address));
        server
    }

    pub fn pin_all(&self, name: &str) -> String {
        self.run(&["upstream", "pin", name, "--all", "--yes"]).ok()
    }

    /// How many messages with this method the upstream has received.
    pub fn received(&self, name: &str, method: &str) -> usize {
        self.read(&format!("{name}.json.log")).matches(&format!("\"method\": \"{method}\"")).count()
    }
}

impl Home {
    /// Serves this folder's files over TLS, under `root.pem` and not `other.pem`.
    pub fn tls_site(&self) -> Server {
        let certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
        let script = format!(
        "{certify} -subj /CN=root -keyout root.key -out root.pem && {certify} -subj /CN=other -keyout other.key -out other.pem &&
         {certify} -subj /CN=localhost -keyout site.key -out site.pem -CA root.pem -CAkey root.key \\
           -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    );
        Home::finish(&mut self.program("sh", &["-c", &script]), b"").ok();
        let serve = "import http.server as h, ssl, sys
site, tls = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('site.pem', 'site.key')
site.socket = tls.wrap_socket(site.socket, server_side=True)
print(f'listening on http://localhost:{site.server_port}', file=sys.stderr, flush=True)
site.serve_forever()";
        Server::of(&mut self.program(python(), &["-c", serve]))
    }
}
