//! The distribution of one sensitive field, given the label and the other columns.
//!
//! It is log-linear: a bin's probability is in proportion to the product of one weight from each
//! table, and one from the trend. It is fitted to noisy measurements alone. For a sum, a
//! record's true bins are looked up in it, which changes nothing in it.

use std::collections::BTreeMap;

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::bins::MAX_BINS;
use super::cells::Context;
use super::features::Features;
use super::histogram::Histogram;
use super::linear::sum;
use super::trend::Trend;

/// A field has at most `MAX_CONTEXTS` weight tables that depend on other columns. At most
/// `MAX_DEEP_TABLES` of them depend on two columns.
const MAX_CONTEXTS: usize = 10;
const MAX_DEEP_TABLES: usize = 2;
/// Weights stay within this factor of 1, so that their product cannot overflow.
const MAX_WEIGHT: f32 = 500.0;
/// Added to shares in a ratio, to avoid dividing by zero.
const MIN_SHARE: f32 = 1e-6;
/// After a drift, the evidence for a field's trend keeps this weight.
const KEPT_EVIDENCE: f32 = 0.1;

pub type Probabilities = [f32; MAX_BINS];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FieldModel {
    /// The field's model under each label.
    pub labels: Vec<LabelModel>,
    /// The trend of all labels together, and the prior variance that was estimated for each slope.
    pub pooled: Trend,
    pub variances: Vec<f32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LabelModel {
    /// Each bin's share of this label's recent records, as the model has it.
    pub shares: Vec<f32>,
    /// The first table is the marginal one: it has no context, and one row.
    pub tables: Vec<Table>,
    /// The noisy histograms of the field from this label's recent windows, the newest last.
    pub histograms: Vec<Histogram>,
    pub trend: Trend,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Table {
    pub context: Context,
    /// The number of bins of the context's first column.
    pub stride: usize,
    /// Indexed by the context's bin, and then by the field's bin.
    pub weights: Vec<Vec<f32>>,
    /// How often this table has been measured on this label's own records.
    pub measurements: u32,
}

impl FieldModel {
    /// The models of the labels that have been measured, or all models if no label has. An
    /// unmeasured label's model is only a copy, and many rare labels would outweigh the measured
    /// ones in a mean.
    pub fn measured(&self) -> impl Iterator<Item = &LabelModel> + Clone {
        let takes_all = !self.labels.iter().any(LabelModel::is_measured);
        self.labels.iter().filter(move |model| takes_all || model.is_measured())
    }

    /// A model with these shares, the pooled trend, and only the dependences on which all measured labels agree. Of
    /// the labels' values for a weight, it takes the one closest to 1, or 1 if they lie on both
    /// sides of 1.
    pub fn common(&self, shares: Vec<f32>) -> LabelModel {
        let mut common = LabelModel::new(shares);
        for table in self.measured().take(1).flat_map(|first| &first.tables[1..]) {
            let mut table = Table { measurements: 0, ..table.clone() };
            for other in self.measured().skip(1) {
                let same = other.tables.iter().find(|it| it.context == table.context);
                let mut theirs = same.into_iter().flat_map(|it| it.weights.iter().flatten());
                for weight in table.weights.iter_mut().flatten() {
                    let bound = theirs.next().copied().unwrap_or(1.0);
                    *weight = weight.max(bound.min(1.0)).min(bound.max(1.0));
                }
            }
            common.tables.push(table);
        }
        let weight = KEPT_EVIDENCE / self.labels.len() as f32;
        let evidence = self.pooled.evidence.weighted(self.pooled.slopes.len(), weight);
        common.trend = Trend { evidence, ..self.pooled.inherited() };
        common
    }

    /// Gives every label a table for a context of these sizes. At the limit, it replaces the one
    /// that matters least to any label. The labels keep the same contexts, since a dependence that
    /// only one of them had lost would tell them apart.
    pub fn make_table(&mut self, context: Context, [stride, layers]: [usize; 2]) {
        let is_deep = |context| matches!(context, Context::Two(..));
        if self.labels.iter().all(|model| model.table_of(context).is_some()) {
            return;
        }
        let mut strengths = BTreeMap::<Context, f32>::new();
        for model in &self.labels {
            for table in model.tables[1..].iter().filter(|table| table.context != context) {
                let strength = strengths.entry(table.context).or_default();
                *strength = strength.max(table.strength(&model.shares));
            }
        }
        let deep = strengths.keys().filter(|&&it| is_deep(it)).count();
        let needs_deep_place = is_deep(context) && deep >= MAX_DEEP_TABLES;
        let is_full = needs_deep_place || strengths.len() >= MAX_CONTEXTS;
        strengths.retain(|&it, _| is_full && (!needs_deep_place || is_deep(it)));
        let weakest = strengths.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).map(|it| it.0);
        for model in &mut self.labels {
            model.tables.retain(|table| Some(table.context) != weakest);
            if model.table_of(context).is_none() {
                let weights = vec![vec![1.0; model.shares.len()]; stride * layers];
                model.tables.push(Table { context, stride, weights, measurements: 0 });
            }
        }
    }
}

impl LabelModel {
    pub fn new(shares: Vec<f32>) -> Self {
        let marginal = Table {
            context: Context::None,
            stride: 1,
            weights: vec![shares.clone()],
            measurements: 0,
        };
        Self { shares, tables: vec![marginal], histograms: Vec::new(), trend: Trend::default() }
    }

    /// A copy for a label that has no measurement of its own yet.
    pub fn inherited(&self) -> Self {
        let unmeasured = |table: &Table| Table { measurements: 0, ..table.clone() };
        Self {
            shares: self.shares.clone(),
            tables: self.tables.iter().map(unmeasured).collect(),
            histograms: Vec::new(),
            trend: self.trend.inherited(),
        }
    }

    /// Whether the label has a measurement of its own. A histogram with one cell does not count: it
    /// comes from a search that found no values, and counts only the missing ones.
    pub fn is_measured(&self) -> bool {
        self.histograms.iter().any(|histogram| histogram.cells.len() > 1)
    }

    pub fn table_of(&self, context: Context) -> Option<&Table> {
        self.tables.iter().find(|table| table.context == context)
    }

    pub fn measurements(&self, context: Context) -> u32 {
        self.table_of(context).map_or(0, |it| it.measurements)
    }

    /// The probability of each of the field's bins for one record. `bins` has the record's bin in
    /// each column.
    pub fn probabilities<'a>(
        &self,
        field: usize,
        features: &Features,
        bins: &[u8],
        out: &'a mut Probabilities,
    ) -> &'a [f32] {
        let out = &mut out[..self.shares.len()];
        fill_probabilities(self, field, features, bins, out);
        out
    }

    /// Multiplies each weight of a context's table by its factor.
    pub fn scale(&mut self, context: Context, factors: &[f32]) {
        let Some(table) = self.table_mut(context) else { return };
        for (weight, &factor) in table.weights.iter_mut().flatten().zip(factors) {
            *weight = (*weight * factor).clamp(1.0 / MAX_WEIGHT, MAX_WEIGHT);
        }
    }

    pub fn table_mut(&mut self, context: Context) -> Option<&mut Table> {
        self.tables.iter_mut().find(|table| table.context == context)
    }

    /// Cuts one of the field's bins in two, the first of which gets `part` of its mass.
    pub fn split_bin(&mut self, bin: usize, part: f32) {
        let split = |shares: &mut Vec<f32>| {
            shares.insert(bin + 1, shares[bin] * (1.0 - part));
            shares[bin] *= part;
        };
        split(&mut self.shares);
        self.histograms.iter_mut().for_each(|histogram| histogram.split_bin(bin));
        split(&mut self.tables[0].weights[0]);
        let rows = self.tables[1..].iter_mut().flat_map(|table| &mut table.weights);
        rows.for_each(|row| row.insert(bin, row[bin]));
    }

    /// Sets the probability of these bins to 0, and renormalizes the others.
    pub fn empty_bins(&mut self, bins: &[usize]) {
        for shares in [&mut self.tables[0].weights[0], &mut self.shares] {
            bins.iter().for_each(|&bin| shares[bin] = 0.0);
            normalize(shares);
        }
    }

    /// Moves the mass of a category's bin to `other`, and removes the bin.
    pub fn remove_bin(&mut self, bin: usize, other: usize) {
        self.histograms.iter_mut().for_each(|histogram| histogram.remove_bin(bin, other));
        for shares in [&mut self.tables[0].weights[0], &mut self.shares] {
            shares[other] += shares[bin];
            shares.remove(bin);
        }
        self.tables[1..]
            .iter_mut()
            .flat_map(|table| &mut table.weights)
            .for_each(|row| _ = row.remove(bin));
    }

    /// Joins one of the field's bins with the next.
    pub fn join_bins(&mut self, bin: usize) {
        self.histograms.iter_mut().for_each(|histogram| histogram.remove_bin(bin + 1, bin));
        let marginal = &mut self.tables[0].weights[0];
        let part =
            (marginal[bin] + MIN_SHARE) / (marginal[bin] + marginal[bin + 1] + 2.0 * MIN_SHARE);
        for shares in [marginal, &mut self.shares] {
            shares[bin] += shares.remove(bin + 1);
        }
        for row in self.tables[1..].iter_mut().flat_map(|table| &mut table.weights) {
            row[bin] = row[bin] * part + row.remove(bin + 1) * (1.0 - part);
        }
    }

    /// After `column` has been rebinned, re-indexes the tables that depend on it. `sources` has the
    /// old bin for each new bin.
    pub fn rebin_context(&mut self, column: usize, sources: &[usize]) {
        let mut uses = [0_u8; 256];
        sources.iter().for_each(|&old| uses[old] += 1);
        for Table { context, stride, weights, .. } in &mut self.tables {
            let (width, layers) = (*stride, weights.len() / *stride);
            // A row that only one new bin takes is moved, which is much faster than a copy.
            let mut row = |old: usize, at: usize| match uses[old] {
                1 => std::mem::take(&mut weights[at]),
                _ => weights[at].clone(),
            };
            let mut rows = Vec::new();
            match context.columns() {
                [first, _] if first == Some(column) => {
                    for layer in 0..layers {
                        rows.extend(sources.iter().map(|&old| row(old, layer * width + old)));
                    }
                    *stride = sources.len();
                }
                [_, second] if second == Some(column) => {
                    for &old in sources {
                        rows.extend((0..width).map(|at| row(old, old * width + at)));
                    }
                }
                _ => continue,
            }
            *weights = rows;
        }
    }

    /// Up to `count` columns on which the field depends most strongly, judged by its one-column
    /// tables.
    pub fn strongest_columns(&self, count: usize) -> Vec<usize> {
        let single = self.tables.iter().filter_map(|table| match table.context {
            Context::One(column) => Some((table.strength(&self.shares), column)),
            _ => None,
        });
        let mut single = Vec::from_iter(single);
        single.sort_by(|a, b| b.0.total_cmp(&a.0));
        single.into_iter().take(count).map(|(_, column)| column).collect()
    }
}

