//! The figures of `model report`: what a model is, and how it answers the records of a file.
//!
//! A report is handed to people who may not see the records. So it names no value, and gives no
//! figure for a group or a band, that fewer than [`MIN_RECORDS`] records share.

mod card;
mod costs;
mod effects;
mod groups;
mod interval;
mod proxies;
mod rules;
mod sample;
mod stability;
mod summary;
mod tally;

use indexmap::IndexMap;
use scarp::metrics::Ranking;
use scarp::{Answer, SnapshotPredictor};
use scarpd_core::record::{ProtectedField, Record, Schema, Text};
use serde::Serialize;

pub use card::{Card, Pin, Privacy};
pub use costs::{Cheapest, Costs};
pub use effects::{Effect, Setting};
pub use groups::{Breakdown, Cell, FieldGroups, Groups, cell, group_notes};
pub use interval::{Estimate, Estimates};
pub use proxies::{Proxy, STANDS_IN};
pub use rules::{ShownRule, shown_rule_notes};
pub use sample::Sample;
pub use stability::{LARGE_SHIFT, MODERATE_SHIFT, Stability, shift_in_words};
pub use summary::Finding;
pub use tally::{CalibrationBand, Judged};

use interval::Share;
use rules::CommonValues;
use sample::Sampled;

pub const MIN_RECORDS: u64 = 20;

/// A whole report, as `model report --json` prints it.
#[derive(Serialize)]
pub struct ModelReport<'a> {
    pub summary: Vec<Finding>,
    pub model: Card<'a>,
    pub privacy: Privacy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<DataSource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<DataSource>,
    #[serde(flatten)]
    pub assessment: Option<Assessment>,
    pub rules: Vec<ShownRule>,
}

/// The files that a report was made from, and what they told.
pub struct Evidence {
    pub data: DataSource,
    pub baseline: Option<DataSource>,
    pub assessment: Assessment,
}

impl<'a> ModelReport<'a> {
    pub fn new(model: Card<'a>, privacy: Privacy, evidence: Option<Evidence>) -> Self {
        let none = CommonValues::default();
        let common = evidence.as_ref().map_or(&none, |it| &it.assessment.common_values);
        let rules = rules::shown_rules(model.snapshot, common);
        let summary = summary::findings(&model, &privacy, evidence.as_ref());
        let (data, baseline, assessment) = match evidence {
            Some(Evidence { data, baseline, assessment }) => {
                (Some(data), baseline, Some(assessment))
            }
            None => (None, None, None),
        };
        Self { summary, model, privacy, data, baseline, assessment, rules }
    }
}

/// A file that a report was made from.
#[derive(Serialize)]
pub struct DataSource {
    pub file: String,
    /// None for a stream that cannot be read twice.
    pub sha256: Option<String>,
    /// The rows that could not be read, which no figure includes.
    pub rejected: u64,
}

/// How a model answered a file. Every measure is of the records that got an answer.
#[derive(Serialize)]
pub struct Assessment {
    #[serde(flatten)]
    pub counts: RecordCounts,
    /// `flagged` and, with labels, `accuracy`, `auc`, `gini`, `ks` and the figures of a group.
    #[serde(flatten)]
    pub figures: Estimates,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calibration: Vec<CalibrationBand>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub costs: Option<Cheapest>,
    pub effects: Vec<Effect>,
    /// The mean score, with no field changed, of the records that the effects' points rest on.
    #[serde(skip)]
    pub usual_score: Option<f64>,
    #[serde(flatten)]
    pub groups: Groups,
    pub proxies: IndexMap<String, Vec<Proxy>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stability: Option<Stability>,
    #[serde(skip)]
    pub ranking: Ranking,
    #[serde(skip)]
    common_values: CommonValues,
}

#[derive(Default, Serialize)]
pub struct RecordCounts {
    pub records: u64,
    /// The records that got a null decision.
    pub unanswered: u64,
    /// The answered records that have a label which the model knows.
    pub labelled: u64,
    /// The answered records whose label the model never learnt. They count as unlabelled.
    pub unknown_labels: u64,
    /// The answered records that have a value unlike all that the model learnt from.
    pub unfamiliar: u64,
    /// By required field: the records that lack it.
    pub missing_by_field: IndexMap<String, u64>,
    pub unfamiliar_by_field: IndexMap<String, u64>,
    /// By field: the flagged records whose first principal reason it is.
    pub first_reasons: IndexMap<String, u64>,
}

