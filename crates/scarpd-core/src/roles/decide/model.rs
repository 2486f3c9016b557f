//! A snapshot that is ready to decide with.

use std::sync::Arc;

use scarp::decision::{NoModel, Policy, StoredModel};
use scarp::online::{LabelId, stated};
use scarp::snapshot::{ModelId, SnapshotError};
use scarp::{Answer, Snapshot, SnapshotPredictor};
use serde::Deserialize;

use crate::record::{RecordSettings, Schema, Text, Values};
use crate::stage::{Plan, SourceOffsets, Timestamp};

pub struct DecisionModel {
    pub id: ModelId,
    pub pinned: bool,
    /// When the snapshot was published or, for a file, when it was pinned or loaded.
    pub published: Option<Timestamp>,
    pub predictor: SnapshotPredictor,
    /// The policy that the predictor applies, with the snapshot's positive label as the default.
    pub policy: Policy,
    /// The model may have learnt the records below these offsets.
    pub(super) read_until: SourceOffsets,
    /// The label that is not the positive one, if the model knows just those two.
    negative: Option<Text>,
}

/// The models of one shard at one moment.
#[derive(Clone)]
pub struct ShardModels {
    /// The model that decides.
    pub used: Result<Arc<DecisionModel>, NoModel>,
    /// The newest snapshot, which is scored beside the model in use.
    pub newest: Option<Arc<DecisionModel>>,
}

/// One model's answer for one record, without its reasons.
#[derive(Clone, PartialEq)]
pub struct Guess {
    pub predicted: Text,
    /// The positive label, and its probability.
    pub score: Option<(Text, f64)>,
}

impl DecisionModel {
    /// Prepares a snapshot to predict with the plan's fields, `record.positive` and
    /// `decide.threshold`.
    pub fn new(
        snapshot: &Snapshot,
        plan: &Plan,
        pinned: bool,
        published: Option<Timestamp>,
    ) -> Result<Self, SnapshotError> {
        refuse_protected(snapshot, &plan.record)?;
        Ok(Self { pinned, published, ..Self::under(plan.policy(), snapshot, &plan.schema)? })
    }

    /// Prepares a pinned model, or that of a file. It follows the plan's policy only if it has none.
    pub fn pinned(
        stored: &StoredModel,
        plan: &Plan,
        published: Option<Timestamp>,
    ) -> Result<Self, SnapshotError> {
        refuse_protected(&stored.snapshot, &plan.record)?;
        let model = Self::under(stored.policy(plan.policy()), &stored.snapshot, &plan.schema)?;
        Ok(Self { pinned: true, published, ..model })
    }

    fn under(policy: Policy, snapshot: &Snapshot, schema: &Schema) -> Result<Self, SnapshotError> {
        let predictor = policy.apply(SnapshotPredictor::new(snapshot, schema)?)?;
        let positive = predictor.positive().map(Text::from);
        let others =
            Vec::from_iter(predictor.labels().filter(|it| Some(*it) != predictor.positive()));
        let has_two = predictor.labels().count() == 2 && others.len() == 1;
        Ok(Self {
            id: snapshot.model,
            pinned: false,
            published: None,
            read_until: read_until(snapshot),
            negative: has_two.then(|| others[0].into()),
            policy: Policy { positive, ..policy },
            predictor,
        })
    }

    /// The essence of an answer that this model has given.
    pub(super) fn guess_of(&self, answer: &Answer) -> Option<Guess> {
        let score = self.policy.positive.clone().zip(answer.score);
        Some(Guess { predicted: answer.label?.into(), score })
    }

    /// What this model would answer under `policy`. No explanation is worked out, which is most of
    /// the cost of a decision.
    pub(super) fn guess(&self, values: &Values, policy: &Policy) -> Option<Guess> {
        let (own_label, own_score) = self.predictor.label_and_score(values)?;
        let has_same_label = policy.positive == self.policy.positive;
        let predicted = match (&self.negative, &policy.positive, own_score) {
            _ if *policy == self.policy => own_label,
            (Some(negative), Some(positive), Some(score)) if has_same_label => {
                if score >= policy.threshold.unwrap_or(0.5) { positive } else { negative }
            }
            _ => return self.guess_from_all_labels(values, policy),
        };
        Some(Guess { predicted: predicted.into(), score: policy.positive.clone().zip(own_score) })
    }

