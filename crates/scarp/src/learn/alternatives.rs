//! Divides a rule's log-odds among its fields, by comparing it with the rules that could have
//! answered the record if its values had been different.

use std::borrow::Cow;
use std::iter::zip;

use super::factors::log_odds;
use super::region::Region;
use super::rule_masks::{full_mask, ones};
use super::vocabulary::Row;

/// Only this many of a rule's fields get an effect.
const MAX_FIELDS: usize = 64;

/// A rule's box, its share of the records, and its probability of the label that is explained.
type Candidate<'a> = (&'a Region, f64, f64);

/// The fields that led to the winning rule, and every rule as an alternative to it.
#[derive(Default)]
pub struct Alternatives<'a> {
    fields: Vec<usize>,
    /// For each of `fields`, a mask of the rules that the record does not fail in that field.
    passing: Vec<u64>,
    /// Each rule's share of the records, and its probability.
    rules: Cow<'a, [(f64, f64)]>,
    /// In a list: the winning rule's index, and how many of `fields` it tests. A record that passes
    /// all of those tests never reaches the rules below.
    preempting: Option<(usize, usize)>,
}

fn failed_fields(region: &Region, row: Row) -> impl Iterator<Item = usize> {
    region.tests(row).filter(|(_, passes)| !passes).map(|(field, _)| field)
}

fn tested_fields(region: &Region, row: Row) -> Vec<usize> {
    region.tests(row).map(|(field, _)| field).collect()
}

impl<'a> Alternatives<'a> {
    /// The winning rule, with no other to compare it with.
    pub fn none(fields: Vec<usize>) -> Self {
        Self { fields, ..Self::default() }
    }

    /// `passing` gives the mask of the rules that the record does not fail in a field.
    pub fn from_masks(
        winner: &Region,
        rules: &'a [(f64, f64)],
        row: Row,
        passing: impl Fn(usize) -> &'a [u64],
    ) -> Self {
        let fields = tested_fields(winner, row);
        let mut masks = Vec::with_capacity(fields.len());
        fields.iter().for_each(|&field| masks.extend_from_slice(passing(field)));
        Self { fields, passing: masks, rules: rules.into(), preempting: None }
    }

    pub fn among<'r>(
        winner: &Region,
        rules: impl Iterator<Item = Candidate<'r>>,
        row: Row,
    ) -> Self {
        Self::in_fields(tested_fields(winner, row), &Vec::from_iter(rules), row)
    }

    /// As `among`, for an ordered list. There the fields that kept the record from the rules above
    /// `winner` also explain the answer.
    pub fn in_list<'r>(
        winner: usize,
        rules: impl Iterator<Item = Candidate<'r>>,
        row: Row,
    ) -> Self {
        let rules: Vec<_> = rules.collect();
        let mut fields = tested_fields(rules[winner].0, row);
        let preempting = (!fields.is_empty()).then_some((winner, fields.len().min(MAX_FIELDS)));
        for (region, ..) in &rules[..winner] {
            let counted = &fields[..fields.len().min(MAX_FIELDS)];
            if !failed_fields(region, row).any(|field| counted.contains(&field)) {
                fields.extend(failed_fields(region, row));
            }
        }
        Self { preempting, ..Self::in_fields(fields, &rules, row) }
    }

    fn in_fields(mut fields: Vec<usize>, rules: &[Candidate], row: Row) -> Self {
        fields.truncate(MAX_FIELDS);
        let (words, mut passing) =
            (rules.len().div_ceil(64), full_mask(rules.len()).repeat(fields.len()));
        for (rule, (region, ..)) in rules.iter().enumerate() {
            let failed = failed_fields(region, row);
            for nth in failed.filter_map(|field| fields.iter().position(|&it| it == field)) {
                passing[nth * words + rule / 64] &= !(1 << (rule % 64));
            }
        }
        let rules = rules.iter().map(|&(_, share, probability)| (share, probability)).collect();
        Self { fields, passing, rules, preempting: None }
    }

    /// The log-odds of the mean probability of the rules in `left`. `unknown` is how many of the
    /// winning rule's fields are not revealed yet.
    fn mean(&self, left: &[u64], unknown: usize) -> Option<f64> {
        let (winner, tested) = self.preempting.unwrap_or((usize::MAX, 1));
        let (open, mut sum, mut total) = (unknown as f64 / tested as f64, 0.0, 0.0);
        ones(left.iter().copied()).for_each(|rule| {
            let (share, probability) = self.rules[rule];
            let weight = if rule > winner { share * open } else { share };
            (sum, total) = (sum + weight * probability, total + weight);
        });
        (total > 0.0).then(|| log_odds(sum / total))
    }

    /// Divides the log-odds of the winning rule's `probability` among the fields, each times `weight`.
    ///
    /// The record's values are revealed one field at a time. Each value rules out some alternatives,
    /// and its field is credited with how that moves the mean probability of the rest. The result is
    /// averaged over the forward and the reverse order of the fields. Without alternatives, the fields
    /// share the step from `prior` evenly.
    pub fn add_effects(&self, probability: f64, prior: f64, weight: f32, effects: &mut [f32]) {
        let (count, own) = (self.fields.len().min(MAX_FIELDS), log_odds(probability));
        let (all, tested) = (full_mask(self.rules.len()), self.preempting.map_or(0, |it| it.1));
        let (start, mut left) =
            (self.mean(&all, tested).unwrap_or_else(|| log_odds(prior)), all.clone());
        for is_reversed in [false, true] {
            let (mut unknown, mut before) = (tested, start);
            left.copy_from_slice(&all);
            for step in 0..count {
                let nth = if is_reversed { count - 1 - step } else { step };
                unknown -= usize::from(nth < tested);
                zip(&mut left, &self.passing[nth * all.len()..])
                    .for_each(|(left, own)| *left &= own);
                let given = (step + 1 < count).then(|| self.mean(&left, unknown)).flatten();
                let after =
                    given.unwrap_or_else(|| before + (own - before) / (count - step) as f64);
                effects[self.fields[nth]] += weight * (after - before) as f32 / 2.0;
                before = after;
            }
        }
    }
}
