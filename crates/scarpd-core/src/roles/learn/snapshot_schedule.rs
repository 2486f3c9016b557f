//! Decides when a snapshot is published, and whether it includes its experts or only refers to
//! those of an earlier snapshot.
//!
//! The models topic keeps a week of snapshots. The two rates below keep that under 2 GB a shard.

use std::time::Duration;

use scarp::Snapshot;
use scarp::snapshot::SnapshotExperts;

use crate::record::Text;
use crate::runtime::Timestamp;

const RULE_BYTES_PER_SECOND: f64 = 2400.0;
const EXPERT_BYTES_PER_SECOND: f64 = 800.0;
/// The capacity of each token bucket. It lets a short burst of learning be published in full.
const MAX_SAVED_BYTES: f64 = 8e6;
/// After this long without a new snapshot, one that was published without its experts is published
/// again with them. Compaction will eventually keep only that last snapshot.
const QUIET: Duration = Duration::from_secs(3600);

/// A token bucket that may be overdrawn once.
struct Allowance {
    per_second: f64,
    bytes: f64,
    as_of: Timestamp,
}

impl Allowance {
    fn new(per_second: f64, now: Timestamp) -> Self {
        Self { per_second, bytes: MAX_SAVED_BYTES, as_of: now }
    }

    fn has_credit(&mut self, now: Timestamp) -> bool {
        let passed = now.since(std::mem::replace(&mut self.as_of, now));
        self.bytes = MAX_SAVED_BYTES.min(self.bytes + passed.as_secs_f64() * self.per_second);
        self.bytes >= 0.0
    }
}

pub struct Publication {
    /// The snapshot's JSON for the models topic, which may refer to earlier experts instead of
    /// including them.
    pub message: Vec<u8>,
    /// The same snapshot with its experts.
    pub whole: Vec<u8>,
}

pub struct SnapshotSchedule {
    interval: Duration,
    last: Option<Timestamp>,
    rules: Allowance,
    experts: Allowance,
    /// The experts that were last published.
    published: Option<SnapshotExperts>,
    /// The labels that those experts know. They cannot answer for a model with other labels.
    labels: Vec<Text>,
    /// The full form of the last snapshot, if that was published without its experts.
    owed: Option<Vec<u8>>,
    /// The model version of the last snapshot that this schedule has published.
    pub version: Option<u64>,
}

impl SnapshotSchedule {
    pub fn new(interval: Duration, now: Timestamp) -> Self {
        Self {
            interval,
            last: None,
            rules: Allowance::new(RULE_BYTES_PER_SECOND, now),
            experts: Allowance::new(EXPERT_BYTES_PER_SECOND, now),
            published: None,
            labels: Vec::new(),
            owed: None,
            version: None,
        }
    }

    /// Whether a model that has changed should be published now.
    pub fn is_due(&mut self, now: Timestamp, closing: bool) -> bool {
        let has_waited = self.last.is_none_or(|last| now.since(last) >= self.interval);
        closing || has_waited && self.rules.has_credit(now)
    }

    /// Starts the interval again, now that the last snapshot is made. If making one takes longer
    /// than the interval, the learner would otherwise make another after every few records.
    pub fn note_finished(&mut self, now: Timestamp) {
        self.last = self.last.map(|_| now);
    }

    pub fn publish(
        &mut self,
        mut snapshot: Snapshot,
        now: Timestamp,
        closing: bool,
    ) -> Publication {
        snapshot.fit_in_a_message();
        // A version that is published again keeps its experts, so that it gives the same answers.
        let is_repeat =
            self.version.replace(snapshot.model.version) == Some(snapshot.model.version);
        let has_credit = (self.experts.has_credit(now) || closing) && !is_repeat;
        let fits = snapshot.experts.is_some() && snapshot.labels.keys().eq(&self.labels);
        let earlier = self.published.as_ref().filter(|_| !has_credit && fits);
        let publication = match earlier {
            Some(earlier) => {
                snapshot.experts = Some(earlier.clone());
                let whole = snapshot.to_json();
                snapshot.experts = Some(SnapshotExperts { version: earlier.version, data: None });
                self.owed = (!closing).then(|| whole.clone());
                Publication {
                    message: if closing { whole.clone() } else { snapshot.to_json() },
                    whole,
                }
            }
            None => {
                let whole = snapshot.to_json();
                (self.published, self.owed) = (snapshot.experts.clone(), None);
                self.labels = snapshot.labels.keys().cloned().collect();
                Publication { message: whole.clone(), whole }
            }
        };
        let expert_bytes =
            snapshot.experts.and_then(|experts| experts.data).map_or(0, |data| data.len());
        self.experts.bytes -= expert_bytes as f64;
        self.rules.bytes -= (publication.message.len() - expert_bytes) as f64;
        self.last = Some(now);
        publication
    }

    /// Takes the full form of the last snapshot for republishing, if it was published without its
    /// experts. It is due at shutdown, or after `QUIET` without a new snapshot.
    pub fn take_owed(&mut self, now: Timestamp, closing: bool) -> Option<Vec<u8>> {
        let is_quiet = self.last.is_some_and(|last| now.since(last) >= QUIET);
        self.owed.take_if(|_| closing || is_quiet)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot(version: u64, rule_bytes: usize) -> Snapshot {
        let json = serde_json::json!({
            "format": 1, "learner": "x".repeat(rule_bytes), "fields": [], "rules": [],
            "model": { "generation": 1, "shard": 0, "version": version },
            "experts": { "version": version, "data": "x".repeat(10 * rule_bytes) },
        });
        serde_json::from_value(json).unwrap()
    }

    #[test]
    fn the_time_that_a_snapshot_takes_is_no_part_of_the_interval() {
        let at = |second| Timestamp::from_millis(0) + Duration::from_secs(second);
        let mut schedule = SnapshotSchedule::new(Duration::from_secs(10), at(0));
        schedule.publish(snapshot(1, 10), at(0), false);
        schedule.note_finished(at(15));
        assert!(!schedule.is_due(at(24), false) && schedule.is_due(at(25), false));
    }

    #[test]
    fn a_week_of_learning_takes_under_2_gb_and_every_snapshot_can_be_completed() {
        let start = Timestamp::from_millis(0);
        let mut schedule = SnapshotSchedule::new(Duration::from_secs(10), start);
        let (mut bytes, mut light, mut holder) = (0, 0, snapshot(0, 1));
        // Six hours, at sizes that would come to 27 GB a week.
        let end = start + Duration::from_secs(6 * 3600);
        for second in 0..6 * 3600 {
            let now = start + Duration::from_secs(second);
            if schedule.is_due(now, false) {
                let Publication { message, whole } =
                    schedule.publish(snapshot(second, 40_000), now, false);
                bytes += message.len();
                let mut read = Snapshot::from_json(&message).unwrap();
                if read.missing_experts().is_some() {
                    light += 1;
                    assert!(read.take_experts_from(&holder));
                    assert!(light > 3 || read.to_json() == whole);
                } else {
                    holder = read;
                }
            }
        }
        let burst = 2.0 * MAX_SAVED_BYTES;
        assert!((bytes as f64 - burst) * 28.0 + burst < 2e9 && light > 1000, "{bytes}, {light}");

        assert!(schedule.take_owed(end, false).is_none());
        let last = Snapshot::from_json(&schedule.take_owed(end + QUIET, false).unwrap()).unwrap();
        assert_eq!(last.experts, holder.experts);
    }
}
