//! One measurement's noisy counts of a field's values, among the records of one label.

use serde::{Deserialize, Serialize};

use super::cells::Grid;

/// Noisy counts over groups of a field's bins. It stays valid when the bins change: the halves of a
/// split bin share its cell, and joining two bins joins their cells.
#[derive(Clone, Serialize, Deserialize)]
pub struct Histogram {
    /// The cell of each bin. None for a bin whose records were not counted.
    pub cell_of: Vec<Option<u16>>,
    pub cells: Vec<Cell>,
    /// The number of records in the window, including those in bins that were not counted.
    pub records: f32,
    /// The histogram's weight in a fit. It starts at 1, and decays as newer histograms arrive.
    pub weight: f32,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cell {
    pub count: f32,
    /// The variance of the noise in `count`.
    pub variance: f32,
}

impl Histogram {
    /// An empty histogram, without cells.
    pub fn new(bins: usize, records: f32) -> Self {
        Self { cell_of: vec![None; bins], cells: Vec::new(), records, weight: 1.0 }
    }

    /// The field's marginal histogram: the column totals of a table of noisy counts.
    pub fn of_table(grid: &Grid, counts: &[i64], variance: f32, records: f32) -> Self {
        let (mut histogram, [height, width]) =
            (Self::new(grid.columns.len(), records), grid.shape());
        for column in 0..width {
            let bins = (0..grid.columns.len()).filter(|&bin| grid.columns[bin] as usize == column);
            let count: i64 = counts.iter().skip(column).step_by(width).sum();
            histogram.add(bins, count as f32, variance * height as f32);
        }
        histogram
    }

    /// The histogram of two cells that follows from the noisy `surplus` of the upper bins' records
    /// over the others'.
    pub fn of_halves(is_upper: &[bool], surplus: f32, variance: f32, records: f32) -> Self {
        let mut histogram = Self::new(is_upper.len(), records);
        for (side, sign) in [(false, -1.0), (true, 1.0)] {
            let bins = (0..is_upper.len()).filter(|&bin| is_upper[bin] == side);
            // Each count has a quarter of the variance, but both have the same noise.
            histogram.add(bins, (records + sign * surplus) / 2.0, variance / 2.0);
        }
        histogram
    }

    /// Adds a cell that covers these bins, and removes them from any other cell.
    pub fn add(&mut self, bins: impl IntoIterator<Item = usize>, count: f32, variance: f32) {
        bins.into_iter().for_each(|bin| self.cell_of[bin] = Some(self.cells.len() as u16));
        self.cells.push(Cell { count, variance });
    }

    pub fn split_bin(&mut self, bin: usize) {
        self.cell_of.insert(bin, self.cell_of[bin]);
    }

    /// Removes `bin`, whose values belong to the bin `into` from now on.
    pub fn remove_bin(&mut self, bin: usize, into: usize) {
        let (gone, kept) = (self.cell_of[bin], self.cell_of[into]);
        if let (Some(gone), Some(kept)) = (gone, kept)
            && gone != kept
        {
            let gone = std::mem::take(&mut self.cells[gone as usize]);
            self.cells[kept as usize].count += gone.count;
            self.cells[kept as usize].variance += gone.variance;
        }
        for cell in self.cell_of.iter_mut().filter(|cell| [gone, kept].contains(cell)) {
            *cell = gone.and(kept);
        }
        self.cell_of.remove(bin);
    }

    /// Each cell that has bins, with those bins.
    pub fn groups(&self) -> Vec<(Cell, Vec<usize>)> {
        let mut groups = Vec::from_iter(self.cells.iter().map(|&cell| (cell, Vec::new())));
        for (bin, cell) in self.cell_of.iter().enumerate() {
            cell.iter().for_each(|&cell| groups[cell as usize].1.push(bin));
        }
        groups.retain(|(_, bins)| !bins.is_empty());
        groups
    }

    /// A rough estimate of the shares from this histogram alone. A cell's count is divided among
    /// its bins in proportion to `shares`, smoothed a little.
    pub fn rough_shares(&self, shares: &[f32]) -> Vec<f32> {
        let mut rough = shares.to_vec();
        for (Cell { count, variance }, bins) in self.groups() {
            let weight = |bin: usize| shares[bin] + 1e-3;
            let total: f32 = bins.iter().map(|&bin| weight(bin)).sum();
            let share = (count - variance.sqrt()).max(0.0) / self.records;
            bins.iter().for_each(|&bin| rough[bin] = share * weight(bin) / total);
        }
        rough
    }
}
