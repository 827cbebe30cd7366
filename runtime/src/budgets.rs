//! The memory that callers can make the host hold: their requests, and the answers that they have not read.

use crate::config::Settings;
use crate::model::{Budget, Caller, Code, Door, Failure, Hold, limits};
use crate::platform::capacity;

/// A body, or a lean call's parsed arguments, of up to this size is not counted. A connection's own buffers are larger.
pub(crate) const UNCOUNTED_BYTES: usize = limits::KIB;

pub(crate) struct Budgets {
    messages: Budget,
    unread: Budget,
}

/// A stalled stdio client does not count against its account's calls over HTTP.
fn party(door: Door, caller: &Caller) -> (bool, Option<&str>) {
    (door == Door::Stdio, caller.account.as_deref())
}

impl Budgets {
    pub(crate) fn new(settings: &Settings) -> Self {
        let (least, most) = limits::MESSAGES_BYTES;
        let messages =
            (capacity::memory() / 8).clamp(least, most).max(settings.limits.message.bytes().saturating_mul(4));
        Self {
            messages: Budget::new(messages, limits::SMALL_MESSAGE_BYTES),
            unread: Budget::new(limits::UNREAD_BYTES, limits::SMALL_MESSAGE_BYTES),
        }
    }

    pub(crate) fn for_message(&self, door: Door, caller: &Caller) -> MessageRoom {
        MessageRoom(self.messages.hold(party(door, caller)))
    }

    /// Whether so few answers are unread that no caller need wait.
    pub(crate) fn are_answers_read(&self) -> bool {
        self.unread.is_slack()
    }

    pub(crate) fn for_answer(&self, door: Door, caller: &Caller) -> Hold {
        self.unread.hold(party(door, caller))
    }
}

/// One request's part of the budget. It should be kept for as long as the request is.
pub(crate) struct MessageRoom(Hold);

impl MessageRoom {
    /// For another request of the same caller.
    pub(crate) fn sibling(&self) -> Self {
        Self(self.0.sibling())
    }

    pub(crate) fn take(&mut self, bytes: usize) -> Result<(), Failure> {
        match self.0.try_grow(bytes) {
            true => Ok(()),
            false if self.0.could_grow(bytes) => Err(Failure::new(
                Code::Unavailable,
                "too many large requests are in flight. Send it again in a moment.",
            )),
            false => Err(Failure::new(
                Code::TooLarge,
                "the message needs more memory than this server has for one. Send it in parts.",
            )),
        }
    }
}

pub(crate) fn too_much_unread() -> Failure {
    Failure::new(
        Code::Unavailable,
        "this caller has too many answers that it has not read. Read them, then call again.",
    )
}
