//! The model of all sensitive fields: each is drawn in turn, given the columns before it.
//!
//! The rows that it takes have only their public values read, by [`Distribution::public_bins`].

use serde::{Deserialize, Serialize};

use super::bins::{Bins, MAX_BINS};
use super::cells::{Context, group_count};
use super::columns::{Column, Row};
use super::features::Features;
use super::histogram::Histogram;
use super::marginal;
use super::measure::{Measurement, Table};
use super::model::{FieldModel, LabelModel, Probabilities, draw, normalize};
use crate::perturb::random::Bits;

/// The prior probability of a missing value, used before anything is measured.
const MISSING_PRIOR: f32 = 0.002;
/// Each label keeps its latest `HISTOGRAMS` noisy histograms of each field. A new one multiplies
/// the weights of the earlier ones by `AGING`.
const HISTOGRAMS: usize = 12;
const AGING: f32 = 0.92;
/// A new histogram conflicts with the earlier ones if fitting them together raises the deviance by
/// more than `CONFLICT` plus `CONFLICT_PER_CELL` for each cell. The earlier ones' weights are then
/// multiplied by `OUTDATED`.
const CONFLICT: f32 = 22.0;
const CONFLICT_PER_CELL: f32 = 1.5;
const OUTDATED: f32 = 0.02;
/// The most records in [`Distribution::sample_of`].
const SAMPLED: usize = 384;

#[derive(Clone, Serialize, Deserialize)]
pub struct Distribution {
    /// The bins of each column.
    pub bins: Vec<Bins>,
    /// The model of each sensitive column.
    pub fields: Vec<FieldModel>,
    /// For each sensitive column, whether it holds only whole numbers.
    pub is_whole: Vec<bool>,
    pub features: Features,
}

/// A sensitive field's index, and the columns that it is cross-tabulated with.
pub type Pair = (usize, Context);

impl Distribution {
    pub fn new(columns: &[Column]) -> Self {
        let sensitive = columns.iter().filter(|column| column.is_sensitive());
        Self {
            bins: columns.iter().map(Bins::declared).collect(),
            is_whole: sensitive.clone().map(|_| false).collect(),
            fields: sensitive.map(|_| FieldModel::default()).collect(),
            features: Features::default(),
        }
    }

