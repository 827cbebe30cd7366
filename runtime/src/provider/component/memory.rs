//! One limit for all of a component's memories and tables, within one budget for all guests.

use std::time::Duration;

use crate::model::{Hold, limits};

/// Taken from the total at once, where there is room. It covers all the steps in which a small guest starts.
const FIRST_CLAIM: usize = 2 * limits::MIB;

/// Ends a call that asks for more than it can have.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum MemoryRefused {
    #[error("the call's own limit was reached")]
    OwnLimit,
    #[error("no call may have that much of the total")]
    Share,
    #[error("other calls have the memory")]
    InUse,
}

pub(super) struct MemoryLimiter {
    limit: usize,
    /// Memories and tables never shrink, so this is also the peak.
    pub used: usize,
    of_total: Hold,
    /// What it has of the total, and does not use yet.
    spare: usize,
    patience: Duration,
}

impl MemoryLimiter {
    pub(super) fn new(limit: usize, of_total: Hold, patience: Duration) -> Self {
        Self { limit, used: 0, of_total, spare: 0, patience }
    }

    async fn grow(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        unit: usize,
    ) -> wasmtime::Result<bool> {
        let more = desired.saturating_sub(current).saturating_mul(unit);
        if self.used.saturating_add(more) > self.limit {
            return Err(MemoryRefused::OwnLimit.into());
        }
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        if self.used + self.spare == 0 && self.of_total.try_grow(FIRST_CLAIM.min(self.limit)) {
            self.spare = FIRST_CLAIM.min(self.limit);
        }
        let lacking = more.saturating_sub(self.spare);
        if !self.of_total.grow(lacking, self.patience).await {
            return Err(
                if self.of_total.could_grow(lacking) { MemoryRefused::InUse } else { MemoryRefused::Share }.into()
            );
        }
        self.spare = self.spare.saturating_sub(more);
        self.used += more;
        Ok(true)
    }
}

#[async_trait::async_trait]
impl wasmtime::ResourceLimiterAsync for MemoryLimiter {
    async fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, 1).await
    }

    async fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>()).await
    }

    // These bound a component where there is no pool to do it.
    fn instances(&self) -> usize {
        super::engine::CORE_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        super::engine::TABLES as usize
    }

    fn memories(&self) -> usize {
        super::engine::MEMORIES as usize
    }
}

#[cfg(test)]
mod tests {
    use wasmtime::ResourceLimiterAsync;

    use super::*;
    use crate::model::Budget;

    #[tokio::test]
    async fn memories_and_tables_share_one_limit() {
        let mut limiter = MemoryLimiter::new(1_000, Budget::new(9_000, 0).hold(()), Duration::ZERO);
        assert!(
            limiter.memory_growing(0, 400, None).await.unwrap() && limiter.memory_growing(0, 400, None).await.unwrap()
        );
        assert!(
            !limiter.memory_growing(400, 500, Some(450)).await.unwrap(),
            "its own maximum refuses this, at no cost"
        );
        assert!(limiter.table_growing(0, 200 / size_of::<usize>(), None).await.unwrap());
        assert_eq!(
            limiter.memory_growing(0, 1, None).await.unwrap_err().downcast_ref(),
            Some(&MemoryRefused::OwnLimit)
        );
    }
}
