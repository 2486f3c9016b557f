//! The reasons for a score: what each field adds to its log-odds.

use std::cmp::Reverse;

use serde::Serialize;

use crate::model::{LabelId, Prediction};

const MAX_FACTORS: usize = 10;
const MIN_EFFECT: f32 = 0.001;
/// Scores are stated to six places, so none is nearer to 0 or 1 than this.
const MIN_SCORE: f64 = 1e-6;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Factor<'a> {
    pub field: &'a str,
    pub effect: f64,
}

/// `base` and the effects add up to the score's log-odds.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Explanation<'a> {
    /// The log-odds of a typical record, and the effects that are too small to list.
    pub base: Option<f64>,
    /// The factors, with the largest absolute effect first.
    pub factors: Vec<Factor<'a>>,
}

impl<'a> Explanation<'a> {
    /// Builds the explanation of `score` from all factors, the largest first.
    pub(crate) fn new(score: f64, mut factors: Vec<Factor<'a>>) -> Self {
        factors.truncate(MAX_FACTORS);
        let listed: f64 = factors.iter().map(|factor| factor.effect).sum();
        Self { base: Some(rounded(log_odds(stated(score)) - listed, 1e3)), factors }
    }
}

/// The fields whose effect is not negligible, with the largest absolute effect first.
pub fn ranked<'a>(fields: impl Iterator<Item = &'a str>, effects: &[f32]) -> Vec<Factor<'a>> {
    let mut factors = Vec::with_capacity(effects.len());
    let listed = fields.zip(effects).filter(|(_, effect)| effect.abs() >= MIN_EFFECT);
    factors.extend(listed.map(|(field, &it)| Factor { field, effect: rounded(it.into(), 1e3) }));
    // Ties go by name, as a file and the settings may list the fields in different orders.
    factors.sort_unstable_by_key(|factor| (Reverse(factor.effect.abs().to_bits()), factor.field));
    factors
}

/// Rounds as `f64::round` does, without its slow library call on x86-64.
fn rounded(value: f64, per_unit: f64) -> f64 {
    let units = value * per_unit;
    if !units.is_finite() {
        return value;
    }
    (units + 0.5_f64.next_down().copysign(units)) as i64 as f64 / per_unit
}

/// A probability as it is published: rounded to six places, and never exactly 0 or 1.
pub fn stated(probability: f64) -> f64 {
    rounded(probability, 1e6).clamp(MIN_SCORE, 1.0 - MIN_SCORE)
}

pub fn log_odds(probability: f64) -> f64 {
    let probability = probability.clamp(MIN_SCORE, 1.0 - MIN_SCORE);
    libm::log(probability / (1.0 - probability))
}

/// Writes one weight for each label, such that the weighted sum of the labels' scores is the
/// log-odds of `label` against the others.
pub fn contrast(prediction: &Prediction, label: LabelId, labels: usize, contrast: &mut Vec<f32>) {
    contrast.clear();
    contrast.resize(labels, 0.0);
    let others = prediction.probabilities.iter().filter(|(other, _)| *other != label);
    let total: f64 = others.clone().map(|(_, probability)| probability).sum();
    others.for_each(|&(other, probability)| {
        contrast[other as usize] = -(probability / total.max(1e-30)) as f32
    });
    contrast[label as usize] = 1.0;
}
