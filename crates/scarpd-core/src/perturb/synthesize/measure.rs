//! The only reader of raw sensitive values. It lends what it reads to two pure functions: true counts
//! to [`score`], and one record's true bins to the `addends` of [`RawWindow::sum_probes`].
//!
//! Claim: what is released from a window is (epsilon, delta)-differentially private with respect to
//! one record's sensitive values. Most measurements are histograms: the changed record leaves one
//! cell and enters another, so it moves the counts by 2 in all, and a table's score by at most 2
//! records. The others are sums, each of which it moves by at most 2. The cells, the candidates,
//! their expected counts and what is summed depend on public values and earlier measurements alone.
//! Only the counts of distinct values have cells that come from the data, and delta bounds the
//! probability of releasing a value that only one record has.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::bins::Bins;
use super::cells::{Grid, group_count};
use super::columns::{Column, Domain, Row};
use super::probes::Probes;
use super::score::{self, Counted};
use super::search::Outside;
use super::{Budget, magnitudes};
use crate::perturb::random::{Bits, MILLION};
use crate::record::{OTHER, Text};

/// Sums are counted in units of 1/`SUM_UNIT`, so that they are integers.
const SUM_UNIT: i64 = 256;
/// The share of epsilon, in per cent, that pays for picking a table.
const PICK_PERCENT: u64 = 30;

/// The only information that is released from a window. Every count or sum has noise of this `variance`.
#[derive(Clone, Serialize, Deserialize)]
pub enum Measurement {
    Table(Table),
    /// A numeric field's noisy count in each of the fixed intervals of [`magnitudes`].
    Magnitudes {
        field: usize,
        counts: Vec<i64>,
        missing: i64,
        variance: f32,
    },
    /// A categorical field's noisy counts. `known` has one for each value that has a bin. `found`
    /// has the new values whose counts passed the release threshold, the commonest first.
    Values {
        field: usize,
        known: Vec<i64>,
        found: Vec<(Text, i64)>,
        missing: i64,
        variance: f32,
    },
    /// The frequent values of a numeric field: those whose noisy counts passed the release
    /// threshold, in ascending order.
    Spikes {
        field: usize,
        found: Vec<(f64, i64)>,
        variance: f32,
    },
    /// The noisy number of records in a field's upper bins, less the number in all others.
    Halves {
        field: usize,
        is_upper: Vec<bool>,
        surplus: f32,
        variance: f32,
    },
    /// The noisy sum of each of a field's probes.
    Sums {
        probes: Probes,
        sums: Vec<f32>,
        variance: f32,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Table {
    pub grid: Grid,
    pub counts: Vec<i64>,
    /// Noisy counts of the records outside the field's known domain, each with its side and its
    /// bins. These records are in no cell of the grid.
    pub apart: Vec<(Outside, Vec<usize>, i64)>,
    pub variance: f32,
}

impl Measurement {
    pub fn field_and_variance(&self) -> (usize, f32) {
        match *self {
            Self::Table(Table { grid: Grid { field, .. }, variance, .. })
            | Self::Magnitudes { field, variance, .. }
            | Self::Spikes { field, variance, .. }
            | Self::Halves { field, variance, .. }
            | Self::Sums { probes: Probes { field, .. }, variance, .. }
            | Self::Values { field, variance, .. } => (field, variance),
        }
    }
}

/// The tables over one field and context that may be picked.
pub struct Candidates {
    /// For each bin of the context, its row in the finest table. The rows of the `grids` join these.
    pub rows: Vec<u8>,
    pub grids: Vec<Grid>,
    /// The model's expected count for each (row, field bin).
    pub expected: Vec<f32>,
    /// The same for the partner's window, if there is one.
    pub of_partner: Vec<f32>,
    /// Added to the selection score of each of these tables, in records.
    pub bonus: f32,
}

/// The bins of one field that count as outside its domain, by the side on which they lie.
type ClosedBins = Vec<(Outside, Vec<usize>)>;

/// One window's raw values, with its budget. Each public method consumes `self`, so the budget
/// cannot be spent twice.
pub struct RawWindow<'a> {
    rows: &'a [Row],
    /// For each row, the text of each sensitive categorical field whose values the settings do not
    /// list.
    texts: &'a [Option<Text>],
    columns: &'a [Column],
    bins: &'a [Bins],
    /// For each sensitive column, the bins outside its known domain, which are counted separately.
    closed: Vec<ClosedBins>,
    /// The bin of each value, by column and then by record.
    binned: Vec<Vec<u8>>,
    millionths: u64,
    delta: f64,
    /// The source of all noise. It is independent of the values.
    bits: Bits,
}

/// The approximate variance of the discrete Laplace noise in a count, at this epsilon.
fn variance(millionths: u64) -> f32 {
    8.0 * (MILLION as f32 / millionths as f32).powi(2)
}

/// The noisy count that a value must exceed to be published. A value that only one record has
/// exceeds it with a probability under `delta`.
pub fn threshold(epsilon: f64, delta: f64) -> i64 {
    1 + (2.0 / epsilon * -libm::log(delta)).ceil() as i64
}

impl<'a> RawWindow<'a> {
    pub fn new(
        (rows, texts): (&'a [Row], &'a [Option<Text>]),
        (columns, bins, closed): (&'a [Column], &'a [Bins], Vec<ClosedBins>),
        Budget { epsilon, delta, .. }: Budget,
        bits: Bits,
    ) -> Self {
        let column = |(at, bins): (usize, &Bins)| rows.iter().map(|row| bins.of(row[at])).collect();
        let (binned, millionths) =
            (bins.iter().enumerate().map(column).collect(), (epsilon * MILLION as f64) as u64);
        Self { rows, texts, columns, bins, closed, binned, millionths, delta, bits }
    }

