//! One privacy partition, from its messages to predictions and a model.

use std::sync::Arc;

use serde_json::json;

use super::privacy::{PrivacyReader, Private};
use super::{LabelOutcome, LearnCounts, LearnReport, Message, Outbox, Plan, Step, Topic, Trainer};
use crate::learn::Model;
use crate::model::{LabelId, ModelId, Snapshot};
use crate::record::json::write_integer;

/// Labels past these have no recall and precision of their own in a report.
const REPORTED_LABELS: usize = 100;

pub struct LearnStage {
    plan: Arc<Plan>,
    shard: i32,
    generation: u32,
    /// A prediction's `model`, up to the version.
    model_member: String,
    reader: PrivacyReader,
    id_slot: Option<usize>,
    trainer: Trainer,
    /// Whether nothing was learnt since the last prediction or the model's start. Otherwise even
    /// a record without a label changes the model.
    only_predicted: bool,
    counts: LearnCounts,
}

impl LearnStage {
    pub fn new(plan: Arc<Plan>, shard: i32, generation: u32, trainer: Trainer) -> Self {
        Self {
            shard,
            generation,
            model_member: format!(
                r#","model":{{"generation":{generation},"shard":{shard},"version":"#
            ),
            reader: PrivacyReader::new(&plan.schema),
            id_slot: plan.labels.as_ref().map(|labels| labels.slot(&plan.schema)),
            only_predicted: trainer.model().version() == 0,
            trainer,
            counts: LearnCounts::default(),
            plan,
        }
    }

    /// Without an outbox this is a replay, which publishes and counts nothing. True if the
    /// trainer may have changed.
    pub fn read(&mut self, message: &Message, mut outbox: Option<&mut Outbox>) -> bool {
        let live = outbox.is_some();
        let Some(private) = self.reader.read(message) else {
            self.counts.foreign += u64::from(live);
            return false;
        };
        let Private { record, time, .. } = private;
        let step = if private.is_label {
            let id = self.id_slot.and_then(|slot| record.ids[slot].as_deref());
            match id.zip(record.label.as_deref()) {
                Some((id, label)) => self.trainer.label(id, label, time),
                None => Step { label: Some(LabelOutcome::Unmatched), ..Step::default() },
            }
        } else {
            self.trainer.record(record, time, |model| {
                let Some(outbox) = &mut outbox else { return };
                let partition = message.key.is_none().then_some(self.shard);
                outbox.push(Topic::Predictions, partition, message.key, message.headers, |out| {
                    write_prediction(&private, model, &self.model_member, out);
                });
            })
        };
        if live {
            self.counts.add(&step);
            match step.learnt {
                _ if private.is_label => {}
                _ if record.label.is_none() => self.counts.unlabelled += 1,
                Some((scored, _)) if scored.predicted == Some(scored.actual) => {
                    self.counts.correct += 1;
                }
                _ => self.counts.wrong += 1,
            }
        }
        let only_predicted = !private.is_label && step.learnt.is_none() && self.id_slot.is_none();
        let is_another = std::mem::replace(&mut self.only_predicted, only_predicted);
        !(only_predicted && is_another)
    }

    pub fn trainer(&self) -> &Trainer {
        &self.trainer
    }

    pub fn snapshot(&self) -> Snapshot {
        let (model, scores) = (self.trainer.model(), self.trainer.recent_scores());
        let (generation, shard) = (self.generation, self.shard as u32);
        let scores = json!({
            "records": scores.count(),
            "accuracy": scores.accuracy(),
            "rules_accuracy": scores.rules_accuracy(),
            "majority_accuracy": scores.majority_accuracy(),
            "kappa": scores.kappa(),
        });
        let id = ModelId { generation, shard, version: model.version() };
        model.snapshot(id, self.plan.perturb.describe(), scores)
    }

    pub fn report(&mut self) -> LearnReport {
        let (model, scores) = (self.trainer.model(), self.trainer.recent_scores());
        let labels = model.labels().iter().take(REPORTED_LABELS).zip(0 as LabelId..);
        let labels =
            labels.map(|(name, id)| (name.clone(), scores.recall(id), scores.precision(id)));
        LearnReport {
            counts: std::mem::take(&mut self.counts),
            version: model.version(),
            size: model.size(),
            accuracy: scores.accuracy(),
            rules_accuracy: scores.rules_accuracy(),
            majority_accuracy: scores.majority_accuracy(),
            kappa: scores.kappa(),
            labels: labels.collect(),
            pending: self.trainer.pending(),
            snapshot: None,
            checkpoint_bytes: 0,
        }
    }
}

fn write_prediction(private: &Private, model: &mut Model, model_member: &str, out: &mut Vec<u8>) {
    out.push(b'{');
    private.write_origin(out);
    out.push(b',');
    model.write_prediction(private.record.label.as_deref(), out);
    out.extend_from_slice(model_member.as_bytes());
    write_integer(out, model.version());
    out.extend_from_slice(b"}}");
}
