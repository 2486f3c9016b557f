//! Refits the shares of a field's bins under one label, and makes the drawn values follow them.

use super::bins::MAX_BINS;
use super::distribution::{Distribution, evenly_spread};
use super::linear::add_scaled;
use super::marginal;
use super::model::{LabelModel, draw, normalize};
use super::search::Search;

/// The rounds of iterative proportional fitting for the commonest label, and for the others. They
/// get few: where other columns nearly fix the field, more rounds would blow up a chance difference
/// between the labels' shares.
const ROUNDS: usize = 8;
const FOLLOWER_ROUNDS: usize = 1;

/// What [`Distribution::fit`] is to do for one field.
pub struct Fit<'a> {
    pub label: usize,
    pub commonest: usize,
    /// The state of the search for the field's range or values. It lists the bins that must not be
    /// drawn from.
    pub search: &'a Search,
    /// Whether the field has new noisy counts since its bin probabilities were last estimated.
    pub has_news: bool,
}

impl Distribution {
    /// Refits the model of one field under one label. `sample` has the bins of some of the label's
    /// records, with drawn bins for the earlier sensitive fields. This field's drawn bins are
    /// written into it.
    ///
    /// A label other than the commonest starts from that label's marginal weights. They give it
    /// the *base*: the shares that it has if the field adds nothing to what the other columns say
    /// of the label. It keeps those weights unless its noisy counts show other shares, so that
    /// decisions fall back on the public fields.
    pub fn fit(&mut self, field: usize, fit: Fit, sample: &mut [u8]) {
        let (Fit { label, commonest, search, has_news }, columns) = (fit, self.bins.len());
        let has_base = label != commonest
            && self.fields[field].labels[commonest].is_measured()
            && !sample.is_empty();
        self.centre_trend(field, label, has_base.then_some(commonest), sample);
        let labels = &mut self.fields[field].labels;
        let start =
            if has_base { &labels[commonest].tables[0].weights[0] } else { &labels[label].shares };
        // No bin starts at 0, from where no factor could raise it.
        let start = Vec::from_iter(start.iter().map(|weight| weight + 1e-7));
        labels[label].tables[0].weights[0].clone_from(&start);
        let (mut rows, buffer) = (Vec::new(), &mut [0.0; MAX_BINS]);
        for bins in sample.chunks_exact(columns) {
            rows.extend_from_slice(self.probabilities(field, label, bins, buffer));
        }
        let mut base = start.clone();
        if has_base {
            base.fill(1e-20);
            rows.chunks_exact(start.len()).for_each(|row| add_scaled(&mut base, 1.0, row));
            normalize(&mut base);
        }
        let model = &mut self.fields[field].labels[label];
        if has_news {
            let base = has_base.then_some(&base[..]);
            model.shares = marginal::fit(&self.bins[field], &model.histograms, &model.shares, base);
        }
        let undrawn = search.undrawn_bins(&self.bins[field], &self.fields[field]);
        let model = &mut self.fields[field].labels[label];
        model.empty_bins(&undrawn);
        let factors = model.shares.iter().zip(&base).map(|(share, base)| share / (base + 1e-12));
        let rounds = if has_base { FOLLOWER_ROUNDS } else { ROUNDS };
        let factors = match_shares(&model.shares, factors.collect(), &mut rows, rounds);
        let weights = &mut model.tables[0].weights[0];
        *weights = start.iter().zip(factors).map(|(weight, factor)| weight * factor).collect();
        normalize(weights);
        let records = sample.chunks_exact_mut(columns).zip(rows.chunks_exact(start.len()));
        for (record, (bins, row)) in records.enumerate() {
            bins[field] = draw(row, evenly_spread(record, field)) as u8;
        }
    }

    /// Centres the label's trend on its sample. With a `leader`, the trend tilts the sample as much
    /// on average as that label's does.
    fn centre_trend(&mut self, field: usize, label: usize, leader: Option<usize>, sample: &[u8]) {
        let (labels, rows) = (&mut self.fields[field].labels, sample.chunks_exact(self.bins.len()));
        let mut slopes = labels[label].trend.slopes.clone();
        if slopes.is_empty() {
            return;
        }
        let mut centre = 0.0;
        if let Some(LabelModel { trend, .. }) = leader.map(|leader| &labels[leader]) {
            add_scaled(&mut slopes, -1.0, &trend.slopes);
            centre = trend.centre;
        }
        let sum: f32 = rows.clone().map(|bins| self.features.weigh(bins, &slopes)).sum();
        labels[label].trend.centre = centre + sum / rows.len().max(1) as f32;
    }
}

/// Scales each bin's probability in all `rows`, first by `changes`, and then so that their mean
/// comes near `shares`. Returns each bin's whole factor.
fn match_shares(
    shares: &[f32],
    mut changes: Vec<f32>,
    rows: &mut [f32],
    rounds: usize,
) -> Vec<f32> {
    let (records, first) = ((rows.len() / shares.len()) as f32, changes.clone());
    let mut factors = vec![1.0; shares.len()];
    for round in 0..=rounds {
        // `shares` is added as one pseudo-record, so that the factor stays bounded for a bin that
        // has almost no probability in the sample.
        let mut sums = Vec::from_iter(shares.iter().zip(&factors).map(|(a, b)| a * b));
        for row in rows.chunks_exact_mut(shares.len()) {
            row.iter_mut().zip(&changes).for_each(|(share, change)| *share *= change);
            normalize(row);
            add_scaled(&mut sums, 1.0, row);
        }
        let change = |(share, sum): (&f32, f32)| (share * (records + 1.0) + 1e-9) / (sum + 1e-9);
        changes = shares.iter().zip(sums).map(change).collect();
        if round == rounds || changes.iter().all(|change| (change - 1.0).abs() < 0.01) {
            break;
        }
        factors.iter_mut().zip(&changes).for_each(|(factor, change)| *factor *= change);
    }
    factors.iter().zip(first).map(|(factor, first)| factor * first).collect()
}