    /// Takes noisy counts of each field: by value for a categorical field without listed values,
    /// and otherwise by magnitude. The fields get equal shares of epsilon and of delta.
    pub fn survey(mut self, fields: &[usize]) -> Vec<Measurement> {
        let (share, delta) =
            (self.millionths / fields.len() as u64, self.delta / fields.len() as f64);
        let survey = |&field: &usize| match self.columns[field].domain {
            Domain::OpenCategory => self.count_values(field, share, delta),
            Domain::BoundedNumber { range } => self.count_magnitudes(field, range, share),
            _ => self.count_magnitudes(field, [f64::MIN, f64::MAX], share),
        };
        fields.iter().map(survey).collect()
    }

    /// Finds the values that many records have in this field.
    pub fn count_spikes(mut self, field: usize) -> Measurement {
        let mut values =
            Vec::from_iter(self.rows.iter().map(|row| row[field]).filter(|it| !it.is_nan()));
        values.sort_by(f64::total_cmp);
        let counts = values.chunk_by(f64::eq).map(|run| (run[0] + 0.0, run.len() as i64));
        let found = self.above_threshold(counts, self.millionths, self.delta);
        Measurement::Spikes { field, found, variance: variance(self.millionths) }
    }

    /// Counts each of these tables, with an equal share of epsilon.
    pub fn count_all(mut self, grids: Vec<Grid>) -> Vec<Measurement> {
        let share = self.millionths / grids.len() as u64;
        grids.into_iter().map(|grid| self.count_table(grid, share)).collect()
    }