/// Runs a file's records through a model, in bounded memory.
pub struct Assessor<'a> {
    predictor: &'a SnapshotPredictor,
    schema: &'a Schema,
    counts: RecordCounts,
    correct: u64,
    breakdown: Breakdown,
    ranking: Ranking,
    sample: Sample,
}

impl<'a> Assessor<'a> {
    /// A model without a positive label has no results by group.
    pub fn new(
        predictor: &'a SnapshotPredictor,
        schema: &'a Schema,
        protected: &[ProtectedField],
    ) -> Self {
        Self {
            predictor,
            schema,
            counts: RecordCounts::default(),
            correct: 0,
            breakdown: Breakdown::new(predictor.positive().map_or(&[], |_| protected)),
            ranking: Ranking::default(),
            sample: Sample::new(schema),
        }
    }

    /// `groups` has the record's group in each protected field.
    pub fn add(&mut self, record: &Record, groups: &[Option<Text>]) {
        let (answer, positive) =
            (self.predictor.predict(&record.values), self.predictor.positive());
        let actual = record.label.as_deref().filter(|label| self.predictor.knows_label(label));
        let is_answered = answer.label.is_some();
        let judged = answer.score.map(|score| Judged {
            score,
            is_flagged: answer.label == positive,
            is_positive: actual.map(|_| actual == positive),
        });
        self.counts.add(&answer, judged.is_some_and(|it| it.is_flagged));
        if is_answered {
            self.counts.labelled += u64::from(actual.is_some());
            self.counts.unknown_labels += u64::from(actual.is_none() && record.label.is_some());
            self.correct += u64::from(actual == answer.label);
        }
        if let Some(Judged { score, is_positive: Some(is_positive), .. }) = judged {
            self.ranking.add(score, is_positive);
        }
        self.breakdown.add(groups, judged);
        self.sample.offer(|| Sampled {
            values: record.values.clone(),
            score: answer.score.unwrap_or(f64::NAN),
            is_answered,
            groups: groups.to_vec(),
        });
    }

    /// The records so far, as a baseline for the stability of others.
    pub fn into_baseline(self) -> Sample {
        self.sample
    }

    pub fn finish(self, costs: Option<Costs>, baseline: Option<&Sample>) -> Assessment {
        let Self { predictor, schema, counts, correct, breakdown, ranking, sample } = self;
        let ((total, groups), mut figures) = (breakdown.finish(), Estimates::default());
        let flagged = Some(total.flagged_share()).filter(|share| share.whole >= MIN_RECORDS);
        figures.add("flagged", flagged.and_then(Share::estimate));
        if counts.labelled >= MIN_RECORDS {
            figures.add("accuracy", Share { part: correct, whole: counts.labelled }.estimate());
        }
        total.add_labelled_figures(&mut figures);
        if total.has_labels() {
            let gini = |auc: f64| 2.0 * auc - 1.0;
            let gini = figures.get("auc").map(|Estimate { value, interval }| Estimate {
                value: gini(value),
                interval: interval.map(|ends| ends.map(gini)),
            });
            figures.add("gini", gini);
            figures.add_plain("ks", total.ks());
        }
        let (effects, usual_score) = effects::effects(predictor, schema, &sample);
        let proxies = groups.0.iter().enumerate().map(|(place, (name, shown))| {
            (name.clone(), proxies::proxies(schema, &sample, place, shown))
        });
        let mut common_values = CommonValues::default();
        baseline.into_iter().chain([&sample]).for_each(|it| common_values.add(schema, it));
        Assessment {
            common_values,
            counts,
            figures,
            calibration: if total.has_labels() { total.calibration() } else { Vec::new() },
            costs: costs.and_then(|costs| costs.cheapest(&total)),
            effects,
            usual_score,
            proxies: proxies.collect(),
            groups,
            stability: baseline.map(|baseline| Stability::new(schema, baseline, &sample)),
            ranking,
        }
    }
}

impl RecordCounts {
    fn add(&mut self, answer: &Answer, is_flagged: bool) {
        let count = |counts: &mut IndexMap<String, u64>, field: &str| {
            *counts.entry(field.to_owned()).or_default() += 1;
        };
        self.records += 1;
        self.unanswered += u64::from(answer.label.is_none());
        self.unfamiliar += u64::from(!answer.unfamiliar.is_empty());
        answer.missing.iter().for_each(|field| count(&mut self.missing_by_field, field));
        answer.unfamiliar.iter().for_each(|field| count(&mut self.unfamiliar_by_field, field));
        if let Some(reason) = answer.principal_reasons.first().filter(|_| is_flagged) {
            count(&mut self.first_reasons, reason.field);
        }
    }
}

#[cfg(test)]
mod tests;