/// The body of [`LabelModel::probabilities`]. It uses wider vectors where the processor has them.
/// The results are the same.
#[multiversion(targets("x86_64+avx2"))]
fn fill_probabilities(
    model: &LabelModel,
    field: usize,
    features: &Features,
    bins: &[u8],
    out: &mut [f32],
) {
    out.copy_from_slice(&model.tables[0].weights[0]);
    // Most rows are not in the cache. Finding several before using one lets their loads overlap.
    for tables in model.tables[1..].chunks(MAX_CONTEXTS) {
        let mut rows = [&[][..]; MAX_CONTEXTS];
        for (row, Table { context, stride, weights, .. }) in rows.iter_mut().zip(tables) {
            *row = &weights[context.bin(|column| bins[column], *stride)];
            std::hint::black_box([row.first().copied(), row.last().copied()]);
        }
        for row in &rows[..tables.len()] {
            out.iter_mut().zip(*row).for_each(|(product, weight)| *product *= weight);
        }
    }
    if !model.trend.slopes.is_empty()
        && let Some(levels) = features.levels(field)
    {
        model.trend.apply(features, levels, bins, out);
    }
    normalize(out);
}

impl Table {
    fn strength(&self, shares: &[f32]) -> f32 {
        let weighted = self.weights.iter().flat_map(|row| row.iter().zip(shares));
        let total: f32 = weighted.map(|(weight, share)| share * libm::logf(*weight).abs()).sum();
        total / self.weights.len() as f32
    }
}

/// Samples a bin by the inverse CDF. `fraction` is a uniform number from 0 to 1.
pub fn draw(probabilities: &[f32], fraction: f32) -> usize {
    let mut rest = fraction;
    let is_reached = |probability: &f32| {
        rest -= probability;
        rest < 0.0
    };
    let last = || probabilities.iter().rposition(|&probability| probability > 0.0).unwrap_or(0);
    probabilities.iter().position(is_reached).unwrap_or_else(last)
}

#[inline(always)]
pub fn normalize(weights: &mut [f32]) {
    let factor = 1.0 / sum(weights).max(f32::MIN_POSITIVE);
    weights.iter_mut().for_each(|weight| *weight *= factor);
}