    /// Privately selects a table, favouring those where the model's error is largest, and takes its
    /// noisy counts in this window and in the `partner`. No record is in both, so the two share the
    /// pick's cost.
    pub fn count_worst(
        mut self,
        partner: Option<Self>,
        candidates: Vec<Candidates>,
    ) -> (Measurement, Option<Measurement>) {
        let for_pick = self.millionths * PICK_PERCENT / 100;
        let (for_counts, mut scores) = (self.millionths - for_pick, Vec::new());
        for Candidates { rows, grids, expected, of_partner, bonus } in &candidates {
            let counts = self.count_bins(&grids[0], rows);
            let theirs = partner.as_ref().map(|it| it.count_bins(&grids[0], rows));
            for grid in grids {
                let counted = |counts, expected| Counted {
                    counts: grid.sum(counts),
                    expected: grid.sum(expected),
                };
                let (own, noise) = (counted(&counts, expected), variance(for_counts));
                let error = match &theirs {
                    Some(theirs) => {
                        score::of_two([own, counted(theirs, of_partner)], grid.shape()[1], noise)
                    }
                    None => score::of_one(own, noise),
                };
                scores.push(error + score::units(*bonus));
            }
        }
        let pick = self.bits.pick(&scores, 4 * score::UNIT as u64 * MILLION, for_pick);
        let mut grids =
            candidates.iter().flat_map(|it| it.grids.iter().map(|grid| (grid, &it.rows)));
        let (grid, rows) = grids.nth(pick).expect("each grid has a score");
        let rows = rows.iter().map(|&row| grid.rows[row as usize]).collect();
        let grid = Grid { rows, ..grid.clone() };
        (
            self.count_table(grid.clone(), for_counts),
            partner.map(|mut it| it.count_table(grid, for_counts)),
        )
    }

    /// Sums what the records add to each probe. `addends` gets one record's bins, and gives a number
    /// for each of a field's probes.
    pub fn sum_probes(
        self,
        all: Vec<Probes>,
        addends: impl Fn(&Probes, &[u8], &mut [f32]),
    ) -> Vec<Measurement> {
        let (sums, variance) = self.sum(all.iter().map(Probes::count).sum(), |bins, mut out| {
            for probes in &all {
                addends(probes, bins, out.split_off_mut(..probes.count()).expect("there is room"));
            }
        });
        let mut sums = sums.into_iter();
        let measurement = |probes: Probes| {
            let sums = sums.by_ref().take(probes.count()).collect();
            Measurement::Sums { probes, sums, variance }
        };
        all.into_iter().map(measurement).collect()
    }

    /// For each field, compares the numbers of records in its upper bins and in its others.
    pub fn compare_halves(self, halves: Vec<(usize, Vec<bool>)>) -> Vec<Measurement> {
        let (sums, variance) = self.sum(halves.len(), |bins, out| {
            for ((field, is_upper), addend) in halves.iter().zip(out) {
                *addend = if is_upper[bins[*field] as usize] { 1.0 } else { -1.0 };
            }
        });
        let measurement = |((field, is_upper), surplus)| Measurement::Halves {
            field,
            is_upper,
            surplus,
            variance,
        };
        halves.into_iter().zip(sums).map(measurement).collect()
    }

    /// `count` noisy sums, and the variance of the noise in each. Whatever `addends` gives for a
    /// record's bins counts as at least -1 and at most 1, so one record moves no sum by more than 2.
    fn sum(mut self, count: usize, addends: impl Fn(&[u8], &mut [f32])) -> (Vec<f32>, f32) {
        let (mut sums, mut values, mut bins) = (vec![0; count], vec![0.0; count], Vec::new());
        for record in 0..self.rows.len() {
            bins.clear();
            bins.extend(self.binned.iter().map(|column| column[record]));
            // Nothing of one record may be left over for the next.
            values.fill(0.0);
            addends(&bins, &mut values);
            for (sum, value) in sums.iter_mut().zip(&values) {
                *sum += ((value * SUM_UNIT as f32) as i64).clamp(-SUM_UNIT, SUM_UNIT);
            }
        }
        let noise = self.bits.cube(count, 2 * SUM_UNIT as u64 * MILLION, self.millionths);
        let noisy =
            sums.iter().zip(noise).map(|(sum, noise)| (sum + noise) as f32 / SUM_UNIT as f32);
        (noisy.collect(), variance(self.millionths) * ((count + 1) * (count + 2)) as f32 / 6.0)
    }