    /// [`guess`](Self::guess) where the model's own score does not settle the answer: for another
    /// positive label, or for another threshold among more than two labels.
    fn guess_from_all_labels(&self, values: &Values, policy: &Policy) -> Option<Guess> {
        let prediction = self.predictor.prediction(values);
        let labels = || self.predictor.labels();
        let positive = labels().position(|label| Some(label) == policy.positive.as_deref());
        let positive = positive.map(|id| id as LabelId);
        let score = positive.map(|id| stated(prediction.probability(id)));
        let label = match score.zip(policy.threshold) {
            Some((score, threshold)) if score >= threshold => positive,
            Some(_) if prediction.label == positive => {
                let others =
                    prediction.probabilities.iter().filter(|(id, _)| Some(*id) != positive);
                others.rev().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(id, _)| *id).or(positive)
            }
            _ => prediction.label,
        };
        let predicted = labels().nth(prediction.label.and(label)? as usize)?.into();
        Some(Guess { predicted, score: policy.positive.clone().zip(score) })
    }
}

impl ShardModels {
    /// The newest model's answer under the policy of the model in use, so that the two can be
    /// compared. `answer` is that of the model in use.
    pub(super) fn guess_of_newest(&self, values: &Values, answer: &Answer) -> Option<Guess> {
        let newest = self.newest.as_ref()?;
        match &self.used {
            Ok(used) if used.id == newest.id => used.guess_of(answer),
            Ok(used) => newest.guess(values, &used.policy),
            Err(_) => newest.guess(values, &newest.policy),
        }
    }
}

/// The input offsets that the learner had reached at this snapshot. Empty if the snapshot has none,
/// as when it was trained on a file.
pub(super) fn read_until(snapshot: &Snapshot) -> SourceOffsets {
    SourceOffsets::deserialize(&snapshot.read_until).unwrap_or_default()
}

/// Refuses a model that has learnt from a field which these settings protect.
pub fn refuse_protected(snapshot: &Snapshot, record: &RecordSettings) -> Result<(), SnapshotError> {
    let mut names = record.protected.iter().map(|protected| &protected.field.name);
    match names.find(|name| snapshot.fields.iter().any(|learnt| learnt.name == **name)) {
        Some(name) => Err(SnapshotError::Unusable(format!(
            "it has learnt from {name:?}, which is protected: use a model that was learnt without it"
        ))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_guess_under_another_policy_is_the_answer_that_the_policy_itself_gives() {
        let two = json!([{ "a": 0.8, "b": 0.2 }, { "b": 0.6, "a": 0.4 }]);
        let three = json!([{ "a": 0.5, "b": 0.2, "c": 0.3 }, { "b": 0.6, "a": 0.3, "c": 0.1 }]);
        for rates in [two, three] {
            let rule = |id: usize, label: &str, when| {
                json!({
                    "id": id, "label": label, "confidence": rates[id][label], "support": 9,
                    "probabilities": rates[id], "when": when,
                })
            };
            let stored = json!({
                "format": 2, "learner": "scarp", "ordered": true, "labels": rates[0],
                "model": { "generation": 1, "shard": 0, "version": 18 },
                "fields": [{ "name": "x", "type": "number", "required": true }],
                "rules": [rule(0, "a", json!([{ "field": "x", "above": 1 }])), rule(1, "b", json!([]))],
            });
            let stored = StoredModel::from_json(stored.to_string().as_bytes()).unwrap();
            let policies = ["a", "b"].into_iter().flat_map(|label| {
                [None, Some(0.25), Some(0.7)]
                    .map(|threshold| Policy { threshold, positive: Some(label.into()) })
            });
            let schema = stored.schema().unwrap();
            let models =
                policies.map(|it| DecisionModel::under(it, &stored.snapshot, &schema).unwrap());
            let models = Vec::from_iter(models);
            let pairs = models.iter().flat_map(|own| models.iter().map(move |other| (own, other)));
            for (x, (own, other)) in pairs.flat_map(|pair| [0.0, 2.0, f64::NAN].map(|x| (x, pair)))
            {
                let values = &Values { numbers: vec![x], categories: Vec::new() };
                let expected = other.guess_of(&other.predictor.predict(values));
                assert_eq!(expected.is_none(), x.is_nan());
                assert!(own.guess(values, &other.policy) == expected, "{x} {:?}", other.policy);
            }
        }
    }
}
