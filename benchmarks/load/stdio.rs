//! Load on a server's standard input and output.

use std::collections::{BTreeMap, HashMap};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout, Command};

use crate::run::{Reply, Run, Tally};

#[derive(Deserialize)]
pub(crate) struct Launch {
    command: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Whole messages. Each request is answered before the next is sent.
    prelude: Vec<Value>,
}

pub(crate) struct Child {
    process: tokio::process::Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    next_id: u64,
}

impl Launch {
    /// The server, with the time from its start to the prelude's last answer.
    pub(crate) async fn start(self) -> Result<(Child, Value)> {
        let (program, arguments) = self.command.split_first().context("the command is empty")?;
        let (mut command, started) = (Command::new(program), Instant::now());
        command.args(arguments).envs(self.env).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut process = command.spawn()?;
        let (mut input, output) = process.stdin.take().zip(process.stdout.take()).context("it has no pipes")?;
        let (mut output, mut replies) = (BufReader::with_capacity(1 << 16, output), Vec::<Value>::new());
        for message in self.prelude {
            input.write_all(format!("{message}\n").as_bytes()).await?;
            while message.get("id").is_some() && replies.last().is_none_or(|reply| reply["id"] != message["id"]) {
                let mut line = String::new();
                ensure!(output.read_line(&mut line).await? > 0, "the server ended");
                replies.push(serde_json::from_str(&line)?);
            }
        }
        let answer = json!({"pid": process.id(), "seconds": started.elapsed().as_secs_f64(), "replies": replies});
        Ok((Child { process, input, output, next_id: 1_000 }, answer))
    }
}

impl Child {
    /// Keeps `in_flight` calls unanswered. Those that are due together go in one write.
    pub(crate) async fn run(&mut self, run: Run) -> Result<Value> {
        let (mut tally, mut sent) = (Tally::new(&run, self.next_id), HashMap::new());
        let (mut unwritten, mut written, mut line) = (Vec::new(), 0, Vec::new());
        loop {
            while sent.len() < run.in_flight
                && let Some((id, request)) = tally.request()
            {
                unwritten.extend_from_slice(request.as_bytes());
                unwritten.push(b'\n');
                sent.insert(id, Instant::now());
            }
            if sent.is_empty() {
                self.next_id = tally.next_id();
                return Ok(tally.figures());
            }
            let has_reply = memchr::memchr(b'\n', self.output.buffer()).is_some();
            tokio::select! {
                biased;
                count = self.input.write(&unwritten[written..]), if written < unwritten.len() && !has_reply => {
                    written += count?;
                    if written == unwritten.len() {
                        (written, _) = (0, unwritten.clear());
                    }
                }
                read = self.output.read_until(b'\n', &mut line) => {
                    ensure!(read? > 0, "the server ended");
                    let reply: Reply = serde_json::from_slice(&line)?;
                    if let Some(id) = reply.id {
                        tally.check(id, sent.remove(&id).context("a reply has an id that was not sent")?, Some(reply), &line);
                    }
                    line.clear();
                }
            }
        }
    }

    pub(crate) async fn stop(mut self) -> Result<()> {
        drop(self.input);
        let _ = tokio::time::timeout(Duration::from_secs(5), self.process.wait()).await;
        Ok(())
    }
}
