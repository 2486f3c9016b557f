//! The search for a cut through records whose labels are the experts' probabilities.
//!
//! A label is one noisy draw, whereas the experts' probability has that noise averaged out. So cuts
//! chosen on the probabilities are better than cuts chosen on the labels, and find differences in
//! rate that no test on the labels would show.

use std::iter::zip;
use std::ops::Range;

use super::memory::Remembered;
use super::split::{Cell, Cut};
use crate::learn::region::{Region, Side};
use crate::learn::tally::first_best;
use crate::learn::vocabulary::{UNSEEN, Width};

const MIN_SIDE_RECORDS: usize = 4;
/// The most labels that records may have soft labels for.
pub const MAX_LABELS: usize = 16;
/// Stands for a missing value, and sorts after all others.
const ABSENT: f32 = f32::INFINITY;

/// A record with soft labels: `masses` holds each label's probability, multiplied by the number of
/// stream records that this one stands for.
#[derive(Clone, Copy)]
pub struct Taught<'a> {
    pub record: Remembered<'a>,
    pub masses: &'a [f32],
}

pub fn add(sums: &mut [f64], masses: &[f32]) {
    zip(sums, masses).for_each(|(sum, &mass)| *sum += f64::from(mass));
}

/// The total log loss of predicting each label's share of `sums`: the entropy times the total.
pub fn entropy(sums: &[f64]) -> f64 {
    let total: f64 = sums.iter().sum();
    sums.iter().filter(|&&sum| sum > 0.0).map(|sum| sum * libm::log(total / sum)).sum()
}

/// Moves the items that are low to the front, and returns how many there are. Both parts keep their
/// order. It takes no branch, which the processor could not predict.
pub fn partition<T: Copy>(
    items: &mut [T],
    spare: &mut Vec<T>,
    is_low: impl Fn(T) -> bool,
) -> usize {
    spare.clear();
    spare.extend_from_slice(items);
    let (mut low, mut high) = (0, 0);
    for at in 0..items.len() {
        let item = spare[at];
        (items[low], spare[high]) = (item, item);
        low += usize::from(is_low(item));
        high = at + 1 - low;
    }
    items[low..].copy_from_slice(&spare[..high]);
    low
}

/// Each field's values in ascending order, with missing ones last. They are sorted once for a whole
/// tree, since a cut keeps the order within each side.
pub struct Columns {
    numbers: usize,
    labels: usize,
    /// A cell's tag is its record's index.
    cells: Vec<Vec<Cell>>,
    /// The records' masses, one after the other.
    masses: Vec<f32>,
    spare: Vec<Cell>,
}

/// The best cut so far, and how much it lowers the Gini impurity.
type Best = (f64, Option<Cut>);

impl Columns {
    pub fn new(records: &[Taught], width: Width) -> Self {
        let column = |field: usize| {
            let value = |Taught { record, .. }: &Taught| match field.checked_sub(width.numbers) {
                None if !record.row.numbers[field].is_nan() => record.row.numbers[field],
                Some(at) if record.row.categories[at] < UNSEEN => record.row.categories[at].into(),
                _ => ABSENT,
            };
            let mut cells: Vec<_> =
                zip(0.., records).map(|(at, it)| Cell::new(value(it), at)).collect();
            cells.sort_unstable();
            cells
        };
        Self {
            numbers: width.numbers,
            labels: records.first().map_or(0, |it| it.masses.len()),
            cells: (0..width.fields()).map(column).collect(),
            masses: records.iter().flat_map(|it| it.masses).copied().collect(),
            spare: Vec::new(),
        }
    }

    pub fn partition(&mut self, span: Range<usize>, is_low: &[bool]) {
        for cells in &mut self.cells {
            partition(&mut cells[span.clone()], &mut self.spare, |it| is_low[it.tag() as usize]);
        }
    }

    /// The cut that best separates the probabilities of the records at `span`, whose masses add up
    /// to `sums`.
    pub fn best_cut(&self, region: &Region, span: Range<usize>, sums: &[f64]) -> Option<[Side; 2]> {
        // With a fixed number of labels the sums stay in registers. Surplus labels have no mass.
        match self.labels {
            2 => self.search::<2>(region, span, sums),
            _ => self.search::<MAX_LABELS>(region, span, sums),
        }
    }

