//! The checked settings that the stages run under.

use super::LabelSettings;
use crate::learn::LearnerSettings;
use crate::perturb::PerturbSettings;
use crate::record::{RecordSettings, Schema};

#[derive(Clone)]
pub struct Plan {
    pub schema: Schema,
    pub record: RecordSettings,
    pub perturb: PerturbSettings,
    pub learner: LearnerSettings,
    pub labels: Option<LabelSettings>,
    /// The names that dead letters give.
    pub raw_topic: String,
    pub labels_topic: String,
}

impl Plan {
    /// The privacy partition that a raw or labels partition feeds.
    pub fn shard_of(&self, partition: i32) -> i32 {
        partition % self.learner.shards as i32
    }
}
