//! One budget for all of a component's memories and tables.

/// Ends a call that asks for more than its budget.
#[derive(Debug, thiserror::Error)]
#[error("the memory limit was reached")]
pub(super) struct MemoryExceeded;

pub(super) struct MemoryBudget {
    limit: usize,
    /// Memories and tables never shrink, so this is also the peak.
    pub used: usize,
}

impl MemoryBudget {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, used: 0 }
    }

    fn grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: usize) -> wasmtime::Result<bool> {
        let used = self.used.saturating_add(desired.saturating_sub(current).saturating_mul(unit));
        if used > self.limit {
            return Err(MemoryExceeded.into());
        }
        let fits = maximum.is_none_or(|maximum| desired <= maximum);
        if fits {
            self.used = used;
        }
        Ok(fits)
    }
}

impl wasmtime::ResourceLimiter for MemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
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
    use wasmtime::ResourceLimiter;

    use super::*;

    #[test]
    fn memories_and_tables_share_one_budget() {
        let mut budget = MemoryBudget::new(1_000);
        assert!(budget.memory_growing(0, 400, None).unwrap() && budget.memory_growing(0, 400, None).unwrap());
        assert!(!budget.memory_growing(400, 500, Some(450)).unwrap(), "its own maximum refuses this, at no cost");
        assert!(budget.table_growing(0, 200 / size_of::<usize>(), None).unwrap());
        assert!(budget.memory_growing(0, 1, None).unwrap_err().is::<MemoryExceeded>());
    }
}
