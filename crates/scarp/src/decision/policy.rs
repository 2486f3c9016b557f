//! What turns a model's probabilities into answers, and a model that is stored together with that.

use serde::{Deserialize, Serialize};

use crate::SnapshotPredictor;
use crate::model::{Snapshot, SnapshotError};
use crate::record::{Field, Schema, Text};

/// The positive label, and the score from which it is the answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// Without a threshold, the answer is the likeliest label.
    pub threshold: Option<f64>,
    /// Without one, the snapshot's own positive label counts.
    pub positive: Option<Text>,
}

impl Policy {
    /// Makes the predictor answer under this policy.
    pub fn apply(
        &self,
        mut predictor: SnapshotPredictor,
    ) -> Result<SnapshotPredictor, SnapshotError> {
        if let Some(label) = &self.positive {
            predictor = predictor.with_positive(label);
            if !predictor.knows_label(label) {
                // Every score would be 0, and with a threshold no record would ever be flagged.
                return Err(SnapshotError::Unusable(format!(
                    "record.positive is {label:?}, and the model has not learnt that label: if \
                     records with it have come, check its spelling against `scarpd model show`"
                )));
            }
        }
        if let Some(label) =
            predictor.directed_label().filter(|&it| predictor.positive() != Some(it))
        {
            return Err(SnapshotError::Unusable(format!(
                "its monotone fields are about the label {label:?}, so that must be the positive label"
            )));
        }
        match self.threshold {
            Some(threshold) if !(0.0..=1.0).contains(&threshold) => Err(SnapshotError::Unusable(
                format!("its threshold is {threshold}, and must be from 0 to 1"),
            )),
            Some(_) if predictor.unknown_positive().is_some() => Err(SnapshotError::Unusable(
                "it has not learnt its positive label, so no threshold can be applied".into(),
            )),
            Some(threshold) => Ok(predictor.with_threshold(threshold)),
            None => Ok(predictor),
        }
    }
}

/// The policy that was approved together with a model. It overrules the settings, even where it has
/// no threshold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PinnedPolicy {
    #[serde(flatten)]
    pub policy: Policy,
    pub approver: Option<String>,
    /// When it was approved, in milliseconds since 1970. A rollback keeps this time.
    pub time: i64,
}

/// A snapshot, with the policy of its pin if it has one. As JSON it is the snapshot with one more
/// member, `pin`, so whatever reads a snapshot can read it.
#[derive(Clone, Serialize)]
pub struct StoredModel {
    #[serde(flatten)]
    pub snapshot: Snapshot,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pin: Option<PinnedPolicy>,
}

impl From<Snapshot> for StoredModel {
    fn from(snapshot: Snapshot) -> Self {
        Self { snapshot, pin: None }
    }
}

impl StoredModel {
    /// Reads a snapshot, or the output of `model show --json`.
    pub fn from_json(json: &[u8]) -> Result<Self, SnapshotError> {
        #[derive(Deserialize)]
        struct Rest {
            pin: Option<PinnedPolicy>,
        }
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let snapshot = Snapshot::from_json(json)?;
        let Rest { pin } = serde_json::from_slice(json)
            .map_err(|error| SnapshotError::Malformed(format!("in its pin, {error}")))?;
        Ok(Self { snapshot, pin })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key is a string")
    }

    /// The policy in force: the pin's, or else `unpinned`.
    pub fn policy(&self, unpinned: Policy) -> Policy {
        self.pin.as_ref().map_or(unpinned, |pin| pin.policy.clone())
    }

    /// The model's fields, each found under its name at the top of a record.
    pub fn schema(&self) -> Result<Schema, SnapshotError> {
        let fields = self.snapshot.fields.iter().map(|it| Field::new(&it.name, it.kind));
        Schema::new(fields.collect()).map_err(SnapshotError::Malformed)
    }
}
