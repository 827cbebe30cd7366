//! Someone who is signed in to the console.

use serde_json::{Value, json};

use super::{Home, Reply, Server, request};

pub struct Person {
    pub address: String,
    pub session: String,
}

pub fn sign_in(link: &str) -> (String, Reply) {
    let (address, code) = link.trim().trim_start_matches("http://").split_once("/console#code=").unwrap();
    (address.into(), request(address, "POST", "/console/api/sign-in", &[], &json!({"code": code}).to_string()))
}

impl Person {
    pub fn with_link(link: &str) -> Self {
        let (address, reply) = sign_in(link);
        Self { address, session: reply.json()["session"].as_str().unwrap().into() }
    }

    pub fn of(home: &Home, flags: &[&str]) -> Self {
        Self::with_link(&home.run(&[&["console"], flags].concat()).ok())
    }

    /// Signs in at this server, whichever one the link names.
    pub fn at(server: &Server, home: &Home) -> Self {
        Self::with_link(&format!(
            "{}/console{}",
            server.address,
            home.run(&["console"]).ok().split_once("/console").unwrap().1
        ))
    }

    /// Uses a route of the console. A null body makes it a GET.
    pub fn send(&self, route: &str, body: Value) -> Reply {
        let (method, body) = if body.is_null() { ("GET", String::new()) } else { ("POST", body.to_string()) };
        request(
            &self.address,
            method,
            &format!("/console/api/{route}"),
            &[("X-Toolcell-Session", &self.session)],
            &body,
        )
    }

    pub fn waiting(&self) -> Value {
        self.send("approvals", Value::Null).json()["approvals"].take()
    }

    pub fn decide(&self, id: &str, body: Value) -> u16 {
        self.send(&format!("approvals/{id}"), body).status
    }

    pub fn approve(&self, id: &str) -> u16 {
        self.decide(id, json!({"approve": true}))
    }
}
