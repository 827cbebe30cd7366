//! The echo tool, as each peer has it.

use toolcell_guest::{capability, tool};

/// Returns its text.
#[tool(query)]
fn echo(text: String) -> String {
    text
}

/// Returns its text. As an action, it is on disk before it runs and before it is answered.
#[tool(action)]
fn act(text: String) -> String {
    text
}

capability! { description: "Echo", tools: [echo, act] }
