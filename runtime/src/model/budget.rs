//! A total that parties share, of which none can take all.
//!
//! A party may hold three times as much as is left: the first gets three quarters, the next three
//! quarters of the rest, and so on. A small claim may go further, so that a party's large ones do not
//! keep out its ordinary ones.

use std::hash::{BuildHasher, Hash};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

const SHARE: usize = 3;
const SMALL_SHARE: usize = 15;

#[derive(Clone, Copy, Default)]
struct Party {
    held: usize,
    /// What those of its holds have that wait for more.
    held_by_waiters: usize,
}

#[derive(Default)]
struct Ledger {
    used: usize,
    parties: HashMap<u64, Party>,
    waiters: usize,
}

struct Shared {
    total: usize,
    small: usize,
    ledger: Mutex<Ledger>,
    /// Whether so little is held that every party has room. Reading it spares most calls the lock.
    is_slack: AtomicBool,
    freed: Notify,
    names: RandomState,
}

impl Shared {
    /// What a party was forced to take beyond its greatest share is not taken from the others.
    fn counted(&self, held: usize) -> usize {
        held.min(self.total - self.total / (SMALL_SHARE + 1))
    }
}

#[derive(Clone)]
pub(crate) struct Budget(Arc<Shared>);

impl Budget {
    /// A hold of up to `small` is a small claim.
    pub(crate) fn new(total: usize, small: usize) -> Self {
        Self(Arc::new(Shared {
            total,
            small,
            ledger: Mutex::default(),
            is_slack: true.into(),
            freed: Notify::new(),
            names: RandomState::default(),
        }))
    }

    /// If so, every party has room.
    pub(crate) fn is_slack(&self) -> bool {
        self.0.is_slack.load(Relaxed)
    }

    /// A hold on nothing yet.
    pub(crate) fn hold(&self, party: impl Hash) -> Hold {
        Hold { party: self.0.names.hash_one(party), budget: self.0.clone(), amount: 0 }
    }
}

/// Part of a budget, given back when it is dropped.
pub(crate) struct Hold {
    budget: Arc<Shared>,
    party: u64,
    amount: usize,
}

impl Hold {
    /// Another hold of the same party, on nothing yet.
    pub(crate) fn sibling(&self) -> Self {
        Self { budget: self.budget.clone(), party: self.party, amount: 0 }
    }

    /// Whether it could grow by this much if nothing else were held.
    pub(crate) fn could_grow(&self, more: usize) -> bool {
        self.fits(&Ledger { used: self.amount, ..Ledger::default() }, self.amount, more)
    }

    fn fits(&self, ledger: &Ledger, held: usize, more: usize) -> bool {
        let share = if self.amount.saturating_add(more) <= self.budget.small { SMALL_SHARE } else { SHARE };
        let left = self.budget.total.checked_sub(ledger.used.saturating_add(more));
        left.is_some_and(|left| held.saturating_add(more) <= left.saturating_mul(share))
    }

    fn party(&self, ledger: &Ledger) -> Party {
        ledger.parties.get(&self.party).copied().unwrap_or_default()
    }

    /// Makes it `amount` if `is_allowed`, which sees the ledger and what the party holds.
    fn set_if(&mut self, amount: usize, is_allowed: impl FnOnce(&Self, &Ledger, usize) -> bool) -> bool {
        if amount == self.amount {
            return true;
        }
        let mut ledger = self.budget.ledger.lock();
        let before = self.party(&ledger);
        if !is_allowed(self, &ledger, before.held) {
            return false;
        }
        let held = before.held - self.amount + amount;
        ledger.used = ledger.used - self.budget.counted(before.held) + self.budget.counted(held);
        match held {
            0 => ledger.parties.remove(&self.party),
            _ => ledger.parties.insert(self.party, Party { held, ..before }),
        };
        let is_slack = ledger.used <= self.budget.small;
        // A needless write would take the flag from every other core's cache.
        if self.budget.is_slack.load(Relaxed) != is_slack {
            self.budget.is_slack.store(is_slack, Relaxed);
        }
        if amount < self.amount && ledger.waiters > 0 {
            self.budget.freed.notify_waiters();
        }
        self.amount = amount;
        true
    }

    pub(crate) fn try_grow(&mut self, more: usize) -> bool {
        self.set_if(self.amount.saturating_add(more), |hold, ledger, held| hold.fits(ledger, held, more))
    }

    /// Takes it whether or not it fits: for what is in memory already, and for giving some back.
    pub(crate) fn set(&mut self, amount: usize) {
        self.set_if(amount, |_, _, _| true);
    }

