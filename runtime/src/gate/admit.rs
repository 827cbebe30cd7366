//! Admission: rates, and a fair share of the slots that calls run in.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashMapExt};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Gate;
use super::authorize::Authorized;
use crate::budgets::too_much_unread;
use crate::catalog::Served;
use crate::config::Settings;
use crate::model::{Code, Door, Failure, limits, text};
use crate::store::StoreError;

/// What a call counts against. All anonymous callers share the empty account.
#[derive(Clone)]
struct Claim {
    account: Arc<str>,
    capability: (Arc<str>, u32),
    tool: Option<(Arc<str>, u32)>,
}

impl Claim {
    fn new(account: &str, served: &Served) -> Self {
        Self {
            account: account.into(),
            capability: (served.capability.clone(), served.concurrency),
            tool: served.policy.concurrency.map(|most| (served.name.as_str().into(), most)),
        }
    }

    /// A tool's name has an underscore and a capability's has none, so they share one table.
    fn pools(&self) -> impl Iterator<Item = &(Arc<str>, u32)> {
        std::iter::once(&self.capability).chain(&self.tool)
    }
}

struct Waiter {
    claim: Claim,
    wake: oneshot::Sender<Slot>,
}

struct Slots {
    total: u32,
    running: u32,
    by_account: HashMap<Arc<str>, u32>,
    by_pool: HashMap<Arc<str>, u32>,
    /// Oldest first. None of them fits at present.
    queue: Vec<Waiter>,
}

fn count_down<K: Eq + std::hash::Hash>(counts: &mut HashMap<K, u32>, key: &K) {
    match counts.get_mut(key) {
        Some(count) if *count > 1 => *count -= 1,
        _ => drop(counts.remove(key)),
    }
}

impl Slots {
    fn held_by(&self, account: &str) -> u32 {
        self.by_account.get(account).copied().unwrap_or(0)
    }

    /// One account may hold three quarters of the slots, so that its long calls shut nobody out.
    fn fits(&self, claim: &Claim) -> bool {
        self.running < self.total
            && self.held_by(&claim.account) < self.total - self.total / 4
            && claim.pools().all(|(pool, most)| self.by_pool.get(pool).is_none_or(|count| count < most))
    }

    fn take(&mut self, claim: Claim, shared: &Arc<Mutex<Self>>) -> Slot {
        self.running += 1;
        *self.by_account.entry(claim.account.clone()).or_default() += 1;
        for (pool, _) in claim.pools() {
            *self.by_pool.entry(pool.clone()).or_default() += 1;
        }
        Slot { claim, holds_pools: true, slots: shared.clone() }
    }

    /// Makes room in a full queue at the cost of the account with most in it, if that is fairer.
    fn displace_for(&mut self, account: &str) -> bool {
        let mut waiting: HashMap<&str, usize> = HashMap::new();
        self.queue.iter().for_each(|waiter| *waiting.entry(&waiter.claim.account).or_default() += 1);
        let own = waiting.get(account).copied().unwrap_or(0);
        let greediest = waiting.into_iter().max_by_key(|(_, count)| *count).filter(|(_, count)| *count > own + 1);
        let newest =
            greediest.and_then(|(name, _)| self.queue.iter().rposition(|waiter| *waiter.claim.account == *name));
        newest.map(|index| self.queue.remove(index)).is_some()
    }
}

/// The right to run one call. Dropping it passes it to the waiting account that holds fewest.
pub(super) struct Slot {
    claim: Claim,
    holds_pools: bool,
    slots: Arc<Mutex<Slots>>,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.release(true);
    }
}

impl Slot {
    /// Once its tool has ended, a call counts only against its account's share and the total.
    pub(super) fn leave_tool(&mut self) {
        self.release(false);
    }

    fn release(&mut self, wholly: bool) {
        let mut woken = Vec::new();
        let mut slots = self.slots.lock();
        if wholly {
            slots.running -= 1;
            count_down(&mut slots.by_account, &self.claim.account);
        }
        if std::mem::take(&mut self.holds_pools) {
            self.claim.pools().for_each(|(pool, _)| count_down(&mut slots.by_pool, pool));
        }
        slots.queue.retain(|waiter| !waiter.wake.is_closed());
        loop {
            let fitting = slots.queue.iter().enumerate().filter(|(_, waiter)| slots.fits(&waiter.claim));
            let Some((index, _)) = fitting.min_by_key(|(_, waiter)| slots.held_by(&waiter.claim.account)) else {
                break;
            };
            let Waiter { claim, wake } = slots.queue.remove(index);
            woken.push((wake, slots.take(claim, &self.slots)));
        }
        // A slot whose waiter has just left is dropped in turn, which takes the lock.
        drop(slots);
        woken.into_iter().for_each(|(wake, slot)| drop(wake.send(slot)));
    }
}

pub(super) struct Admission {
    slots: Arc<Mutex<Slots>>,
    queue: usize,
    pub patience: Duration,
    /// Keeps this process's calls from racing each other for one rate's row.
    rate_turns: [tokio::sync::Mutex<()>; 32],
}

