//! Reading lines of bounded length from a peer that may never end one.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use crate::model::limits;

/// The end of an overlong line is kept too, since a request's id may stand there.
const TAIL: usize = 256;
/// A longer line gets all its room at once. Each doubling would fault in new pages, and those never written cost nothing.
const DOUBLED_BYTES: usize = 2 * limits::MIB;

pub(crate) enum Line {
    Whole,
    /// The line was read to its end, but only its first `limit` bytes and its last few were kept.
    TooLong,
    End,
}

/// Replaces `line` with the next one. A last line needs no newline.
pub(crate) async fn read_line(
    input: &mut (impl AsyncBufRead + Unpin),
    line: &mut Vec<u8>,
    limit: usize,
) -> io::Result<Line> {
    line.clear();
    line.shrink_to(limits::MIB);
    let mut length = 0_usize;
    loop {
        let available = input.fill_buf().await?;
        let newline = memchr::memchr(b'\n', available);
        let part = &available[..newline.unwrap_or(available.len())];
        let ended = newline.is_some() || available.is_empty();
        if line.len() + part.len() > line.capacity().max(DOUBLED_BYTES) {
            line.reserve(limit.min(limits::UPSTREAM_MESSAGE_BYTES).saturating_sub(line.len()));
        }
        line.extend_from_slice(part);
        if line.len() > limit.saturating_add(TAIL) {
            line.drain(limit..line.len() - TAIL);
        }
        length = length.saturating_add(part.len());
        let used = part.len() + usize::from(newline.is_some());
        input.consume(used);
        if ended {
            return Ok(match length {
                0 if newline.is_none() => Line::End,
                length if length > limit => Line::TooLong,
                _ => Line::Whole,
            });
        }
    }
}

/// As [`read_line`], but it gives up as soon as the line is too long, and leaves the rest unread.
pub(crate) async fn read_short_line(
    input: &mut (impl AsyncBufRead + Unpin),
    line: &mut Vec<u8>,
    limit: usize,
) -> io::Result<Line> {
    read_line(&mut input.take(limit as u64 + 1), line, limit).await
}
