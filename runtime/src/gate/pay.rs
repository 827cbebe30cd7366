//! Entitlements and prices. The gate enforces them, never the tool.

use super::Gate;
use super::authorize::Permit;
use crate::model::{Code, Failure};
use crate::store::accounts::Charge;

fn unpaid(why: String) -> Failure {
    Failure::new(
        Code::PaymentRequired,
        format!("{why}. Calling again will not help until the operator has changed that."),
    )
}

pub(super) fn too_few_credits(permit: &Permit) -> Failure {
    unpaid(format!(
        "the tool costs {}, and the account has fewer",
        crate::model::text::count(permit.served().policy.price as usize, "credit")
    ))
}

impl Gate {
    /// Fails unless the caller has an account with the tool's entitlement. In a test, all is free.
    pub(super) async fn check_entitled(&self, permit: &Permit) -> Result<(), Failure> {
        let policy = &permit.served().policy;
        match (&permit.caller().account, &policy.entitlement) {
            _ if self.rehearsal.is_some() || (policy.price == 0 && policy.entitlement.is_none()) => Ok(()),
            (None, _) => {
                Err(Failure::new(Code::PaymentRequired, "the tool is not free, so it needs an account. Send a token."))
            }
            (Some(account), Some(needed)) if !Box::pin(self.store.is_entitled(account, needed)).await? => {
                Err(unpaid(format!("the tool needs the entitlement {needed:?}, which the account lacks")))
            }
            _ => Ok(()),
        }
    }

    /// Spares a person the question about a call that could not be paid for.
    pub(super) async fn check_affordable(&self, permit: &Permit) -> Result<(), Failure> {
        match self.charge(permit) {
            Some(charge) if self.store.balance(&charge.account).await? < charge.credits.into() => {
                Err(too_few_credits(permit))
            }
            _ => Ok(()),
        }
    }

    /// What to reserve as the call begins.
    pub(super) fn charge(&self, permit: &Permit) -> Option<Charge> {
        let credits = Some(permit.served().policy.price).filter(|price| *price > 0 && self.rehearsal.is_none())?;
        Some(Charge { account: permit.caller().account.clone()?, credits })
    }
}
