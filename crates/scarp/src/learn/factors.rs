//! The reasons for a score: what each field adds to its log-odds.

use serde::Serialize;

use super::region::Region;
use super::vocabulary::Row;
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
    /// Builds the explanation of `score`. `effects` has one log-odds effect for each of `fields`.
    pub fn new(score: f64, fields: impl Iterator<Item = &'a str>, effects: &[f32]) -> Self {
        let factors = largest(fields.zip(effects.iter().copied()), MAX_FACTORS);
        let listed: f64 = factors.iter().map(|factor| factor.effect).sum();
        Self { base: Some(rounded(log_odds(stated(score)) - listed, 1e3)), factors }
    }
}

/// The `count` fields with the largest absolute effects, less those whose effect is negligible.
pub fn largest<'a>(effects: impl Iterator<Item = (&'a str, f32)>, count: usize) -> Vec<Factor<'a>> {
    let mut factors = Vec::with_capacity(effects.size_hint().1.unwrap_or(0));
    let listed = effects.filter(|(_, effect)| effect.abs() >= MIN_EFFECT);
    factors.extend(
        listed.map(|(field, effect)| Factor { field, effect: rounded(effect.into(), 1e3) }),
    );
    // Ties go by name, as a file and the settings may list the fields in different orders.
    factors.sort_unstable_by(|a, b| {
        b.effect.abs().total_cmp(&a.effect.abs()).then_with(|| a.field.cmp(b.field))
    });
    factors.truncate(count);
    factors
}

fn rounded(value: f64, per_unit: f64) -> f64 {
    (value * per_unit).round() / per_unit + 0.0
}

/// A probability as it is published: rounded to six places, and never exactly 0 or 1.
pub fn stated(probability: f64) -> f64 {
    rounded(probability, 1e6).clamp(MIN_SCORE, 1.0 - MIN_SCORE)
}

fn log_odds(probability: f64) -> f64 {
    let probability = probability.clamp(MIN_SCORE, 1.0 - MIN_SCORE);
    libm::log(probability / (1.0 - probability))
}

/// One weight for each label, such that the weighted sum of the labels' scores is the log-odds of
/// `label` against the others.
pub fn contrast(prediction: &Prediction, label: LabelId, labels: usize) -> Vec<f32> {
    let mut contrast = vec![0.0; labels];
    let others = prediction.probabilities.iter().filter(|(other, _)| *other != label);
    let total: f64 = others.clone().map(|(_, probability)| probability).sum();
    others.for_each(|&(other, probability)| {
        contrast[other as usize] = -(probability / total.max(1e-30)) as f32
    });
    contrast[label as usize] = 1.0;
    contrast
}

/// A rule that could have answered the record if its values had been different.
#[derive(Clone, Copy)]
pub struct Alternative {
    weight: f64,
    probability: f64,
    /// A bit mask over the fields of the explanation: those in which the record fails this rule.
    failed: u64,
    /// For a rule below the winning rule in a list: a bit for each field that the winning rule
    /// tests. A record that passes all of those tests never reaches this rule.
    preempted_by: u64,
}

/// A rule's box, its share of the records, and its probability of the label that is explained.
type Candidate<'a> = (&'a Region, f64, f64);

fn failed_fields(region: &Region, row: Row) -> impl Iterator<Item = usize> {
    region.tests(row).filter(|(_, passes)| !passes).map(|(field, _)| field)
}

/// A bit mask in which bit `i` is set if `fields[i]` is in `chosen`. Only 64 fields fit.
fn bits(fields: &[usize], chosen: impl Iterator<Item = usize>) -> u64 {
    let places = chosen.filter_map(|field| fields.iter().take(64).position(|&it| it == field));
    places.fold(0, |all, place| all | 1 << place)
}

impl Alternative {
    fn new(rule: Candidate, fields: &[usize], row: Row) -> Self {
        Self { failed: bits(fields, failed_fields(rule.0, row)), ..Self::passing(rule) }
    }

    /// A rule that the record fails in no field, until [`fail`](Self::fail) says otherwise.
    pub fn passing((_, weight, probability): Candidate) -> Self {
        Self { weight, probability, failed: 0, preempted_by: 0 }
    }