    /// Waits for room. It gives up at once if only others that wait could give some back.
    pub(crate) async fn grow(&mut self, more: usize, patience: Duration) -> bool {
        self.try_grow(more)
            || (self.could_grow(more) && Box::pin(self.wait(patience, |hold| hold.try_grow(more))).await)
    }

    /// As `grow`, but a party that holds nothing always gets it.
    pub(crate) async fn grow_in_turn(&mut self, more: usize, patience: Duration) -> bool {
        let take = |hold: &mut Self| {
            hold.set_if(hold.amount + more, |hold, ledger, held| held == 0 || hold.fits(ledger, held, more))
        };
        take(self) || Box::pin(self.wait(patience, take)).await
    }

    /// Whether its party is within its share.
    pub(crate) fn has_room(&self) -> bool {
        if self.budget.is_slack.load(Relaxed) {
            return true;
        }
        let ledger = self.budget.ledger.lock();
        let held = self.party(&ledger).held;
        held <= self.budget.small || self.fits(&ledger, held, 0)
    }

    /// Whether its party could still make a claim that is not small.
    pub(crate) fn has_large_room(&self) -> bool {
        let ledger = self.budget.ledger.lock();
        self.fits(&ledger, self.party(&ledger).held, self.budget.small + 1)
    }

    pub(crate) async fn wait_for_room(&mut self, patience: Duration) -> bool {
        self.has_room() || Box::pin(self.wait(patience, |hold| hold.has_room())).await
    }

    /// The patience starts anew whenever the party gives something back.
    async fn wait(&mut self, patience: Duration, mut is_done: impl FnMut(&mut Self) -> bool) -> bool {
        let waiting = Waiting::begin(self);
        let mut deadline = Instant::now() + patience;
        let mut held_before = 0;
        loop {
            let mut freed = pin!(waiting.budget.freed.notified());
            freed.as_mut().enable();
            if is_done(self) {
                return true;
            }
            let party = self.party(&self.budget.ledger.lock());
            if party.held < std::mem::replace(&mut held_before, party.held) {
                deadline = Instant::now() + patience;
            }
            let is_deadlock = (1..party.held).contains(&self.amount) && party.held == party.held_by_waiters;
            if is_deadlock || timeout_at(deadline, freed).await.is_err() {
                return false;
            }
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.set(0);
    }
}

struct Waiting {
    budget: Arc<Shared>,
    party: u64,
    amount: usize,
}

impl Waiting {
    fn begin(hold: &Hold) -> Self {
        let mut ledger = hold.budget.ledger.lock();
        ledger.waiters += 1;
        ledger.parties.entry(hold.party).and_modify(|party| party.held_by_waiters += hold.amount);
        Self { budget: hold.budget.clone(), party: hold.party, amount: hold.amount }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let mut ledger = self.budget.ledger.lock();
        ledger.waiters -= 1;
        ledger.parties.entry(self.party).and_modify(|party| party.held_by_waiters -= self.amount);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3_600);

    fn take_all(budget: &Budget, party: &str) -> Hold {
        let mut hold = budget.hold(party);
        while hold.try_grow(1) {}
        hold
    }

    #[test]
    fn each_greedy_party_leaves_room_for_the_next_and_for_its_own_small_claims() {
        let budget = Budget::new(1_600, 10);
        let held = ["a", "b"].map(|party| take_all(&budget, party));
        assert_eq!(held.each_ref().map(|hold| hold.amount), [1_200, 300]);
        assert!(budget.hold("a").try_grow(10) && !budget.hold("a").try_grow(11) && budget.hold("c").try_grow(75));
        drop(held);
        assert!(budget.0.ledger.lock().parties.is_empty() && take_all(&budget, "c").amount == 1_200);
    }

    #[tokio::test]
    async fn what_one_party_was_forced_to_take_shuts_no_other_out() {
        let budget = Budget::new(1_600, 10);
        let mut forced = budget.hold("a");
        forced.set(9_000);
        assert!(!forced.has_room() && budget.hold("b").has_room() && budget.hold("b").try_grow(75));
        assert!(budget.hold("b").grow_in_turn(5_000, HOUR).await);
    }

    #[tokio::test]
    async fn a_waiter_gets_what_is_freed_and_the_last_to_wait_gives_way() {
        let budget = Budget::new(400, 0);
        let [mut first, mut second] = [(); 2].map(|()| budget.hold("a"));
        assert!(first.try_grow(150) && second.try_grow(150));
        let mut waiting = pin!(first.grow(100, HOUR));
        assert_eq!((&mut waiting).now_or_never(), None);
        assert_eq!(second.grow(100, HOUR).now_or_never(), Some(false));
        drop(second);
        assert_eq!(waiting.now_or_never(), Some(true));
    }
}
