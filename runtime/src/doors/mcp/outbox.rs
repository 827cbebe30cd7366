//! Lines on their way to a client that may be slow to read them.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

use crate::model::{Hold, limits};

const BACKLOG: usize = 1_024;
/// Longer lines count against the budget, and are written without a copy.
const SHORT_BYTES: usize = 16 * limits::KIB;

pub(super) struct Queued(String, Option<Hold>);

pub(super) struct Outbox {
    lines: mpsc::Sender<Queued>,
    /// The client's part of the budget for unread answers.
    unread: Hold,
}

impl Clone for Outbox {
    fn clone(&self) -> Self {
        Self { lines: self.lines.clone(), unread: self.unread.sibling() }
    }
}

impl Outbox {
    pub(super) fn new(unread: Hold) -> (Self, mpsc::Receiver<Queued>) {
        let (lines, to_write) = mpsc::channel(BACKLOG);
        (Self { lines, unread }, to_write)
    }

    fn counted(&self, line: String) -> Queued {
        let mut hold = (line.len() > SHORT_BYTES).then(|| self.unread.sibling());
        hold.iter_mut().for_each(|hold| hold.set(line.len()));
        Queued(line, hold)
    }

    /// The line counts at once. The future says whether the client is still there.
    pub(super) fn send(&self, line: String) -> impl Future<Output = bool> + use<> {
        let refused = self.lines.try_send(self.counted(line)).err();
        let waiting = refused.map(|refused| (self.lines.clone(), refused.into_inner()));
        async move {
            let Some((lines, line)) = waiting else { return true };
            lines.send(line).await.is_ok()
        }
    }

    /// Takes notifications, drops those that there is no room for, and does not keep the output open.
    pub(super) fn lossy(&self) -> impl Fn(String) + use<> {
        let lines = self.lines.downgrade();
        let unread = self.unread.sibling();
        move |line| {
            if let Some(lines) = lines.upgrade().filter(|_| unread.has_room()) {
                let outbox = Self { lines, unread: unread.sibling() };
                let _ = outbox.lines.try_send(outbox.counted(line));
            }
        }
    }

    /// Waits while the client is behind, so that its requests are left unread too. False once it has gone.
    pub(super) async fn has_room(&self) -> bool {
        while !self.unread.has_room() && !self.lines.is_closed() {
            self.unread.sibling().wait_for_room(Duration::from_secs(1)).await;
        }
        (self.lines.capacity() > 0 && !self.lines.is_closed()) || self.lines.reserve().await.is_ok()
    }
}

/// Writes whatever has gathered with one system call. If `more_are_due`, calls that are ready to run
/// go first, so that their answers share it.
pub(super) async fn write_lines(
    mut output: impl AsyncWrite + Unpin,
    mut lines: mpsc::Receiver<Queued>,
    more_are_due: impl Fn() -> bool,
) -> io::Result<()> {
    let mut gathered = Vec::new();
    let mut buffer = Vec::new();
    while lines.recv_many(&mut gathered, 64).await > 0 {
        if more_are_due() {
            tokio::task::yield_now().await;
            gathered.extend(std::iter::from_fn(|| lines.try_recv().ok()).take(64));
        }
        for Queued(line, hold) in gathered.drain(..) {
            if hold.is_some() {
                output.write_all(&std::mem::take(&mut buffer)).await?;
                output.write_all(line.as_bytes()).await?;
            } else {
                buffer.extend_from_slice(line.as_bytes());
            }
            buffer.push(b'\n');
        }
        output.write_all(&buffer).await?;
        output.flush().await?;
        buffer.clear();
        buffer.shrink_to(limits::MIB);
    }
    Ok(())
}
