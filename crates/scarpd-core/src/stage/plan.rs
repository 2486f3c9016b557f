//! The checked settings that the stages run under.

use scarp::LearnerSettings;
use scarp::decision::Policy;
use serde::Deserialize;

use super::privacy::PrivacyWriter;
use super::{DecideSettings, DecoderVersion, LabelSettings};
use crate::perturb::PerturbSettings;
use crate::record::{RecordSettings, Schema};

/// Where a role that reads the raw topic begins at its very first run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    Earliest,
    Latest,
}

#[derive(Clone)]
pub struct Plan {
    /// `kafka.application_id`.
    pub application: String,
    pub schema: Schema,
    pub record: RecordSettings,
    pub decoder: DecoderVersion,
    pub perturb: PerturbSettings,
    pub learner: LearnerSettings,
    pub labels: Option<LabelSettings>,
    /// The `[decide]` table, or its defaults if the settings have none.
    pub decide: DecideSettings,
    pub start: Start,
    /// The size of a checkpoint's chunks. The simulation lowers it, so that its small models span
    /// several chunks and transactions.
    pub chunk_bytes: usize,
    /// The name of the raw topic on the cluster. Dead letters cite it, or `labels_topic`.
    pub raw_topic: String,
    pub labels_topic: String,
}

impl Plan {
    /// The privacy partition that a raw or labels partition feeds.
    pub fn shard_of(&self, partition: i32) -> i32 {
        partition % self.learner.shards as i32
    }

    /// The policy of a model that has none from a pin.
    pub fn policy(&self) -> Policy {
        let positive = self.record.positive.as_deref().map(Into::into);
        Policy { threshold: self.decide.threshold, positive }
    }

    pub(crate) fn privacy_writer(&self) -> PrivacyWriter {
        let late_id = self.labels.as_ref().map(|labels| labels.id.as_str());
        PrivacyWriter::new(&self.schema, self.record.key_field.as_deref(), late_id)
    }
}
