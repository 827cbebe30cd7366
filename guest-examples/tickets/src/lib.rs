//! A ticket desk on the key-value store, with a tool of every kind. Each tenant has its own tickets.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolcell_guest::keyvalue::{self, Bucket};
use toolcell_guest::{Failure, Need, Result, caller, capability, progress, tool};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Status {
    Open,
    Closed,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Message {
    author: String,
    text: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Ticket {
    id: u32,
    subject: String,
    status: Status,
    messages: Vec<Message>,
}

struct Desk(Bucket);

impl Desk {
    fn open() -> Result<Self> {
        keyvalue::open("tickets").map(Self)
    }

    /// Padded, so that the keys sort as the ids do.
    fn key(id: u32) -> String {
        format!("{id:010}")
    }

    fn get(&self, id: u32) -> Result<Ticket> {
        self.0.get(&Self::key(id))?.ok_or_else(|| {
            Failure::new("not_found", format!("there is no ticket {id}; list them to see which there are"))
        })
    }

    fn save(&self, ticket: Ticket) -> Result<Ticket> {
        self.0.set(&Self::key(ticket.id), &ticket).map(|()| ticket)
    }

    fn ids(&self) -> Result<Vec<u32>> {
        Ok(self.0.keys()?.iter().filter_map(|key| key.parse().ok()).collect())
    }
}

fn message(text: String) -> Message {
    Message { author: caller().account.unwrap_or_else(|| "anonymous".into()), text }
}

/// Lists up to 100 tickets, oldest first.
#[tool(query)]
fn list(
    /// Only tickets with this status.
    status: Option<Status>,
    /// Only tickets after this id.
    after: Option<u32>,
) -> Result<Vec<Ticket>> {
    let desk = Desk::open()?;
    let tickets = desk.ids()?.into_iter().filter(|id| Some(*id) > after).map(|id| desk.get(id));
    tickets
        .filter(|ticket| ticket.as_ref().map_or(true, |ticket| status.is_none_or(|status| status == ticket.status)))
        .take(100)
        .collect()
}

/// Opens a ticket.
#[tool(action, record = "Open a ticket: {subject}")]
fn open(#[schemars(length(min = 1, max = 200))] subject: String, text: String) -> Result<Ticket> {
    // If two calls read the same number, the later one ends in `conflict`: no id is given out twice.
    let counters = keyvalue::open("counters")?;
    let id = counters.get::<u32>("last")?.unwrap_or(0) + 1;
    counters.set("last", &id)?;
    Desk::open()?.save(Ticket { id, subject, status: Status::Open, messages: vec![message(text)] })
}

/// Replies to an open ticket.
#[tool(action, record = "Reply to ticket {id}")]
fn reply(
    id: u32,
    text: String,
    /// Closes the ticket with this reply.
    #[serde(default)]
    close: bool,
) -> Result<Ticket> {
    let desk = Desk::open()?;
    let mut ticket = desk.get(id)?;
    if ticket.status == Status::Closed {
        return Err(Failure::new("closed", format!("ticket {id} is closed; open a new one")));
    }
    ticket.messages.push(message(text));
    desk.save(Ticket { status: if close { Status::Closed } else { Status::Open }, ..ticket })
}

/// Deletes a ticket and its messages for good.
#[tool(action, destructive, record = "Delete ticket {id}")]
fn delete(id: u32) -> Result<()> {
    let desk = Desk::open()?;
    desk.0.delete(&Desk::key(desk.get(id)?.id))
}

#[derive(Serialize, JsonSchema)]
struct Duplicate {
    id: u32,
    of: u32,
}

/// Closes each open ticket whose subject is nearly that of an older open one.
#[tool(job)]
fn close_duplicates() -> Result<Vec<Duplicate>> {
    let desk = Desk::open()?;
    let (ids, mut originals, mut closed) = (desk.ids()?, Vec::<(u32, String)>::new(), Vec::new());
    for (done, &id) in ids.iter().enumerate() {
        progress((done + 1) as f64, Some(ids.len() as f64), Some("comparing subjects"));
        let mut ticket = desk.get(id)?;
        let subject = ticket.subject.to_lowercase();
        match originals.iter().find(|(_, original)| strsim::sorensen_dice(original, &subject) > 0.9) {
            _ if ticket.status == Status::Closed => {}
            Some(&(of, _)) => {
                ticket.messages.push(message(format!("Closed as a duplicate of ticket {of}.")));
                desk.save(Ticket { status: Status::Closed, ..ticket })?;
                closed.push(Duplicate { id, of });
            }
            None => originals.push((id, subject)),
        }
    }
    Ok(closed)
}

capability! {
    description: "A desk of support tickets.",
    tools: [list, open, reply, delete, close_duplicates],
    needs: [Need::keyvalue("to keep the tickets")],
}