    /// Notes that the record fails this rule in the `nth` field of the explanation.
    pub fn fail(&mut self, nth: usize) {
        self.failed |= 1 << nth;
    }

    /// Returns the fields that the winning rule tests, and each of `rules` as an alternative to it.
    pub fn among<'a>(
        winner: &Region,
        rules: impl Iterator<Item = Candidate<'a>>,
        row: Row,
    ) -> (Vec<usize>, Vec<Self>) {
        let fields: Vec<usize> = winner.tests(row).map(|(field, _)| field).collect();
        let alternatives = rules.map(|rule| Self::new(rule, &fields, row)).collect();
        (fields, alternatives)
    }

    /// As `among`, for an ordered list. There the fields that kept the record from the rules above
    /// `winner` also explain the answer.
    pub fn in_list<'a>(
        winner: usize,
        rules: impl Iterator<Item = Candidate<'a>>,
        row: Row,
    ) -> (Vec<usize>, Vec<Self>) {
        let rules: Vec<_> = rules.collect();
        let mut fields: Vec<usize> = rules[winner].0.tests(row).map(|(field, _)| field).collect();
        let own = bits(&fields, fields.iter().copied());
        for (region, ..) in &rules[..winner] {
            if bits(&fields, failed_fields(region, row)) == 0 {
                fields.extend(failed_fields(region, row));
            }
        }
        let alternatives = rules.into_iter().enumerate().map(|(place, rule)| Self {
            preempted_by: if place > winner { own } else { 0 },
            ..Self::new(rule, &fields, row)
        });
        let alternatives = alternatives.collect();
        (fields, alternatives)
    }

    /// The alternative's weight once the fields whose bits are set in `known` are revealed. The
    /// record must not fail it in any of them.
    fn weight_given(&self, known: u64) -> f64 {
        let open = match self.preempted_by {
            0 => 1.0,
            tests => f64::from((tests & !known).count_ones()) / f64::from(tests.count_ones()),
        };
        self.weight * open
    }
}

/// Drops the alternatives that fail in a `known` field. It is `retain` without a branch, which the
/// processor could not predict.
fn rule_out(alternatives: &mut Vec<Alternative>, known: u64) {
    let mut kept = 0;
    for at in 0..alternatives.len() {
        let alternative = alternatives[at];
        alternatives[kept] = alternative;
        kept += usize::from(alternative.failed & known == 0);
    }
    alternatives.truncate(kept);
}

/// Divides a rule's log-odds among its fields, each times `weight`.
///
/// The record's values are revealed one field at a time. Each value rules out some alternatives,
/// and its field is credited with how that moves the mean probability of the rest. The result is
/// averaged over the forward and the reverse order of the fields. Without alternatives, the fields
/// share the step from `prior` evenly.
pub fn add_rule_effects(
    probability: f64,
    prior: f64,
    (fields, alternatives): (Vec<usize>, Vec<Alternative>),
    weight: f32,
    effects: &mut [f32],
) {
    let (count, own) = (fields.len().min(64), log_odds(probability));
    let mean_given = |alternatives: &[Alternative], known: u64| {
        let (sum, total) = alternatives.iter().fold((0.0, 0.0), |(sum, total), it| {
            let weight = it.weight_given(known);
            (sum + weight * it.probability, total + weight)
        });
        (total > 0.0).then(|| log_odds(sum / total))
    };
    let start = mean_given(&alternatives, 0).unwrap_or_else(|| log_odds(prior));
    for (is_reversed, mut left) in [(false, alternatives.clone()), (true, alternatives)] {
        let (mut known, mut before) = (0, start);
        for step in 0..count {
            let place = if is_reversed { count - 1 - step } else { step };
            known |= 1 << place;
            let evenly = before + (own - before) / (count - step) as f64;
            let given = (step + 1 < count).then(|| {
                rule_out(&mut left, known);
                mean_given(&left, known)
            });
            let after = given.flatten().unwrap_or(evenly);
            effects[fields[place]] += weight * (after - before) as f32 / 2.0;
            before = after;
        }
    }
}
