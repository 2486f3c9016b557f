//! A simple predictor for finding revealing columns: it bins its input, and predicts the target's
//! mean or commonest value in each bin (a *cell*).

use std::borrow::Cow;
use std::cell::OnceCell;

use foldhash::HashMap;

use super::{Column, dot, normalized};

/// With fewer held-out rows, or fewer errors to save, a high score could be luck.
const MIN_SCORED: usize = 12;
const MIN_ERRORS: f64 = 8.0;
/// A numeric column with at most this many distinct values is also predicted as if it were
/// categorical.
const FEW_VALUES: usize = 32;
const SMALL_SAMPLE: std::ops::Range<usize> = MIN_SCORED..3000;

/// A column with its ranks, which are worked out when they are first needed.
pub struct Ranked<'a> {
    column: &'a Column,
    /// The rows that have a value, and their normalized ranks.
    rows: Vec<usize>,
    ranks: OnceCell<Vec<f64>>,
}

impl<'a> Ranked<'a> {
    pub fn new(column: &'a Column) -> Self {
        let has_number = |&row: &usize| !column.is_category && !column.values[row].is_nan();
        let rows = (0..column.values.len()).filter(has_number).collect();
        Self { column, rows, ranks: OnceCell::new() }
    }

    /// The squared rank correlation of two numeric columns. It finds a copied column in a sample
    /// that is too small for binning. For a larger sample it returns 0.
    pub fn r2(&self, other: &Self) -> f64 {
        let has_both =
            |&row: &usize| !other.column.is_category && !other.column.values[row].is_nan();
        let rows = Vec::from_iter(self.rows.iter().copied().filter(has_both));
        if !SMALL_SAMPLE.contains(&rows.len()) {
            return 0.0;
        }
        dot(&self.among(&rows), &other.among(&rows)).powi(2)
    }

    /// The normalized ranks among some of the rows that have a value.
    fn among(&self, rows: &[usize]) -> Cow<'_, [f64]> {
        let rank = || {
            let values = rows.iter().map(|&row| self.column.values[row]);
            normalized(Column::of_numbers(values).ranks().into_iter())
        };
        if rows.len() == self.rows.len() {
            self.ranks.get_or_init(rank).into()
        } else {
            rank().into()
        }
    }
}

/// Each row's bin, here called a cell. Cell 0 holds the missing values.
pub struct Cells {
    of_row: Vec<u32>,
    count: usize,
}

impl Cells {
    /// Narrow quantile bins, in which a common value has a bin to itself.
    pub fn fine(column: &Column) -> Self {
        Self::new(column, (column.values.len() / 6).clamp(4, 400))
    }

    /// One bin for each value of a categorical column, or about `most` quantile bins for a numeric
    /// one.
    pub fn new(column: &Column, most: usize) -> Self {
        let size = if column.is_category { 1 } else { column.values.len().div_ceil(most) };
        let groups = column.groups();
        let size = if groups.len() <= most { 1 } else { size };
        let (mut of_row, mut cell, mut filled) = (vec![0; column.values.len()], 0, size);
        for group in groups {
            if filled >= size || group.len() >= size {
                (cell, filled) = (cell + 1, 0);
            }
            filled += group.len();
            group.iter().for_each(|&row| of_row[row] = cell);
        }
        Self { of_row, count: cell as usize + 1 }
    }

    /// The cross product of two binnings. None if most of its bins would be empty.
    pub fn crossed(&self, other: &Self) -> Option<Self> {
        let count = Some(self.count * other.count).filter(|&it| it <= 4 * self.of_row.len())?;
        let pairs = self.of_row.iter().zip(&other.of_row);
        Some(Self { of_row: pairs.map(|(a, b)| a * other.count as u32 + b).collect(), count })
    }
}

/// A sensitive column, to be predicted.
pub struct Target {
    /// The rows that a predictor is fitted to. Each has a value in this column.
    fitted: Vec<usize>,
    /// The rows that a predictor is scored on. Each has a value in this column.
    scored: Vec<usize>,
    /// Two forms of a numeric column: its values, and its ranks, which are robust to outliers.
    scales: Vec<Vec<f64>>,
    /// Each row's class, if the column has few values.
    classes: Option<Cells>,
}

impl Target {
    pub fn new(column: &Column, held_out: &[bool]) -> Self {
        let rows = (0..held_out.len()).filter(|&row| !column.values[row].is_nan());
        let (scored, fitted) = rows.partition(|&row| held_out[row]);
        let has_classes = column.is_category || column.groups().len() <= FEW_VALUES;
        Self {
            fitted,
            scored,
            scales: if column.is_category {
                Vec::new()
            } else {
                vec![column.values.clone(), column.ranks()]
            },
            classes: has_classes.then(|| Cells::new(column, FEW_VALUES)),
        }
    }

    /// The best of the R² and the share of errors saved, when predicting from these cells.
    pub fn score(&self, input: &Cells) -> f64 {
        if self.scored.len() < MIN_SCORED {
            return 0.0;
        }
        let by_class = self.classes.iter().map(|classes| self.errors_saved(classes, input));
        self.scales.iter().map(|values| self.r2(values, input)).chain(by_class).fold(0.0, f64::max)
    }

    fn r2(&self, values: &[f64], input: &Cells) -> f64 {
        let mean =
            |rows: &[usize]| rows.iter().map(|&row| values[row]).sum::<f64>() / rows.len() as f64;
        let mut sums = vec![(0.0, 0.0); input.count];
        for &row in &self.fitted {
            let (count, sum) = &mut sums[input.of_row[row] as usize];
            (*count, *sum) = (*count + 1.0, *sum + values[row]);
        }
        let (usual, centre) = (mean(&self.fitted), mean(&self.scored));
        let (mut left, mut all) = (0.0, 0.0);
        for &row in &self.scored {
            let (count, sum) = sums[input.of_row[row] as usize];
            left += (values[row] - if count > 0.0 { sum / count } else { usual }).powi(2);
            all += (values[row] - centre).powi(2);
        }
        // Floating-point rounding can make `all` positive for a constant, so compare the values.
        let varies = self.scored.iter().any(|&row| values[row] != values[self.scored[0]]);
        if varies { 1.0 - left / all } else { 0.0 }
    }

    fn errors_saved(&self, classes: &Cells, input: &Cells) -> f64 {
        let (mut counts, mut totals) = (HashMap::<_, u32>::default(), vec![0; classes.count]);
        let mut commonest = vec![(0, 0); input.count];
        for &row in &self.fitted {
            let (cell, class) = (input.of_row[row] as usize, classes.of_row[row]);
            let count = counts.entry((cell, class)).or_default();
            *count += 1;
            commonest[cell] = commonest[cell].max((*count, class));
            totals[class as usize] += 1;
        }
        let usual = (0..classes.count).max_by_key(|&class| totals[class]).unwrap_or(0) as u32;
        let (mut left, mut all) = (0.0, 0.0);
        for &row in &self.scored {
            let (count, class) = commonest[input.of_row[row] as usize];
            left += f64::from(classes.of_row[row] != if count > 0 { class } else { usual });
            all += f64::from(classes.of_row[row] != usual);
        }
        if all >= MIN_ERRORS { 1.0 - left / all } else { 0.0 }
    }
}
