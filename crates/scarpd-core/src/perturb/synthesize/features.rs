//! Turns a record's bins into the features on which a sensitive field's [trend](super::trend) rests.
//!
//! A numeric column has two: its level, which is about the normal score of its quantile, and the
//! square of that. A public category has one for each common value.

use serde::{Deserialize, Serialize};

use super::linear::dot;
use super::marginal::positions;

/// The most features of public columns. Those that say most of the label come first.
const MAX_PUBLIC: usize = 48;
/// A category's value has a feature if it has at least this share of the records.
const COMMON: f32 = 0.04;
/// The logit of a quantile is about this many times its normal score.
const LOGITS_PER_DEVIATION: f32 = 1.75;
const MAX_LEVEL: f32 = 2.5;
/// The standard deviation of a squared level. That of a level is 1, as it usually matters more.
const SQUARE_SCALE: f32 = 0.4;
/// A value's feature is this or 0. A group's mean often lies further off than a unit of level moves it.
const INDICATOR: f32 = 2.5;

/// One addend of a trend. By the bin of `column`, it has a feature's index and that feature's value.
#[derive(Clone, Serialize, Deserialize)]
struct Term {
    column: usize,
    features: Vec<u8>,
    values: Vec<f32>,
}

/// A feature keeps its index, so that what was learnt about it stays valid.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Features {
    terms: Vec<Term>,
    /// The column of each feature.
    pub columns: Vec<usize>,
}

impl Features {
    pub fn count(&self) -> usize {
        self.columns.len()
    }

    /// The level of each of a sensitive field's bins, once the field has features.
    pub fn levels(&self, field: usize) -> Option<&[f32]> {
        self.terms.iter().find(|term| term.column == field).map(|term| &term.values[..])
    }

    /// Whether a public column has no features, and there is room for them. The columns before
    /// `first_public` are sensitive.
    pub fn has_room_for(&self, column: usize, first_public: usize) -> bool {
        let public = self.columns.iter().filter(|&&it| it >= first_public).count();
        self.levels(column).is_none() && public < MAX_PUBLIC
    }

    /// Gives a numeric column its two features, or new values for them. `shares` are those of its
    /// bins.
    pub fn set_number(&mut self, column: usize, shares: &[f32]) {
        let level = |logit: f32| (logit / LOGITS_PER_DEVIATION).clamp(-MAX_LEVEL, MAX_LEVEL);
        let levels = standardized(positions(shares).into_iter().map(level).collect(), shares, 1.0);
        let mut squares = Vec::from_iter(levels[..shares.len() - 1].iter().map(|it| it * it));
        let skew: f32 = levels.iter().zip(shares).map(|(it, share)| share * it * it * it).sum();
        squares.iter_mut().zip(&levels).for_each(|(square, level)| *square -= skew * level);
        let squares = standardized(squares, shares, SQUARE_SCALE);
        match self.terms.iter().position(|term| term.column == column) {
            Some(at) => (self.terms[at].values, self.terms[at + 1].values) = (levels, squares),
            None => {
                self.add(column, levels);
                self.add(column, squares);
            }
        }
    }

    /// Gives a sensitive category one feature, which puts its values in the order of `scores`.
    pub fn add_ordered(&mut self, column: usize, mut scores: Vec<f32>, shares: &[f32]) {
        scores.pop();
        self.add(column, standardized(scores, shares, 1.0));
    }

    /// Gives a public category one feature for each common value.
    pub fn add_values(&mut self, column: usize, shares: &[f32]) {
        let (mut features, mut values) = (vec![0; shares.len()], vec![0.0; shares.len()]);
        let mut common = Vec::from_iter((0..shares.len()).filter(|&bin| shares[bin] >= COMMON));
        // If the common values are all there is, the others' features imply the first one's.
        let covered: f32 = common.iter().map(|&bin| shares[bin]).sum();
        if common.len() <= 2 && covered > 1.0 - COMMON {
            common.remove(0);
        }
        for &bin in &common {
            (features[bin], values[bin]) = (self.count() as u8, INDICATOR);
            self.columns.push(column);
        }
        if !common.is_empty() {
            self.terms.push(Term { column, features, values });
        }
    }

    fn add(&mut self, column: usize, values: Vec<f32>) {
        self.terms.push(Term { column, features: vec![self.count() as u8; values.len()], values });
        self.columns.push(column);
    }

    /// Carries a column's features over to new bins. `sources` has the old bin for each new bin.
    pub fn rebin(&mut self, column: usize, sources: &[usize]) {
        for term in self.terms.iter_mut().filter(|term| term.column == column) {
            term.features = sources.iter().map(|&old| term.features[old]).collect();
            term.values = sources.iter().map(|&old| term.values[old]).collect();
        }
    }

    /// The index and the value of each feature of a record that may not be 0.
    #[inline]
    pub fn of<'a>(&'a self, bins: &'a [u8]) -> impl Iterator<Item = (usize, f32)> + 'a {
        self.terms.iter().map(|term| {
            let bin = bins[term.column] as usize;
            (term.features[bin] as usize, term.values[bin])
        })
    }

    /// The sum of a record's features, each times its weight. Features without one count for nothing.
    #[inline]
    pub fn weigh(&self, bins: &[u8], weights: &[f32]) -> f32 {
        self.of(bins).map(|(at, value)| weights.get(at).map_or(0.0, |it| it * value)).sum()
    }
}

/// Shifts the values to a mean of 0, scales them to this deviation, and appends a 0 for the bin of
/// the missing value. Values that hardly differ stay small.
fn standardized(mut values: Vec<f32>, shares: &[f32], deviation: f32) -> Vec<f32> {
    let present = shares[..values.len()].iter().sum::<f32>().max(1e-6);
    let mean = dot(&values, shares) / present;
    values.iter_mut().for_each(|value| *value -= mean);
    let variance = values.iter().zip(shares).map(|(it, share)| share * it * it).sum::<f32>();
    let factor = deviation / (variance / present).max(0.05).sqrt();
    values.iter().map(|value| (value * factor).clamp(-6.0, 6.0)).chain([0.0]).collect()
}