impl Admission {
    pub(super) fn new(settings: &Settings) -> Self {
        let total = settings.limits.total_concurrency.get();
        let slots = Slots { total, running: 0, by_account: HashMap::new(), by_pool: HashMap::new(), queue: Vec::new() };
        Self {
            slots: Arc::new(Mutex::new(slots)),
            queue: settings.limits.queue as usize,
            patience: settings.limits.queue_timeout.0,
            rate_turns: Default::default(),
        }
    }

    /// How many calls run, and how many wait.
    pub(super) fn load(&self) -> (usize, usize) {
        let slots = self.slots.lock();
        (slots.running as usize, slots.queue.len())
    }

    async fn slot(&self, claim: Claim) -> Option<Slot> {
        let woken = {
            let mut slots = self.slots.lock();
            if slots.fits(&claim) {
                return Some(slots.take(claim, &self.slots));
            }
            slots.queue.retain(|waiter| !waiter.wake.is_closed());
            if slots.queue.len() >= self.queue && !slots.displace_for(&claim.account) {
                return None;
            }
            let (wake, woken) = oneshot::channel();
            slots.queue.push(Waiter { claim, wake });
            woken
        };
        Box::pin(tokio::time::timeout(self.patience, woken)).await.ok()?.ok()
    }
}

impl Gate {
    /// A call that has started over is not `new`, and is not counted against its rate again.
    pub(super) async fn admit(&self, authorized: &Authorized, door: Door, is_new: bool) -> Result<Slot, Failure> {
        let served = authorized.served();
        let account = authorized.caller().account.as_deref().unwrap_or_default();
        if let Some(rate) = served.policy.rate.filter(|_| is_new) {
            let name = format!("{}/{}", served.name, text::segment(account));
            let turns = &self.admission.rate_turns;
            let counting = async {
                let _turn = turns[name.bytes().map(usize::from).sum::<usize>() % turns.len()].lock().await;
                self.services.store.count_call(&name, rate).await
            };
            let counted = Box::pin(tokio::time::timeout(limits::STORE_TIME, counting)).await;
            if let Some(wait) = counted.unwrap_or_else(|_| Err(StoreError("the store does not answer".into())))? {
                let seconds = wait.as_secs() + 1;
                let limited = Failure::new(Code::RateLimited, format!("this account may call the tool {rate}"));
                return Err(Failure {
                    retry_after: Some(seconds),
                    ..limited.advice(format_args!("Call again in {seconds} s."))
                });
            }
        }
        let budgets = &self.services.budgets;
        let unread = || (!budgets.are_answers_read()).then(|| budgets.for_answer(door, authorized.caller()));
        loop {
            // A caller that does not read its answers waits without a slot.
            if let Some(mut unread) = unread()
                && !unread.wait_for_room(self.admission.patience).await
            {
                return Err(too_much_unread());
            }
            let slot = self.admission.slot(Claim::new(account, served)).await.ok_or_else(|| {
                Failure::new(Code::Unavailable, "too many calls are running, and this one was not started")
                    .advice("Call again in a moment.")
            })?;
            if unread().is_none_or(|unread| unread.has_room()) {
                return Ok(slot);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn admission(total: u32, queue: u32) -> Admission {
        let settings = toml::from_str(&format!("limits = {{ total_concurrency = {total}, queue = {queue} }}"));
        Admission::new(&settings.unwrap())
    }

    fn claim(account: &str, most: u32) -> Claim {
        Claim { account: account.into(), capability: ("c".into(), most), tool: None }
    }

    #[tokio::test]
    async fn one_account_cannot_hold_every_slot() {
        let admission = admission(4, 0);
        let held = futures::future::join_all((0..4).map(|_| admission.slot(claim("greedy", 9)))).await;
        assert_eq!(held.iter().flatten().count(), 3);
        assert!(admission.slot(claim("other", 9)).await.is_some());
    }

    #[tokio::test]
    async fn a_call_that_only_waits_for_its_reader_keeps_nobody_from_its_tool() {
        let admission = admission(4, 0);
        let mut unread = admission.slot(claim("deaf", 1)).await.unwrap();
        assert!(admission.slot(claim("other", 1)).await.is_none());
        unread.leave_tool();
        let running = admission.slot(claim("other", 1)).await;
        assert_eq!((running.is_some(), admission.load()), (true, (2, 0)));
        drop(unread);
        assert!(admission.slot(claim("third", 1)).await.is_none(), "the tool's place was given back twice");
    }

    #[tokio::test]
    async fn a_freed_slot_and_a_place_in_the_queue_go_to_the_account_with_fewest() {
        let admission = admission(8, 3);
        let first = admission.slot(claim("greedy", 2)).await;
        let _second = admission.slot(claim("greedy", 2)).await;
        let mut waiting =
            ["greedy", "greedy", "greedy", "other"].map(|account| Box::pin(admission.slot(claim(account, 2))));
        assert!(waiting.iter_mut().all(|call| call.now_or_never().is_none()));
        assert!(admission.slot(claim("greedy", 2)).now_or_never().unwrap().is_none(), "the queue is full");
        assert!((&mut waiting[2]).now_or_never().unwrap().is_none(), "its place went to the other account");
        drop(first);
        assert!((&mut waiting[0]).now_or_never().is_none());
        assert!((&mut waiting[3]).now_or_never().unwrap().is_some());
    }
}
