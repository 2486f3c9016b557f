//! The decide role: applies a published model to each raw record. It sees raw values, so access to
//! its output must be restricted.
//!
//! Its only state in Kafka is its offsets. Its models come from the models and pins topics.

mod model;
mod models;
mod pin_reader;
pub mod pins;
mod report;
mod scores;
mod snapshot_reader;
mod stage;
mod task;
mod wait;
mod watch;

use std::sync::Arc;

pub use model::{DecisionModel, ShardModels, refuse_protected};
pub use models::ModelStore;
pub use report::DecideReport;
pub use scarp::decision::NoModel;
pub use scores::{Quality, ShardQuality};
pub use stage::{Decided, Decider};
pub use task::DecideFactory;
pub use watch::{Figures, GroupFigures, Sighting};

use crate::record::RecordSettings;
use crate::runtime::{Role, Topic};

impl Role {
    pub const DECIDE: Self = Self {
        name: "decide",
        summary: "From the raw topic and a published model to decisions, and POST /predict",
        is_optional: true,
        input: Topic::Raw,
        reads_labels: true,
        follows: &[Topic::Models, Topic::Pins],
        outputs: &[Topic::Decisions, Topic::Checkpoints],
        commits_eagerly: true,
        backup_prefix: "decide/",
        workers: |_| 1,
        factory: |plan| Ok(Arc::new(DecideFactory::new(plan))),
    };

    /// The decide role under these settings. With `record.keep_time` off, the timestamps of its
    /// offset backups would disclose the records' times. It then writes them to the decision
    /// offsets topic, and only reads older ones from the checkpoints topic.
    pub fn decide(record: &RecordSettings) -> Self {
        if record.keep_time {
            return Self::DECIDE;
        }
        Self {
            follows: &[Topic::Models, Topic::Pins, Topic::Checkpoints],
            outputs: &[Topic::Decisions, Topic::DecisionOffsets],
            ..Self::DECIDE
        }
    }
}
