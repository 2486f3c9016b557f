//! Slows learning down on a stream that has not changed for a long time.
//!
//! By then the sample is full, and more training only fits the same pattern again. Every record is
//! still sampled, counted and watched for drift, and a drift brings back the full pace.

use super::arithmetic::scatter;

/// Training is at its full pace for this many records after a drift.
const STEADY: u64 = 50_000;
/// The slowdown then rises by 1 with each `STEP` records.
const STEP: u64 = 10_000;
const MAX_SLOWDOWN: u64 = 8;

/// By what factor to cut the training, this many records after the last drift.
pub fn slowdown(steady_for: u64) -> u64 {
    (1 + steady_for.saturating_sub(STEADY).div_ceil(STEP)).min(MAX_SLOWDOWN)
}

/// Picks one record in `every`. It hashes the time, so that it follows no period of the stream.
pub fn is_picked(time: u64, every: u64) -> bool {
    every == 1 || u64::from(scatter(time << 8 | 1)).is_multiple_of(every)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slowdown_begins_late_and_is_bounded() {
        assert_eq!([0, 50_000, 50_001, 100_000, u64::MAX].map(slowdown), [1, 1, 2, 6, 8]);
    }

    #[test]
    fn the_picked_records_follow_no_period() {
        for phase in 0..4 {
            let picked = (0..4000).filter(|nth| is_picked(4 * nth + phase, 4)).count();
            assert!((900..1100).contains(&picked), "{picked}");
        }
    }
}