    fn search<const N: usize>(
        &self,
        region: &Region,
        span: Range<usize>,
        sums: &[f64],
    ) -> Option<[Side; 2]> {
        let mut best = (1e-6, None);
        for (field, cells) in self.cells.iter().enumerate() {
            let (cells, absent) = (&cells[span.clone()], Cell::new(ABSENT, 0));
            let (cells, missing) = cells.split_at(cells.partition_point(|&it| it < absent));
            let missing = self.sum::<N>(missing);
            let all = std::array::from_fn(|label| sums.get(label).unwrap_or(&0.0) - missing[label]);
            match field.checked_sub(self.numbers) {
                None => self.cut_number::<N>(region, field, cells, all, &mut best),
                Some(field) => self.cut_category(region, field, cells, all, &mut best),
            }
        }
        best.1.map(Cut::sides)
    }

    #[inline(always)]
    fn add_to<const N: usize>(&self, sums: &mut [f64; N], cell: Cell) {
        let labels = if N == 2 { N } else { self.labels };
        add(sums, &self.masses[cell.tag() as usize * labels..][..labels]);
    }

    fn sum<const N: usize>(&self, cells: &[Cell]) -> [f64; N] {
        let mut sums = [0.0; N];
        cells.iter().for_each(|&cell| self.add_to(&mut sums, cell));
        sums
    }

    fn cut_number<const N: usize>(
        &self,
        region: &Region,
        field: usize,
        cells: &[Cell],
        all: [f64; N],
        best: &mut Best,
    ) {
        let (mut low, total) = ([0.0; N], all.iter().sum::<f64>());
        let shares = all.map(|sum| sum / total);
        for (below, pair) in zip(1.., cells.windows(2)) {
            self.add_to(&mut low, pair[0]);
            if pair[0].key() < pair[1].key()
                && let Some(gain) = gain_over(best.0, &low, &shares, total)
                && let above = cells.len() - below
                && above.min(below) >= MIN_SIDE_RECORDS
                && let Some(cut) = Cut::number(region, field, [pair[0], pair[1]], below >= above)
            {
                *best = (gain, Some(cut));
            }
        }
    }

    /// Tries each prefix of the values, ordered by their share of the commonest label.
    fn cut_category<const N: usize>(
        &self,
        region: &Region,
        field: usize,
        cells: &[Cell],
        all: [f64; N],
        best: &mut Best,
    ) {
        let (commonest, total) =
            (first_best(all.into_iter().enumerate()).unwrap_or(0), all.iter().sum::<f64>());
        let groups = cells.chunk_by(|a, b| a.key() == b.key()).map(|it| (it, self.sum::<N>(it)));
        let mut groups: Vec<_> = groups.collect();
        groups
            .sort_by_cached_key(|(_, sums)| (sums[commonest] / sums.iter().sum::<f64>()).to_bits());
        let (mut low, mut below, shares) = ([0.0; N], 0, all.map(|sum| sum / total));
        for (end, (group, sums)) in zip(1..groups.len(), &groups) {
            zip(&mut low, sums).for_each(|(low, sum)| *low += sum);
            below += group.len();
            let above = cells.len() - below;
            let smaller = if below < above { &groups[..end] } else { &groups[end..] };
            if let Some(gain) = gain_over(best.0, &low, &shares, total)
                && above.min(below) >= MIN_SIDE_RECORDS
                && let Some(cut) = Cut::category(region, field, smaller.iter().map(|it| it.0[0]))
            {
                *best = (gain, Some(cut));
            }
        }
    }
}

/// How much a cut lowers the Gini impurity, if that is more than `to_beat`. `low` has the masses on
/// one side. Both sides together have the mass `total`, divided among the labels by `shares`.
#[inline(always)]
fn gain_over<const N: usize>(
    to_beat: f64,
    low: &[f64; N],
    shares: &[f64; N],
    total: f64,
) -> Option<f64> {
    let mass: f64 = low.iter().sum();
    let squares: f64 =
        zip(low, shares).map(|(low, share)| low - mass * share).map(|it| it * it).sum();
    let spread = (mass * (total - mass)).max(0.0) + 1e-9;
    (squares * total > to_beat * spread).then(|| squares * total / spread)
}
