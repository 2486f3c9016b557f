#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod classifier;
pub mod decision;
pub mod json;
mod learn;
mod model;
mod record;

pub use classifier::{Classifier, Error, Predicted};
pub use learn::{
    Answer, Explanation, Factor, LearnerKind, LearnerSettings, Model, PrincipalReason,
    SnapshotPredictor,
};
pub use model::{By, Snapshot};
pub use record::{Direction, Field, FieldType, Record, Schema, Text, Values};

/// Accuracy, AUC and the other scores of a classifier.
pub mod metrics {
    pub use crate::model::{
        Band, LabelOrder, Ranked, Ranking, RankingScores, Scored, Scores, auc, log_loss,
        stability_index,
    };
}

/// What a [`Model`] takes and returns while it learns.
pub mod online {
    pub use crate::learn::{FieldReport, Size, Workspace, stated};
    pub use crate::model::{LabelId, LearnOutcome, Prediction};
}

/// Where a [`Field`] is found in a nested record, how it is derived, and the limits on input.
pub mod schema {
    pub use crate::record::field::{Aggregate, Derived, OTHER, WILDCARD, pointer, pointer_keys};
    pub use crate::record::limits;
    pub use crate::record::time::{SpanUnit, TimePart, TimeUnit};
}

/// The parts of a [`Snapshot`].
pub mod snapshot {
    pub use crate::model::{
        Condition, ModelId, Rule, RuleToRead, SnapshotError, SnapshotExperts, SnapshotField,
        in_words,
    };
}

/// The binary format of [`Model::save`] and [`Model::restore`].
pub mod stored {
    pub use crate::learn::{RestoreError, Section, SectionReader, SectionWriter, decode};
}
