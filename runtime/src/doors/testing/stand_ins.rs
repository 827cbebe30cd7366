//! What a test has in the place of people and accounts.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::approvals::{ApprovalDesk, ApprovalRequest, Clearance, no_such_approval, refusal};
use crate::billing::Billing;
use crate::config::ToolPolicy;
use crate::identity::Credential;
use crate::model::{Caller, Code, Failure, Outcome};
use crate::store::accounts::Charge;

/// Decides every call at once, as it was last told to.
#[derive(Default)]
pub(super) struct FixedDecision {
    pub approves: AtomicBool,
}

#[async_trait::async_trait]
impl ApprovalDesk for FixedDecision {
    async fn ask(&self, _: ApprovalRequest<'_>) -> Result<Clearance, Failure> {
        if self.approves.load(Relaxed) {
            Ok(Clearance::Given(None))
        } else {
            Err(refusal(Code::Rejected, "which this test does not give."))
        }
    }

    async fn outcome(&self, _: &Credential, _: &str, _: Duration) -> Outcome {
        Err(no_such_approval())
    }
}

pub(super) struct Free;

#[async_trait::async_trait]
impl Billing for Free {
    async fn check_entitled(&self, _: &ToolPolicy, _: &Caller) -> Result<(), Failure> {
        Ok(())
    }

    async fn check_affordable(&self, _: &ToolPolicy, _: &Caller) -> Result<(), Failure> {
        Ok(())
    }

    fn charge(&self, _: &ToolPolicy, _: &Caller) -> Option<Charge> {
        None
    }
}
