//! Credits, entitlements and usage.
//!
//! A price is taken in the transaction that begins its call. The one that ends the call gives it
//! back or counts it as used, so at any moment credits added = balance + used + in calls that run.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::audit::Record;
use super::calls::keep;
use super::interface::{Seen, Verdict, Write, decode};
use super::{Store, StoreError, Transaction};
use crate::model::{id, limits, text};

/// The balance with its sign turned, since a counter has only an upper limit.
pub(super) const SHORTFALL: &str = "shortfall/";
/// Each that has had credits, since a counter at zero has no row.
const ACCOUNTS: &str = "account/";
/// Changes of credits that are not to be made again.
const ONCE: &str = "credited/";
const ENTITLEMENTS: &str = "entitlements/";
const USAGE: &str = "usage/";

/// What a call costs, and who pays.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Charge {
    pub account: String,
    pub credits: u32,
}

fn key(table: &str, account: &str) -> String {
    format!("{table}{}", text::segment(account))
}

impl Charge {
    pub(super) fn reserve(&self, transaction: &mut Transaction) {
        transaction.write(key(SHORTFALL, &self.account), Write::Add { amount: self.credits.into(), most: 0 });
        transaction.put(key(ACCOUNTS, &self.account), &true);
    }

    pub(super) fn release(&self, transaction: &mut Transaction) {
        transaction.write(key(SHORTFALL, &self.account), Write::Add { amount: -i64::from(self.credits), most: 0 });
    }

    /// Counts the call on the day that it began.
    pub(super) fn count_as_used(&self, record: &Record, transaction: &mut Transaction) {
        let row = format!(
            "{USAGE}{}/{}/{}",
            text::cut(&record.time, 10),
            text::segment(&self.account),
            record.tool.as_deref().unwrap_or_default()
        );
        for (counter, amount) in [("calls", 1), ("credits", self.credits.into())] {
            transaction.write(format!("{row}/{counter}"), Write::Add { amount, most: i64::MAX });
        }
    }
}

#[derive(Default, Serialize)]
pub(crate) struct Account {
    pub account: String,
    pub credits: i64,
    pub entitlements: BTreeSet<String>,
}

/// One account's paid calls of one tool on one day, in UTC.
#[derive(Serialize)]
pub(crate) struct Usage {
    pub day: String,
    pub account: String,
    pub tool: String,
    pub calls: i64,
    pub credits: i64,
}

impl Store {
    /// Adds credits, or takes them away. Returns false if the account has fewer than that.
    pub(crate) async fn add_credits(
        &self,
        account: &str,
        credits: i64,
        once: Option<&str>,
    ) -> Result<bool, StoreError> {
        let mut transaction = Transaction::new();
        if let Some(once) = once.map(|once| format!("{ONCE}{}", id::sha256(format!("{account} {credits} {once}")))) {
            let rows = vec![(once.clone(), "true".into())];
            keep(transaction.check(once, Seen::of(None)), "", rows, id::millis(limits::REQUEST_ID_TIME));
        }
        transaction.put(key(ACCOUNTS, account), &true);
        transaction.write(key(SHORTFALL, account), Write::Add { amount: credits.saturating_neg(), most: 0 });
        transaction.record(&Record {
            account: Some(account.into()),
            credits: Some(credits),
            ..Record::event("credited")
        });
        Ok(!matches!(self.commit(transaction).await?, Verdict::Exceeded(_)))
    }

    pub(crate) async fn balance(&self, account: &str) -> Result<i64, StoreError> {
        Ok(self.row::<i64>(&key(SHORTFALL, account)).await?.0.unwrap_or(0).saturating_neg())
    }

    pub(crate) async fn is_entitled(&self, account: &str, entitlement: &str) -> Result<bool, StoreError> {
        Ok(self
            .row::<BTreeSet<String>>(&key(ENTITLEMENTS, account))
            .await?
            .0
            .is_some_and(|held| held.contains(entitlement)))
    }

    /// Gives or takes an entitlement. Returns whether that changed anything.
    pub(crate) async fn set_entitled(
        &self,
        account: &str,
        entitlement: &str,
        entitled: bool,
    ) -> Result<bool, StoreError> {
        let key = key(ENTITLEMENTS, account);
        self.update(&key, |held: Option<BTreeSet<String>>, transaction| {
            let mut held = held.unwrap_or_default();
            let changed = if entitled { held.insert(entitlement.into()) } else { held.remove(entitlement) };
            if changed {
                let event = Record::event(if entitled { "entitled" } else { "unentitled" });
                transaction.put(&key, &held).record(&Record {
                    account: Some(account.into()),
                    reason: Some(entitlement.into()),
                    ..event
                });
            }
            changed
        })
        .await
    }

    /// Every account that has had credits or an entitlement, by name.
    pub(crate) async fn accounts(&self) -> Result<Vec<Account>, StoreError> {
        let mut accounts: BTreeMap<String, Account> = BTreeMap::new();
        for (key, _) in self.scan_all(ACCOUNTS, false).await? {
            accounts.entry(text::unsegment(&key[ACCOUNTS.len()..])).or_default();
        }
        for (key, row) in self.scan_all(SHORTFALL, true).await? {
            accounts.entry(text::unsegment(&key[SHORTFALL.len()..])).or_default().credits =
                decode::<i64>(&key, &row)?.saturating_neg();
        }
        for (key, row) in self.scan_all(ENTITLEMENTS, true).await? {
            accounts.entry(text::unsegment(&key[ENTITLEMENTS.len()..])).or_default().entitlements = decode(&key, &row)?;
        }
        Ok(accounts.into_iter().map(|(account, held)| Account { account, ..held }).collect())
    }

    /// Oldest day first.
    pub(crate) async fn usage(&self) -> Result<Vec<Usage>, StoreError> {
        let mut lines: Vec<Usage> = Vec::new();
        for (key, row) in self.scan_all(USAGE, true).await? {
            // A line's `calls` sorts just before its `credits`.
            match (key.split('/').collect::<Vec<_>>().as_slice(), lines.last_mut()) {
                ([_, day, account, tool, "calls"], _) => {
                    lines.push(Usage {
                        day: (*day).into(),
                        account: text::unsegment(account),
                        tool: (*tool).into(),
                        calls: decode(&key, &row)?,
                        credits: 0,
                    });
                }
                (_, Some(line)) => line.credits = decode(&key, &row)?,
                _ => {}
            }
        }
        Ok(lines)
    }
}
