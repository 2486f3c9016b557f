//! A snapshot's answer to one record, with its reasons.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::Serialize;

use super::{Scored, SnapshotPredictor, WORK, Work};
use crate::learn::factors::{Explanation, Factor, contrast, ranked, stated};
use crate::learn::vocabulary::Row;
use crate::model::{By, Condition, LabelId, Prediction};
use crate::record::Values;

const MAX_PRINCIPAL_REASONS: usize = 4;
/// A probability under this is not listed, unless its label is predicted or positive.
const MIN_LISTED: f64 = 5e-5;
/// An answer's `probabilities` take about this many bytes at most. The least likely labels are left
/// out first.
const PROBABILITY_BYTES: usize = 8 << 10;
/// The bytes that one entry of `probabilities` takes, not counting its label.
const ENTRY_BYTES: usize = 12;

/// A snapshot's answer. It is empty if the snapshot has no rule, or apart from `missing` if the record
/// lacks a required field.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Answer<'a> {
    #[serde(rename = "predicted")]
    pub label: Option<&'a str>,
    /// The probability of the positive label, if there is one and the model knows it.
    pub score: Option<f64>,
    /// The threshold that was applied to the score.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
    pub confidence: Option<f64>,
    pub probabilities: IndexMap<&'a str, f64, foldhash::fast::FixedState>,
    pub by: Option<By>,
    pub rule: Option<u64>,
    /// The rule's conditions that the record meets, with a long list of values cut to the record's
    /// own value. For the last rule of a list, the conditions that rule out the rules above it. It
    /// is empty if the rule would have answered otherwise.
    pub reason: Vec<Cow<'a, Condition>>,
    /// The fields that moved the score most towards this answer, the largest first.
    pub principal_reasons: Vec<PrincipalReason<'a>>,
    /// Explains `score`, or without a positive label `confidence`.
    #[serde(flatten)]
    pub explanation: Explanation<'a>,
    /// The fields whose value is unlike all that the model has learnt from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unfamiliar: Vec<&'a str>,
    /// The required fields that the record lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<&'a str>,
}

/// A field that counts towards an answer.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PrincipalReason<'a> {
    pub field: &'a str,
    /// The field's `reason_code`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<&'a str>,
    /// In log-odds towards the answer, so it is above 0.
    pub effect: f64,
}

