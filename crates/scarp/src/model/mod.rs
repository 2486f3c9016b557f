//! The types that all learners share: predictions, rules, snapshots and scores.

mod label_order;
mod prediction;
mod ranking;
mod rule;
mod scores;
mod snapshot;

pub use label_order::LabelOrder;
pub use prediction::{By, LabelId, LearnOutcome, ModelId, Prediction};
pub use ranking::{Band, Ranked, Ranking, RankingScores, auc, log_loss, stability_index};
pub use rule::{Condition, Rule, in_words};
pub use scores::{Scored, Scores};
pub use snapshot::{RuleToRead, Snapshot, SnapshotError, SnapshotExperts, SnapshotField};
