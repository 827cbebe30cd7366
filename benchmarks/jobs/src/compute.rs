//! Work for the processor alone, which the benchmark runs both in a guest and natively.

/// Sorts `count` pseudo-random numbers, and returns a checksum of their order.
pub(crate) fn sort_and_sum(count: u32) -> u64 {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut numbers: Vec<u64> = (0..count)
        .map(|_| {
            state ^= state << 13;
            state ^= state >> 7;
            state ^= state << 17;
            state
        })
        .collect();
    numbers.sort_unstable();
    numbers.iter().fold(0, |sum: u64, number| sum.wrapping_mul(31).wrapping_add(*number))
}
