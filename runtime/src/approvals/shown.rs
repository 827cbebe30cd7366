//! What a person is shown of a call that waits.

use serde_json::{Value, json};

use super::{ApprovalRequest, Preview, refusal};
use crate::audit;
use crate::catalog::words;
use crate::grants::HeldRequest;
use crate::model::{Code, Failure, id, json, limits, text};
use crate::store::approvals::{Approval, ApprovalDetails};

/// A longer string, or one of several lines, is hard to read as JSON.
const SHORT_TEXT_BYTES: usize = 120;
/// Each is a block on the card.
const TEXTS: usize = 50;

pub(super) fn check_reviewable(arguments: &Value) -> Result<(), Failure> {
    if json::cost_of(arguments) > limits::APPROVAL_TREE_BYTES || json::size(arguments) > limits::APPROVAL_ARGUMENT_BYTES
    {
        let most = text::size(limits::APPROVAL_ARGUMENT_BYTES as u64);
        return Err(refusal(Code::TooLarge, &format!("and nobody can review more than {most} of arguments"))
            .advice("Send less."));
    }
    Ok(())
}

pub(super) fn details(request: &ApprovalRequest<'_>) -> ApprovalDetails {
    let &ApprovalRequest { served, caller, arguments, held, preview, .. } = request;
    let template = served.policy.record.as_ref().or(served.tool.record.as_ref());
    let mut about = json!({
        "capability": served.capability,
        "description": served.policy.description,
        "kind": served.tool.kind,
        "destructive": served.tool.destructive,
        "sandboxed": served.confinement().is_sandboxed(),
        "summary": template.filter(|_| held.is_none()).map(|template| audit::summary(template, arguments)),
        "may_touch": words::reach(served.confinement(), &served.grants, served.tool.kind.writes(), Some(caller)),
    });
    if let Some(HeldRequest { host, read_from, .. }) = held {
        about["held"] = json!({"origin": host.origin, "read_from": read_from, "for_good": host.url.is_some()});
        return ApprovalDetails { arguments: arguments.clone(), about };
    }
    let no_diff = |why: &str| json!({"why": format!("No diff can be shown, since {why}.")});
    about["price"] = served.policy.price.into();
    about["preview"] = match preview {
        Some(Preview::Diff(proposal, diff)) => {
            let mut shown = json!(diff);
            shown["folders"] = json!(diff.folders());
            if let Err(Failure { code, message, .. }) = &proposal.outcome {
                shown["error"] = json!({"code": code, "message": message});
            }
            shown
        }
        Some(Preview::Unfit(why)) => no_diff(why),
        None => no_diff(served.why_no_preview().unwrap_or_default()),
    };
    served.grants.secrets.redact_json(&mut about["preview"]);
    ApprovalDetails { arguments: arguments.clone(), about }
}

/// Takes the long strings out of a value, and leaves the name of each in its place.
fn lift_texts(value: &mut Value, pointer: &str, texts: &mut Vec<Value>) {
    let below =
        |name: &str| format!("{pointer}/{}", text::cut(name, SHORT_TEXT_BYTES).replace('~', "~0").replace('/', "~1"));
    match value {
        _ if texts.len() == TEXTS => {}
        Value::String(text) if text.len() > SHORT_TEXT_BYTES || text.contains('\n') => {
            texts.push(json!({"name": pointer, "text": std::mem::replace(text, format!("(see {pointer})"))}));
        }
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(index, item)| lift_texts(item, &below(&index.to_string()), texts));
        }
        Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| lift_texts(field, &below(name), texts)),
        _ => {}
    }
}

/// A card, in the console or in a live page.
pub(super) fn card(approval: &Approval, ApprovalDetails { mut arguments, about }: ApprovalDetails) -> Value {
    let mut own = json!({
        "id": approval.id, "account": approval.account, "tenant": approval.tenant, "door": approval.door, "tool": approval.tool,
        "arguments": json::for_reading(&arguments),
        "created": id::timestamp(approval.created_ms), "expires": id::timestamp(approval.expires_ms),
    });
    let mut texts = Vec::new();
    if approval.host.is_none() {
        lift_texts(&mut arguments, "", &mut texts);
    }
    if !texts.is_empty() {
        own["texts"] = texts.into();
        own["other_arguments"] = json::for_reading(&arguments).into();
    }
    [about, own].iter().filter_map(Value::as_object).flat_map(Clone::clone).collect()
}
