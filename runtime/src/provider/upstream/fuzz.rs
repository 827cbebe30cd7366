//! What must hold for whatever a server sends.

use std::sync::Arc;

use serde_json::{Value, json};

use super::events::{Resumption, read_events};
use super::{Notify, ToolList};
use crate::model::fuzz::Target;
use crate::model::json;

pub(crate) const TARGETS: &[Target] = &[("events", events), ("tool_list", tool_list)];

/// The input is a stream of server-sent events.
fn events(bytes: &[u8]) {
    let response = http::Response::new(bytes.to_vec()).into();
    let notify: Notify = Arc::new(|message| assert!(message.get("method").is_some()));
    let id = json!(1);
    if let Ok(answer) =
        futures::executor::block_on(read_events(response, Some(&id), &notify, &mut Resumption::default()))
    {
        assert_eq!((&answer["id"], answer.get("method")), (&id, None));
    }
}

/// The input is a server's tools. What is pinned of them is found again in the definitions that are kept.
fn tool_list(bytes: &[u8]) {
    let listed = |page: Value| {
        let mut list = ToolList::default();
        list.add_page(page).ok().map(|()| list)
    };
    let Some(mut list) = json::parse_request(bytes).ok().and_then(listed) else { return };
    let kept = listed(list.tools.values().map(|tool| tool.definition.clone()).collect()).unwrap();
    list.keep_order_of(&kept);
    assert_eq!(list.tools, kept.tools);
    for tool in list.tools.values() {
        assert!(tool.title().is_none_or(|title| !title.contains(char::is_control)));
        tool.icons();
    }
}
