//! Chooses `fetch.max.bytes`.
//!
//! That limit counts compressed bytes, and librdkafka decompresses a whole response at once. So no
//! single value both fills a slow link and bounds the memory for records that compress a
//! thousandfold. A consumer starts with small fetches, which grow while there is a backlog and
//! memory allows.

use super::describe::Link;

const FIRST: usize = 8 << 10;
const MIN: usize = 1 << 10;
/// The memory that fetched and unread messages should take.
const BUDGET: usize = 24 << 20;
/// The bytes that librdkafka holds for each message, in addition to its key and value.
const OVERHEAD: usize = 450;
/// The queue is measured again after this many bytes of messages.
const MEASURE_EVERY: usize = 128 << 10;

pub struct FetchSize {
    pub bytes: usize,
    max: usize,
    /// How many messages were read since the queue was last measured, and their size in bytes.
    unmeasured: (usize, usize),
    /// How many messages were read since the fetch size was last reviewed. `peak` is the largest
    /// that the queue has been since then, in messages and in bytes.
    read: usize,
    peak: (usize, usize),
}

impl FetchSize {
    pub fn new(link: Link) -> Self {
        let max = if link == Link::Slow { 512 << 10 } else { 128 << 10 };
        Self { bytes: FIRST, max, unmeasured: (0, 0), read: 0, peak: (0, 0) }
    }

    /// Counts a message that was read. `queued` gives the number of those that wait behind it.
    pub fn count(&mut self, bytes: usize, queued: impl FnOnce() -> usize) {
        let (count, bytes) = (self.unmeasured.0 + 1, self.unmeasured.1 + bytes + OVERHEAD);
        self.unmeasured = (count, bytes);
        if bytes >= MEASURE_EVERY {
            let length = queued() + count;
            self.peak = (self.peak.0.max(length), self.peak.1.max(length * (bytes / count)));
            (self.read, self.unmeasured) = (self.read + count, (0, 0));
        }
    }

    /// Adjusts the fetch size, and returns whether it changed. `backlog` is the number of unread
    /// offsets.
    pub fn review(&mut self, backlog: usize) -> bool {
        let (length, memory) = self.peak;
        // Wait until twice the longest queue has been read, unless memory is far over budget.
        // Before that, the tail of a large fetch could be mistaken for a small fetch.
        if self.read < 2 * length && memory <= 2 * BUDGET {
            return false;
        }
        (self.read, self.peak) = (0, (0, 0));
        let Some(fitting) = (self.bytes * BUDGET).checked_div(memory) else { return false };
        let next = fitting.clamp(MIN, self.max).min(self.bytes * 16);
        // Grow only under a backlog: only then are fetches full, so that their memory use predicts
        // that of a larger fetch.
        let grows = backlog > 2 * length && fitting >= 2 * self.bytes && next > self.bytes;
        let shrinks = memory > 2 * BUDGET && next < self.bytes;
        if grows || shrinks {
            self.bytes = next;
        }
        grows || shrinks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads twenty fetches of messages that compress by `ratio`, and returns the size after them.
    fn settled(size: &mut FetchSize, message: usize, ratio: usize, backlog: usize) -> usize {
        for _ in 0..20 {
            let count = (size.bytes * ratio / message).max(1);
            (0..count).rev().for_each(|behind| size.count(message, || behind));
            size.review(backlog);
        }
        size.bytes
    }

    #[test]
    fn fetches_grow_only_under_a_backlog_and_further_on_a_slow_link() {
        assert_eq!(settled(&mut FetchSize::new(Link::Slow), 200, 3, 0), FIRST);
        assert_eq!(settled(&mut FetchSize::new(Link::Fast), 200, 3, 1_000_000), 128 << 10);
        assert_eq!(settled(&mut FetchSize::new(Link::Slow), 200, 3, 1_000_000), 512 << 10);
    }

    #[test]
    fn a_fetch_that_is_read_over_several_reviews_is_not_judged_by_its_tail() {
        let size = &mut FetchSize::new(Link::Fast);
        for _ in 0..20 {
            for behind in (0..size.bytes * 800 / 20_000).rev() {
                size.count(20_000, || behind);
                if behind % 50 == 20 || behind == 0 {
                    size.review(1_000_000);
                }
                assert!(size.bytes * 800 <= BUDGET, "{}", size.bytes);
            }
        }
    }

    #[test]
    fn records_that_compress_very_well_keep_fetches_small_or_shrink_them() {
        for (message, ratio) in [(20_000, 800), (4 << 20, 4700)] {
            let size = &mut FetchSize::new(Link::Slow);
            assert!(settled(size, message, ratio, 1_000_000) * ratio <= 2 * BUDGET);
            assert_eq!(settled(size, 200, 3, 1_000_000), 512 << 10);
            assert!(settled(size, message, ratio, 1_000_000) * ratio <= 2 * BUDGET);
        }
    }
}
