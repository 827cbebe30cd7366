//! Load over HTTP/1.1, with one call at a time on each connection. It reads no more of the protocol
//! than it must, since it shares the processor with the server.

use std::cell::RefCell;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::stream::{FuturesUnordered, TryStreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::run::{Run, Tally};

#[derive(Deserialize)]
pub(crate) struct Endpoint {
    address: String,
    path: String,
}

type Stream = BufReader<TcpStream>;

async fn line<'a>(stream: &mut Stream, buffer: &'a mut String) -> Result<&'a str> {
    buffer.clear();
    ensure!(stream.read_line(buffer).await? > 0, "the connection was closed");
    Ok(buffer.trim_end())
}

/// Reads a head, and returns its Content-Length.
async fn head(stream: &mut Stream, buffer: &mut String) -> Result<Option<u64>> {
    let mut length = None;
    loop {
        let line = line(stream, buffer).await?;
        match line.split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("content-length") => length = Some(value.trim().parse()?),
            None if line.is_empty() => return Ok(length),
            _ => {}
        }
    }
}

async fn response(stream: &mut Stream, buffer: &mut String, body: &mut Vec<u8>) -> Result<()> {
    body.clear();
    if let Some(length) = head(stream, buffer).await? {
        return Ok(stream.take(length).read_to_end(body).await.map(drop)?);
    }
    loop {
        let length = u64::from_str_radix(line(stream, buffer).await?, 16).context("a chunk has no length")?;
        stream.take(length).read_to_end(body).await?;
        line(stream, buffer).await?;
        if length == 0 {
            return Ok(());
        }
    }
}

/// The body, or the last event of a stream.
fn message(body: &[u8]) -> &[u8] {
    let last_event = || body.rsplit(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(b"data:"));
    if body.starts_with(b"{") { body } else { last_event().unwrap_or(body) }
}

impl Endpoint {
    pub(crate) async fn run(&self, run: Run) -> Result<Value> {
        let mut start = format!("POST {} HTTP/1.1\r\nhost: {}\r\n", self.path, self.address);
        start += "content-type: application/json\r\naccept: application/json, text/event-stream\r\n";
        run.headers.iter().for_each(|(name, value)| start += &format!("{name}: {value}\r\n"));
        let streams =
            futures::future::try_join_all((0..run.in_flight).map(|_| TcpStream::connect(&self.address))).await?;
        let tally = RefCell::new(Tally::new(&run, 1));
        let connection = async |stream: TcpStream| {
            stream.set_nodelay(true)?;
            let (mut stream, mut buffer, mut body) = (BufReader::new(stream), String::new(), Vec::new());
            loop {
                let Some((id, request)) = tally.borrow_mut().request() else { return anyhow::Ok(()) };
                let sent = Instant::now();
                stream
                    .write_all(format!("{start}content-length: {}\r\n\r\n{request}", request.len()).as_bytes())
                    .await?;
                response(&mut stream, &mut buffer, &mut body).await?;
                let message = message(&body);
                tally.borrow_mut().check(id, sent, serde_json::from_slice(message).ok(), message);
            }
        };
        streams.into_iter().map(connection).collect::<FuturesUnordered<_>>().try_collect::<()>().await?;
        Ok(tally.into_inner().figures())
    }
}

/// Answers every GET on loopback with its own path.
pub(crate) async fn serve_origin() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    crate::say(&json!({"address": listener.local_addr()?}))?;
    loop {
        tokio::spawn(answer_with_paths(listener.accept().await?.0));
    }
}

async fn answer_with_paths(stream: TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let (mut stream, mut buffer) = (BufReader::new(stream), String::new());
    loop {
        let path = line(&mut stream, &mut buffer).await?.split(' ').nth(1).unwrap_or_default().to_owned();
        head(&mut stream, &mut buffer).await?;
        stream.write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{path}", path.len()).as_bytes()).await?;
    }
}