impl SnapshotPredictor {
    /// Answers one record, which must have the layout of the schema, with its reasons.
    pub fn predict(&self, values: &Values) -> Answer<'_> {
        let missing: Vec<_> = self.fields.missing(values).collect();
        if !missing.is_empty() {
            return Answer { missing, ..Answer::default() };
        }
        WORK.with_borrow_mut(|work| self.answer(values, work)).unwrap_or_default()
    }

    /// Each field's effect on the log-odds of the score, or without a positive label of the
    /// confidence. The schema's numbers come first, and then its categories.
    pub fn effects(&self, values: &Values) -> Vec<f32> {
        WORK.with_borrow_mut(|work| match self.evaluate(values, work) {
            Some(scored) => {
                let label = self.positive_id.or(work.prediction.label).unwrap_or_default();
                self.effects_on(label, scored, values, work).to_vec()
            }
            None => vec![0.0; self.fields.names().len()],
        })
    }

    fn answer(&self, values: &Values, work: &mut Work) -> Option<Answer<'_>> {
        let scored = self.evaluate(values, work)?;
        let choice = self.listed_choice(values, work)?;
        let label_of_rule = self.choose_label(&work.by_rule);
        let label = self.choose_label(&work.prediction);
        let explained = self.positive_id.unwrap_or(label);
        let mut factors_for =
            |label| ranked(self.fields.names(), self.effects_on(label, scored, values, work));
        let factors = factors_for(explained);
        let principal_reasons = match self.labels.len() {
            _ if label == explained => self.principal_reasons(&factors, 1.0),
            2 => self.principal_reasons(&factors, -1.0),
            _ => self.principal_reasons(&factors_for(label), 1.0),
        };
        let (prediction, codes) = (&work.prediction, &work.categories);
        let row = Row { numbers: &values.numbers, categories: codes };
        let score = self.positive_id.map(|id| stated(prediction.probability(id)));
        let confidence = stated(prediction.probability(label));
        let value = |field: usize| self.fields.value(field, codes[field], values);
        let unfamiliar = self.fields.unfamiliar(row).filter(|&field| self.uses(field));
        let mut unfamiliar: Vec<_> = unfamiliar.map(|field| self.fields.name(field)).collect();
        unfamiliar.sort_unstable();
        Some(Answer {
            label: Some(self.name(label)),
            score,
            threshold: score.and(self.threshold),
            confidence: Some(confidence),
            probabilities: self.listed_probabilities(prediction, label, explained),
            by: Some(if label == label_of_rule { choice.by } else { By::Expert }),
            rule: Some(choice.rule().id),
            reason: if label == label_of_rule { choice.reason(row, value) } else { Vec::new() },
            principal_reasons,
            explanation: Explanation::new(score.unwrap_or(confidence), factors),
            unfamiliar,
            missing: Vec::new(),
        })
    }

    /// Each field's effect on the log-odds of `label`, in the prediction that `work` holds.
    fn effects_on<'w>(
        &self,
        label: LabelId,
        scored: Scored,
        values: &Values,
        work: &'w mut Work,
    ) -> &'w [f32] {
        let (labels, effects) = (self.labels.len(), &mut work.effects);
        effects.clear();
        effects.resize(self.fields.names().len(), 0.0);
        let weight = self.experts.as_ref().filter(|_| scored.by_experts).map_or(1.0, |experts| {
            contrast(&work.prediction, label, labels, &mut work.contrast);
            experts.explain(&mut work.consultation, &work.contrast, effects)
        });
        if weight != 0.0 {
            let odds = self.scoring_rules().odds_of(label, labels);
            let row = Row { numbers: &values.numbers, categories: &work.categories };
            let alternatives = scored.choice.alternatives(row, odds);
            let prior =
                self.shares.get(label as usize).copied().flatten().unwrap_or(1.0 / labels as f64);
            alternatives.add_effects(odds[scored.choice.place].1, prior, weight, effects);
        }
        effects
    }

    /// `factors` are ranked, and those with this `sign` count towards the answer.
    fn principal_reasons<'a>(
        &'a self,
        factors: &[Factor<'a>],
        sign: f64,
    ) -> Vec<PrincipalReason<'a>> {
        let counting = factors.iter().filter(|factor| sign * factor.effect > 0.0);
        let coded = counting.take(MAX_PRINCIPAL_REASONS).map(|&Factor { field, effect }| {
            PrincipalReason { field, code: self.fields.code(field), effect: sign * effect }
        });
        coded.collect()
    }

    /// The probabilities to list in an answer, with the predicted label first. That label and the
    /// `explained` label are always listed.
    fn listed_probabilities(
        &self,
        prediction: &Prediction,
        label: LabelId,
        explained: LabelId,
    ) -> IndexMap<&str, f64, foldhash::fast::FixedState> {
        let mut others = prediction.probabilities.clone();
        others.retain(|&(id, it)| id != label && (it >= MIN_LISTED || id == explained));
        let bytes = |id: LabelId| self.name(id).len() + ENTRY_BYTES;
        if others.iter().map(|&(id, _)| bytes(id)).sum::<usize>() > PROBABILITY_BYTES {
            others.sort_by(|a, b| b.1.total_cmp(&a.1));
            let mut used = 0;
            others.retain(|&(id, _)| {
                used += bytes(id);
                used <= PROBABILITY_BYTES || id == explained
            });
        }
        let all = [(label, prediction.probability(label))].into_iter().chain(others);
        all.map(|(id, probability)| (self.name(id), stated(probability))).collect()
    }
}
