//! Splits a transaction's output into rounds. A round sends one Produce batch to each partition.
//!
//! An idempotent librdkafka producer has one batch per partition in flight at a time, and spins the
//! CPU for as long as a second one is ready. So each round is flushed before the next is queued. A
//! round costs a round trip, so on a slow link it is made as large as the broker is likely to
//! accept.

use std::collections::BTreeMap;

use scarpd_core::runtime::Topic;
use scarpd_core::stage::{Outbox, Output};

/// The most bytes for one partition in a normal round, a little under scarpd's default
/// `batch.size`.
pub const ROUND_BYTES: usize = 500_000;
/// The most bytes, before compression, for one partition in a round on a slow link.
pub const LARGE_ROUND_BYTES: usize = 4_000_000;
/// The target size of a compressed batch. A broker's `max.message.bytes` applies after compression
/// and is 1,048,588 by default, which leaves a margin for error in the size estimate.
const COMPRESSED_BYTES: usize = 900_000;
/// The most bytes of overhead that Kafka's batch format adds to each message.
pub const FRAMING: usize = 16;
const SAMPLE_BYTES: usize = 48 << 10;

/// The output for one partition or, if `partition` is None, for a topic whose partitions are chosen
/// by message key.
pub struct Lane {
    pub topic: Topic,
    pub partition: Option<i32>,
    /// The messages' indexes in the outbox.
    places: Vec<u32>,
    /// How many of these messages have been queued in the producer.
    queued: usize,
    round_bytes: usize,
    /// The bytes that are queued in this round.
    bytes: usize,
}

impl Lane {
    /// Groups the output by topic and partition. `partition_of` gives a message's partition on the
    /// cluster.
    pub fn split(outbox: &Outbox, partition_of: impl Fn(&Output) -> Option<i32>) -> Vec<Self> {
        let mut places = BTreeMap::<_, Vec<u32>>::new();
        for (output, place) in outbox.iter().zip(0..) {
            places.entry((output.topic, partition_of(&output))).or_default().push(place);
        }
        let lane = |((topic, partition), places)| Self {
            topic,
            partition,
            places,
            queued: 0,
            round_bytes: ROUND_BYTES,
            bytes: 0,
        };
        places.into_iter().map(lane).collect()
    }

    /// Raises the bytes sent per round to what should fit in one batch after compression. Returns
    /// true if a round now fits only thanks to compression, so that the broker might refuse it.
    pub fn enlarge(&mut self, outbox: &Outbox) -> bool {
        let bytes = |&place: &u32| outbox.get(place as usize).bytes() + FRAMING;
        if self.places.iter().map(bytes).sum::<usize>() <= ROUND_BYTES {
            return false;
        }
        let starts = (0..4).map(|quarter| self.places.len() * quarter / 4);
        let fitting = starts.map(|start| fitting_bytes(outbox, &self.places[start..])).min();
        self.round_bytes = fitting.unwrap_or(0).clamp(ROUND_BYTES, LARGE_ROUND_BYTES);
        self.round_bytes > COMPRESSED_BYTES
    }

    /// The next messages, as far as they fit in this round's byte limit. A round's first message
    /// always fits.
    pub fn upcoming<'a>(&self, outbox: &'a Outbox) -> impl Iterator<Item = Output<'a>> {
        let mut bytes = self.bytes;
        self.places[self.queued..].iter().map_while(move |&place| {
            let (output, is_first) = (outbox.get(place as usize), bytes == 0);
            bytes += output.bytes() + FRAMING;
            let fits = is_first || bytes <= self.round_bytes;
            fits.then_some(Output { partition: self.partition, ..output })
        })
    }

    /// Notes that the next of the [`upcoming`](Self::upcoming) messages has been queued.
    pub fn advance(&mut self, output: &Output) {
        self.queued += 1;
        self.bytes += output.bytes() + FRAMING;
    }

    /// Starts the next round. Returns false if no message is left.
    pub fn next_round(&mut self) -> bool {
        self.bytes = 0;
        self.queued < self.places.len()
    }
}

/// Estimates how many bytes of output compress to [`COMPRESSED_BYTES`], from a sample of the first
/// messages in `places`. Snappy stands in for the producer's codec, which compresses about as well
/// or better.
fn fitting_bytes(outbox: &Outbox, places: &[u32]) -> usize {
    let (mut sample, mut bytes) = (Vec::new(), 0);
    for &place in places {
        let output = outbox.get(place as usize);
        let headers = output.headers.iter().filter_map(|(_, value)| value.as_deref());
        let parts = [&place.to_le_bytes()[..], output.key.unwrap_or_default(), output.value];
        parts.into_iter().chain(headers).for_each(|part| sample.extend_from_slice(part));
        bytes += output.bytes() + FRAMING;
        if sample.len() >= SAMPLE_BYTES {
            break;
        }
    }
    let compressed = snap::raw::Encoder::new().compress_vec(&sample);
    compressed.map_or(0, |compressed| COMPRESSED_BYTES * bytes / compressed.len().max(1))
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    /// The places that are queued in each round of the one lane.
    fn rounds(outbox: &Outbox, is_large: bool) -> Vec<usize> {
        let mut lane = Lane::split(outbox, |output| output.partition).remove(0);
        assert_eq!(is_large && lane.enlarge(outbox), lane.round_bytes > COMPRESSED_BYTES);
        let mut counts = Vec::new();
        while lane.next_round() {
            let before = lane.queued;
            Vec::from_iter(lane.upcoming(outbox)).iter().for_each(|output| lane.advance(output));
            counts.push(lane.queued - before);
        }
        counts
    }

    /// Messages that take 1000 bytes each in a batch.
    fn outbox(mut write: impl FnMut(usize, &mut [u8])) -> Outbox {
        let mut outbox = Outbox::default();
        for number in 0..3000 {
            let mut value = [b'x'; 1000 - FRAMING];
            write(number, &mut value);
            outbox.push(Topic::Privacy, Some(0), None, &[], |out| out.extend(value));
        }
        outbox
    }

    #[test]
    fn a_round_grows_only_as_far_as_its_least_compressible_part_allows() {
        let dice = &mut rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let regular = outbox(|_, _| {});
        assert_eq!(rounds(&regular, false), [500; 6]);
        assert_eq!(rounds(&regular, true), [3000]);
        let half_random = outbox(|number, value| {
            if number >= 1500 {
                dice.fill_bytes(value);
            }
        });
        let counts = rounds(&half_random, true);
        assert!(counts.iter().all(|&count| count < 1000), "{counts:?}");
        assert_eq!(counts.iter().sum::<usize>(), 3000);
    }
}