    /// The fields that can be drawn, because something is known of their range or values.
    pub fn drawable(&self) -> impl Iterator<Item = usize> {
        (0..self.fields.len()).filter(|&field| !self.bins[field].is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.drawable().next().is_none()
    }

    /// Starts the models of the label at index `slot` as copies of those of the label at `like`. If
    /// there is no such label, they start uniform.
    pub fn start_label(&mut self, slot: usize, like: usize) {
        for (field, bins) in self.fields.iter_mut().zip(&self.bins) {
            let present = bins.count() - 1;
            let mut even = vec![(1.0 - MISSING_PRIOR) / present as f32; present];
            even.push(MISSING_PRIOR);
            let copy = field.labels.get(like).map(LabelModel::inherited);
            let model = copy.unwrap_or_else(|| LabelModel::new(even));
            match field.labels.get_mut(slot) {
                Some(earlier) => *earlier = model,
                None => field.labels.push(model),
            }
        }
    }

    /// Resets every label's model to one common model, which keeps only what the labels agree on.
    pub fn forget(&mut self) {
        for field in 0..self.fields.len() {
            let model = self.fields[field].common(self.blended_shares(field, 0, 0.0));
            self.fields[field].labels.fill(model);
        }
    }

    /// Each bin's share, as a mix of this label's (with the weight `own`) and the mean of all
    /// measured labels.
    pub fn blended_shares(&self, field: usize, label: usize, own: f32) -> Vec<f32> {
        let (labels, measured) = (&self.fields[field].labels, self.fields[field].measured());
        let count = measured.clone().count() as f32;
        let mean = |bin: usize| measured.clone().map(|it| it.shares[bin]).sum::<f32>() / count;
        let shares = labels[label].shares.iter().enumerate();
        shares.map(|(bin, share)| own * share + (1.0 - own) * mean(bin)).collect()
    }

    /// Appends the row's bin in each column to `out`. Sensitive columns get 0 until they are drawn.
    pub fn public_bins(&self, row: &[f64], out: &mut Vec<u8>) {
        let public = self.bins.iter().zip(row).skip(self.fields.len());
        out.resize(out.len() + self.fields.len(), 0);
        out.extend(public.map(|(bins, &value)| bins.of(value)));
    }

    pub fn public_table(&self, rows: &[Row]) -> Vec<u8> {
        let mut table = Vec::with_capacity(rows.len() * self.bins.len());
        rows.iter().for_each(|row| self.public_bins(row, &mut table));
        table
    }

    /// The probability of each of a field's bins, for a record with these bins in the other columns.
    #[inline]
    pub fn probabilities<'a>(
        &self,
        field: usize,
        label: usize,
        bins: &[u8],
        out: &'a mut Probabilities,
    ) -> &'a [f32] {
        self.fields[field].labels[label].probabilities(field, &self.features, bins, out)
    }

    /// Draws a value of each sensitive field, for a record with these public bins. Records with
    /// successive numbers `nth` get evenly spread bins, so that a learner finds fewer patterns that
    /// are only chance.
    pub fn draw(
        &self,
        (label, nth): (usize, usize),
        bins: &mut [u8],
        bits: &mut Bits,
        out: &mut Vec<f64>,
    ) {
        let buffer = &mut [0.0; MAX_BINS];
        for field in 0..self.fields.len() {
            let bin =
                draw(self.probabilities(field, label, bins, buffer), evenly_spread(nth, field));
            bins[field] = bin as u8;
            out.push(self.bins[field].value(bin, bits.fraction(), self.is_whole[field]));
        }
    }

    /// Some of the records in `public`, evenly spaced, with drawn bins for the sensitive fields that
    /// others depend on.
    pub fn sample_of(&self, label: usize, public: &[u8]) -> Vec<u8> {
        let (rows, buffer) = (public.chunks_exact(self.bins.len()), &mut [0.0; MAX_BINS]);
        let step = rows.len().div_ceil(SAMPLED).max(1);
        let mut sample = Vec::from_iter(rows.step_by(step).flatten().copied());
        for (record, bins) in sample.chunks_exact_mut(self.bins.len()).enumerate() {
            for field in 0..self.fields.len() - 1 {
                let probabilities = self.probabilities(field, label, bins, buffer);
                bins[field] = draw(probabilities, evenly_spread(record, field)) as u8;
            }
        }
        sample
    }

    /// For each (field, context) pair, the counts that the model expects of the records in
    /// `public`, by row and field bin. A pair comes with the row for each bin of its context, or with
    /// None if each has its own. `pairs` must be sorted by field.
    pub fn expect(
        &self,
        label: usize,
        public: &[u8],
        pairs: &[(Pair, Option<&[u8]>)],
    ) -> Vec<Vec<f32>> {
        let (mut strides, mut tables) = (Vec::new(), Vec::new());
        for &((field, context), rows) in pairs {
            let [stride, layers] = context.sizes(&self.bins);
            strides.push(stride);
            tables.push(vec![
                0.0;
                rows.map_or(stride * layers, group_count) * self.bins[field].count()
            ]);
        }
        let (buffer, mut bins) = (&mut [0.0; MAX_BINS], Vec::new());
        let fields = pairs.last().map_or(0, |((field, _), _)| field + 1);
        for (record, public) in public.chunks_exact(self.bins.len()).enumerate() {
            public.clone_into(&mut bins);
            let mut wanted = pairs.iter().zip(strides.iter().zip(&mut tables)).peekable();
            for field in 0..fields {
                let probabilities = self.probabilities(field, label, &bins, buffer);
                while let Some((((_, context), rows), (&stride, table))) =
                    wanted.next_if(|(((its, _), _), _)| *its == field)
                {
                    let row = context.bin(|column| bins[column], stride);
                    let row = rows.map_or(row, |rows| rows[row] as usize);
                    let counts = table[row * probabilities.len()..].iter_mut();
                    counts.zip(probabilities).for_each(|(count, share)| *count += share);
                }
                if field + 1 < fields {
                    bins[field] = draw(probabilities, evenly_spread(record, field)) as u8;
                }
            }
        }
        tables
    }

    /// Stores a label's new histogram. If it conflicts with the earlier ones, this discounts the
    /// earlier histograms of every label, and returns the share of the records that have shifted.
    /// Otherwise it returns 0.
    pub fn observe(
        &mut self,
        field: usize,
        label: usize,
        histogram: Histogram,
        is_survey: bool,
    ) -> f32 {
        let model = &mut self.fields[field].labels[label];
        if is_survey {
            // A survey of the range or values may have added many bins. Their shares are estimated
            // roughly now, because the shares decide which bins are merged below.
            let rough = histogram.rough_shares(&model.shares);
            model.shares.iter_mut().zip(rough).for_each(|(share, rough)| *share = share.max(rough));
            normalize(&mut model.shares);
        }
        model.histograms.drain(..(model.histograms.len() + 1).saturating_sub(HISTOGRAMS));
        model.histograms.iter_mut().for_each(|earlier| earlier.weight *= AGING);
        model.histograms.push(histogram);
        if is_survey {
            self.join_lightest(field);
        }
        let Some(shift) = self.conflict(field, label, is_survey) else { return 0.0 };
        for (its, model) in self.fields[field].labels.iter_mut().enumerate() {
            let earlier = model.histograms.iter_mut().rev().skip(usize::from(its == label));
            earlier.for_each(|histogram| histogram.weight *= OUTDATED);
            model.tables[0].measurements = 0;
        }
        shift
    }

    /// If the label's newest histogram conflicts with its earlier ones, returns the share of the
    /// records that have shifted. A large error alone is no conflict: finer bins often show one on
    /// a steady stream, while one set of shares still explains all the histograms.
    fn conflict(&self, field: usize, label: usize, is_survey: bool) -> Option<f32> {
        let LabelModel { shares, histograms, .. } = &self.fields[field].labels[label];
        let (newest, earlier) =
            histograms.split_last().filter(|(_, earlier)| !earlier.is_empty())?;
        let limit = CONFLICT + CONFLICT_PER_CELL * newest.cells.len() as f32;
        if !is_survey && marginal::deviance(newest, shares) < limit {
            return None;
        }
        let fit = |histograms| marginal::fit(&self.bins[field], histograms, shares, None);
        let (joint, before, now) =
            (fit(histograms), fit(earlier), fit(&histograms[earlier.len()..]));
        let excess = |histogram, own: &[f32]| {
            marginal::deviance(histogram, &joint) - marginal::deviance(histogram, own)
        };
        let strain =
            excess(newest, &now) + earlier.iter().map(|it| excess(it, &before)).sum::<f32>();
        let shift = |(_, bins): (_, Vec<usize>)| {
            bins.iter().map(|&bin| now[bin] - before[bin]).sum::<f32>().abs()
        };
        (strain > limit).then(|| newest.groups().into_iter().map(shift).sum::<f32>() / 2.0)
    }

    /// Where a label has no measurement of a field, copies the commonest label's model to it. If
    /// that label has none either, the first measured label's model is copied.
    pub fn copy_to_unmeasured(&mut self, commonest: usize) {
        for FieldModel { labels, .. } in &mut self.fields {
            let source =
                labels.get(commonest).into_iter().chain(&*labels).find(|it| it.is_measured());
            let Some(copy) = source.map(LabelModel::inherited) else { continue };
            labels
                .iter_mut()
                .filter(|it| !it.is_measured())
                .for_each(|model| *model = copy.clone());
        }
    }

    /// Whether a measurement's layout matches the current bins and features. One that an older build
    /// took may not.
    pub fn fits(&self, measurement: &Measurement) -> bool {
        let has_bins =
            |field: usize, count| field < self.fields.len() && self.bins[field].count() == count;
        match measurement {
            Measurement::Table(Table { grid, counts, .. }) => {
                has_bins(grid.field, grid.columns.len())
                    && grid.context.sizes(&self.bins).iter().product::<usize>() == grid.rows.len()
                    && counts.len() == grid.shape().iter().product::<usize>()
            }
            Measurement::Halves { field, is_upper, .. } => has_bins(*field, is_upper.len()),
            Measurement::Sums { probes, .. } => self.fits_probes(probes),
            _ => true,
        }
    }
}

/// A quasi-random number from 0 to 1 for a record and a field. Over the records it covers that
/// interval more evenly than random numbers would, and different fields' numbers are uncorrelated.
pub fn evenly_spread(record: usize, field: usize) -> f32 {
    const PRIMES: [u8; 32] = [
        2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67, 71, 73, 79, 83, 89,
        97, 101, 103, 107, 109, 113, 127, 131,
    ];
    let turns = (record + 1) as f64 * f64::from(PRIMES[field % PRIMES.len()]).sqrt();
    (turns - turns as u64 as f64) as f32
}
