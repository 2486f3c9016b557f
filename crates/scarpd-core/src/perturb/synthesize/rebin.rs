//! Changes a field's bins, and carries the model of every label over to the new ones.

use std::ops::Range;

use super::bins::{Bins, round_cut};
use super::distribution::Distribution;
use super::marginal::{positions, without_spike};

/// A numeric field keeps at most this many bins from one window to the next.
const KEPT_BINS: usize = 46;
/// The most bins of a numeric field after its fullest bins have been split.
const SPLIT_BINS: usize = 60;
/// A bin is split while its tail-boosted share exceeds `SPLIT_SHARE` times the share of the records
/// in bins wider than one value, and it holds more than `MIN_SPLIT_SHARE` of all records.
const SPLIT_SHARE: f32 = 0.07;
const MIN_SPLIT_SHARE: f32 = 0.004;

/// Each bin's share, boosted in the tails. Tail bins are wide, so their draws are less exact and
/// they gain more from a split.
fn weights(shares: &[f32]) -> Vec<f32> {
    let positions = positions(&without_spike(shares)).into_iter();
    shares.iter().zip(positions).map(|(share, it)| share * libm::coshf(it / 2.0).min(6.0)).collect()
}

impl Distribution {
    /// The indexes of a numeric field's bins that have two finite edges.
    pub fn bounded(&self, field: usize) -> Range<usize> {
        let bins = &self.bins[field];
        match bins.found_range() {
            _ if !bins.is_ordered() || bins.is_empty() => 0..0,
            Some(_) => 1..bins.count() - 2,
            None => 0..bins.count() - 1,
        }
    }

    /// Merges the neighbouring bins that hold the fewest records under any label, until a numeric
    /// field has at most `KEPT_BINS` bins.
    pub fn join_lightest(&mut self, field: usize) {
        while self.bins[field].is_ordered() && self.bins[field].count() > KEPT_BINS {
            let bins = self.bounded(field);
            let weights =
                Vec::from_iter(self.fields[field].measured().map(|it| weights(&it.shares)));
            let mass =
                |bin: usize| weights.iter().map(|it| it[bin] + it[bin + 1]).fold(0.0, f32::max);
            let lightest = (bins.start..bins.end - 1).min_by(|&a, &b| mass(a).total_cmp(&mass(b)));
            self.join(field, lightest.unwrap_or(bins.start));
        }
    }

    /// The share of a label's records that lie in a numeric field's bins wider than a single value.
    pub fn spread_share(&self, field: usize, label: usize) -> f32 {
        let Bins::Edges(edges) = &self.bins[field] else { return 0.0 };
        let is_wide = |&bin: &usize| edges[bin + 1] > self.after(field, edges[bin]);
        self.bounded(field)
            .filter(is_wide)
            .map(|bin| self.fields[field].labels[label].shares[bin])
            .sum()
    }

    /// The smallest value above `value` that a numeric field can have.
    pub fn after(&self, field: usize, value: f64) -> f64 {
        value.next_up().max(if self.is_whole[field] { value.floor() + 1.0 } else { value })
    }

    /// Merges a numeric field's emptiest bins, and splits those that hold many of this label's
    /// records. A bin with a share under `least` is not split, as noise would hide how its halves
    /// differ.
    pub fn refine(&mut self, field: usize, label: usize, least: f32) {
        self.join_lightest(field);
        let is_whole = self.is_whole[field];
        let share = SPLIT_SHARE * self.spread_share(field, label);
        while let Bins::Edges(edges) = &self.bins[field]
            && edges.len() < SPLIT_BINS
        {
            let (shares, bins) = (&self.fields[field].labels[label].shares, self.bounded(field));
            let narrowest = ((edges[bins.end] - edges[bins.start]) * 1e-7).max(f64::from(is_whole));
            let weights = weights(shares);
            let is_wide = |&bin: &usize| {
                weights[bin] > share
                    && shares[bin] > least.max(MIN_SPLIT_SHARE)
                    && edges[bin + 1] - edges[bin] > narrowest.max(1e-300)
            };
            let heaviest =
                bins.clone().filter(is_wide).max_by(|&a, &b| weights[a].total_cmp(&weights[b]));
            let Some(bin) = heaviest else { break };
            let (low, high) = (edges[bin], edges[bin + 1]);
            let Some(cut) = round_cut(low, high) else { break };
            let cut = if is_whole { cut.floor().max(low.floor() + 1.0) } else { cut };
            // The half beside the denser neighbour gets more of the mass, so that a tail thins out.
            let density = |bin: usize| f64::from(shares[bin]) / (edges[bin + 1] - edges[bin]);
            let beside = |neighbour: usize| match bins.contains(&neighbour) {
                true => (density(neighbour) / density(bin)).min(4.0),
                false => f64::from(bins.start == 0),
            };
            let [below, above] = [bin.wrapping_sub(1), bin + 1].map(|it| (beside(it) + 0.3).sqrt());
            let (below, above) = (below * (cut - low), above * (high - cut));
            self.split(field, bin, cut, (below / (below + above)) as f32);
        }
    }

    /// Splits a numeric field's bin at `cut`. The lower bin gets the fraction `part` of its mass.
    pub fn split(&mut self, field: usize, bin: usize, cut: f64, part: f32) {
        let Bins::Edges(edges) = &mut self.bins[field] else { return };
        edges.insert(bin + 1, cut);
        self.split_models(field, bin, part);
    }

    fn split_models(&mut self, field: usize, bin: usize, part: f32) {
        self.fields[field].labels.iter_mut().for_each(|model| model.split_bin(bin, part));
        let count = self.bins[field].count();
        self.rebin_context(
            field,
            &Vec::from_iter((0..count).map(|new| new - usize::from(new > bin))),
        );
    }

    /// Gives a categorical field's value its own bin. Until it is measured, the bin has half the
    /// mass of the `other` bin.
    pub fn add_value(&mut self, field: usize, code: f64) {
        let Bins::Categories(codes) = &mut self.bins[field] else { return };
        codes.push(code);
        let bin = codes.len() - 1;
        self.split_models(field, bin, 0.5);
    }

    /// Removes a category value's own bin, so that the value counts as `other`.
    pub fn remove_value(&mut self, field: usize, bin: usize) {
        let Bins::Categories(codes) = &mut self.bins[field] else { return };
        let other = codes.len();
        codes.remove(bin);
        self.fields[field].labels.iter_mut().for_each(|model| model.remove_bin(bin, other));
        self.drop_context_bin(field, bin);
    }

    fn join(&mut self, field: usize, bin: usize) {
        let Bins::Edges(edges) = &mut self.bins[field] else { return };
        edges.remove(bin + 1);
        self.fields[field].labels.iter_mut().for_each(|model| model.join_bins(bin));
        self.drop_context_bin(field, bin + 1);
    }

    fn drop_context_bin(&mut self, column: usize, bin: usize) {
        let count = self.bins[column].count();
        self.rebin_context(
            column,
            &Vec::from_iter((0..count).map(|new| new + usize::from(new >= bin))),
        );
    }

    /// Carries every table over to a column's new bins. `sources` has the old bin for each new bin.
    pub fn rebin_context(&mut self, column: usize, sources: &[usize]) {
        self.features.rebin(column, sources);
        let models = self.fields.iter_mut().flat_map(|field| &mut field.labels);
        models.for_each(|model| model.rebin_context(column, sources));
    }
}