    /// The true counts by row and by the field's bin. `rows` has the row of each bin of the context.
    fn count_bins(&self, grid: &Grid, rows: &[u8]) -> Vec<i64> {
        let mut counts = vec![0; group_count(rows) * grid.columns.len()];
        let stride = grid.context.sizes(self.bins)[0];
        for (record, &bin) in self.binned[grid.field].iter().enumerate() {
            let row = grid.context.bin(|column| self.binned[column][record], stride);
            counts[rows[row] as usize * grid.columns.len() + bin as usize] += 1;
        }
        counts
    }

    fn count_table(&mut self, grid: Grid, millionths: u64) -> Measurement {
        let mut by_bin = self.count_bins(&grid, &grid.rows);
        let mut apart = Vec::new();
        for (side, bins) in self.closed[grid.field].clone() {
            let rows = by_bin.chunks_mut(grid.columns.len());
            let count = rows
                .map(|row| bins.iter().map(|&bin| std::mem::take(&mut row[bin])).sum::<i64>())
                .sum();
            apart.push((side, bins, self.with_noise(count, millionths)));
        }
        let by_row = Grid { rows: (0..grid.shape()[0] as u8).collect(), ..grid.clone() };
        let counts =
            by_row.sum(&by_bin).into_iter().map(|it| self.with_noise(it, millionths)).collect();
        Measurement::Table(Table { grid, counts, apart, variance: variance(millionths) })
    }

    fn count_magnitudes(
        &mut self,
        field: usize,
        [low, high]: [f64; 2],
        millionths: u64,
    ) -> Measurement {
        let (mut counts, mut missing) = (vec![0; magnitudes::cells()], 0);
        for value in self.rows.iter().map(|row| row[field]) {
            match value.is_nan() {
                true => missing += 1,
                false => counts[magnitudes::cell_of(value.clamp(low, high))] += 1,
            }
        }
        counts
            .iter_mut()
            .chain([&mut missing])
            .for_each(|it| *it = self.with_noise(*it, millionths));
        Measurement::Magnitudes { field, counts, missing, variance: variance(millionths) }
    }

    fn count_values(&mut self, field: usize, millionths: u64, delta: f64) -> Measurement {
        let is_open = |column: &&Column| column.domain == Domain::OpenCategory;
        let [place, width] = [field, self.columns.len()]
            .map(|end| self.columns[..end].iter().filter(is_open).count());
        let (mut by_bin, mut others) =
            (vec![0; self.bins[field].count()], BTreeMap::<&Text, i64>::new());
        let (other, texts) = (by_bin.len() - 2, self.texts.iter().skip(place).step_by(width));
        for (&bin, text) in self.binned[field].iter().zip(texts) {
            match text {
                Some(text) if bin as usize == other && text != OTHER => {
                    *others.entry(text).or_default() += 1
                }
                _ => by_bin[bin as usize] += 1,
            }
        }
        let known =
            by_bin[..other].iter().map(|&count| self.with_noise(count, millionths)).collect();
        let missing = self.with_noise(by_bin[other + 1], millionths);
        let others = others.into_iter().map(|(text, count)| (text.clone(), count));
        let mut found = self.above_threshold(others, millionths, delta);
        found.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        Measurement::Values { field, known, found, missing, variance: variance(millionths) }
    }

    /// Adds noise to each value's count, and keeps only the values above the release threshold.
    fn above_threshold<T>(
        &mut self,
        counts: impl Iterator<Item = (T, i64)>,
        millionths: u64,
        delta: f64,
    ) -> Vec<(T, i64)> {
        let threshold = threshold(millionths as f64 / MILLION as f64, delta);
        let noisy = counts.map(|(value, count)| (value, self.with_noise(count, millionths)));
        noisy.filter(|(_, count)| *count > threshold).collect()
    }

    fn with_noise(&mut self, count: i64, millionths: u64) -> i64 {
        count + self.bits.laplace(2 * MILLION, millionths)
    }
}
