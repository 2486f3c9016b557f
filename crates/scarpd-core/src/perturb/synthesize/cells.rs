//! Joins bins into the cells of a table, so that each cell's count stands above the noise.

use serde::{Deserialize, Serialize};

use super::bins::Bins;

/// The columns that a table cross-tabulates a sensitive field with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Context {
    None,
    One(usize),
    /// Two columns, with one bin for each pair of their bins. The first column's bin varies
    /// fastest.
    Two(usize, usize),
}

impl Context {
    pub fn columns(self) -> [Option<usize>; 2] {
        match self {
            Self::None => [None, None],
            Self::One(column) => [Some(column), None],
            Self::Two(first, second) => [Some(first), Some(second)],
        }
    }

    /// The number of bins in each of the context's two columns, or 1 where there is no such column.
    pub fn sizes(self, bins: &[Bins]) -> [usize; 2] {
        self.columns()
            .map(|column| column.map_or(1, |column| bins.get(column).map_or(0, Bins::count)))
    }

    /// A record's bin in this context. `bin_in` gives the record's bin in a column, and `stride` is
    /// the number of bins in the context's first column.
    #[inline]
    pub fn bin(self, bin_in: impl Fn(usize) -> u8, stride: usize) -> usize {
        match self {
            Self::None => 0,
            Self::One(column) => bin_in(column) as usize,
            Self::Two(first, second) => bin_in(first) as usize + bin_in(second) as usize * stride,
        }
    }
}

/// The layout of a contingency table: one sensitive field by its context, which is up to two other
/// columns.
#[derive(Clone, Serialize, Deserialize)]
pub struct Grid {
    pub field: usize,
    pub context: Context,
    /// For each bin of the context, the table row that it is counted in.
    pub rows: Vec<u8>,
    /// The rows come in this many layers, one for each group of the context's second column.
    pub layers: u8,
    /// For each bin of the field, the table column that it is counted in.
    pub columns: Vec<u8>,
}

impl Grid {
    /// The number of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        [group_count(&self.rows), group_count(&self.columns)]
    }

    /// Sums `by_bin`, which has an entry for each (context bin, field bin), into this table's
    /// cells.
    pub fn sum<T: Copy + Default + std::ops::AddAssign>(&self, by_bin: &[T]) -> Vec<T> {
        let [height, width] = self.shape();
        let mut cells = vec![T::default(); height * width];
        let mut by_row = vec![T::default(); height * self.columns.len()];
        for (entries, &row) in by_bin.chunks_exact(self.columns.len()).zip(&self.rows) {
            let sums = &mut by_row[row as usize * self.columns.len()..];
            sums.iter_mut().zip(entries).for_each(|(sum, &entry)| *sum += entry);
        }
        for (entries, cells) in
            by_row.chunks_exact(self.columns.len()).zip(cells.chunks_exact_mut(width))
        {
            entries.iter().zip(&self.columns).for_each(|(&entry, &at)| cells[at as usize] += entry);
        }
        cells
    }
}

/// One column of a table's context, in groups of bins.
#[derive(Clone)]
pub struct Axis {
    /// For each of the column's bins, its group.
    pub of_bin: Vec<u8>,
    /// The records in each group. The last group is that of the missing value.
    masses: Vec<f32>,
    is_ordered: bool,
}

impl Axis {
    /// An axis with a group for each bin.
    pub fn new(masses: Vec<f32>, is_ordered: bool) -> Self {
        Self { of_bin: (0..masses.len() as u8).collect(), masses, is_ordered }
    }

    /// An axis with up to `count` groups, and one for the missing value.
    pub fn joined(&self, count: usize, phase: f32) -> Self {
        let groups = groups(&self.masses, self.is_ordered, count, phase, true);
        let mut masses = vec![0.0; group_count(&groups)];
        groups.iter().zip(&self.masses).for_each(|(&group, mass)| masses[group as usize] += mass);
        let of_bin = self.of_bin.iter().map(|&group| groups[group as usize]).collect();
        Self { of_bin, masses, is_ordered: self.is_ordered }
    }

    /// For each of this axis's groups, one of about `count` coarser ones.
    pub fn groups(&self, count: usize, phase: f32) -> Vec<u8> {
        match count {
            1 => vec![0; self.masses.len()],
            _ => groups(&self.masses, self.is_ordered, count, phase, false),
        }
    }
}

/// A row for each pair of an inner and an outer group. The inner one varies fastest.
pub fn crossed(inner: &[u8], outer: &[u8]) -> Vec<u8> {
    let height = group_count(inner) as u8;
    outer.iter().flat_map(|layer| inner.iter().map(move |row| layer * height + row)).collect()
}

pub fn group_count(groups: &[u8]) -> usize {
    groups.iter().max().map_or(0, |&last| last as usize + 1)
}

/// Returns a group index for each of a column's bins. There are up to `count` groups, and one more
/// for the missing value if `missing_apart` is set or many values are missing.
pub fn groups(
    masses: &[f32],
    is_ordered: bool,
    count: usize,
    phase: f32,
    missing_apart: bool,
) -> Vec<u8> {
    let (missing, present) = masses.split_last().expect("the missing value always has a bin");
    let mut groups =
        if is_ordered { ordered_groups(present, count, phase) } else { heaviest(present, count) };
    let is_apart = missing_apart || *missing * count as f32 * 2.0 > masses.iter().sum();
    groups.push(groups.iter().max().map_or(0, |last| last + u8::from(is_apart)));
    groups
}

/// Groups consecutive bins into runs of about equal mass, and returns each bin's group. A bin
/// heavier than a run uses up only one group. `phase`, from 0 to 1, shifts the boundaries.
pub fn ordered_groups(masses: &[f32], count: usize, phase: f32) -> Vec<u8> {
    let capped = |cap: f32| masses.iter().map(|mass| mass.min(cap)).sum::<f32>();
    let mut size = f32::MAX;
    for _ in 0..12 {
        size = (capped(size) / count as f32).max(f32::MIN_POSITIVE);
    }
    let (mut before, mut last, mut group) = ((phase - 0.5) * size * 0.8, None, 0);
    let place = |mass: &f32| {
        let mass = mass.min(size);
        let slot = (((before + mass / 2.0) / size) as usize).min(count - 1);
        group += u8::from(last.replace(slot).is_some_and(|last| last != slot));
        before += mass;
        group
    };
    masses.iter().map(place).collect()
}

/// Gives each of the bins with the most mass its own group. All other bins share the last group.
fn heaviest(masses: &[f32], count: usize) -> Vec<u8> {
    let rank = |(at, mass): (usize, &f32)| {
        let is_ahead = |(other, its): &(usize, &f32)| *its > mass || *its == mass && *other < at;
        masses.iter().enumerate().filter(is_ahead).count().min(count - 1) as u8
    };
    masses.iter().enumerate().map(rank).collect()
}
