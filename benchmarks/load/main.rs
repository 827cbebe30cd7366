//! The benchmark's load generator. It takes orders as lines of JSON on stdin, and answers each with one.
//!
//! The first order names a server: `{"stdio": {command, env, prelude}}` starts one and sends it the
//! prelude's messages, and `{"http": {address, path}}` names one that runs. Each later order is a [`Run`].
//! `--native COUNT` times the guest's compute natively instead, and `--origin` serves HTTP for it to fetch.

#[path = "../jobs/src/compute.rs"]
mod compute;
mod http;
mod run;
mod stdio;

use std::io::{BufRead, Write};
use std::time::Instant;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use self::run::Run;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Server {
    Stdio(stdio::Launch),
    Http(http::Endpoint),
}

fn say(answer: &Value) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{answer}")?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [flag, count] if flag == "--native" => {
            let (count, started) = (count.parse()?, Instant::now());
            let checksum = compute::sort_and_sum(std::hint::black_box(count));
            return say(&json!({"seconds": started.elapsed().as_secs_f64(), "checksum": checksum.to_string()}));
        }
        [flag] if flag == "--origin" => return http::serve_origin().await,
        _ => {}
    }
    let mut orders = std::io::stdin().lock().lines();
    match serde_json::from_str(&orders.next().context("no server was named")??)? {
        Server::Stdio(launch) => {
            let (mut child, started) = launch.start().await?;
            say(&started)?;
            for order in orders {
                say(&child.run(serde_json::from_str::<Run>(&order?)?).await?)?;
            }
            child.stop().await
        }
        Server::Http(endpoint) => {
            say(&json!({}))?;
            for order in orders {
                say(&endpoint.run(serde_json::from_str::<Run>(&order?)?).await?)?;
            }
            Ok(())
        }
    }
}
