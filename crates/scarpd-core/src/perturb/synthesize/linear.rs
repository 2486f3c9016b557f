//! The little linear algebra that the fits need. It is written out so that every machine rounds
//! alike, which a replay needs.

use std::ops::{Add, Mul};

/// The sum of the products of two slices' entries.
#[inline]
pub fn dot<T: Copy + Default + Add<Output = T> + Mul<Output = T>>(one: &[T], other: &[T]) -> T {
    // Four independent sums are faster than one, and their order is just as deterministic.
    let length = one.len().min(other.len());
    let ((ones, rest), (others, its)) =
        (one[..length].as_chunks::<4>(), other[..length].as_chunks::<4>());
    let mut sums = [T::default(); 4];
    for (a, b) in ones.iter().zip(others) {
        sums = [
            sums[0] + a[0] * b[0],
            sums[1] + a[1] * b[1],
            sums[2] + a[2] * b[2],
            sums[3] + a[3] * b[3],
        ];
    }
    let sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    rest.iter().zip(its).fold(sum, |sum, (&a, &b)| sum + a * b)
}

#[inline(always)]
pub fn sum(values: &[f32]) -> f32 {
    // Eight independent sums are faster than one, and their order is just as deterministic.
    let (chunks, rest) = values.as_chunks::<8>();
    let sums =
        chunks.iter().fold([0.0; 8], |sums, chunk| std::array::from_fn(|i| sums[i] + chunk[i]));
    sums.iter().chain(rest).sum()
}

/// Adds `factor` times `other` to `sums`.
#[inline]
pub fn add_scaled<T: Copy + Add<Output = T> + Mul<Output = T>>(
    sums: &mut [T],
    factor: T,
    other: &[T],
) {
    sums.iter_mut().zip(other).for_each(|(sum, &it)| *sum = *sum + factor * it);
}

/// A square matrix, stored row by row, times a vector.
pub fn times(matrix: &[f32], vector: &[f32]) -> Vec<f32> {
    matrix.chunks_exact(vector.len()).map(|row| dot(row, vector)).collect()
}

/// The lower triangular factor of a symmetric, positive definite matrix.
pub struct Cholesky {
    factor: Vec<f64>,
    size: usize,
}

impl Cholesky {
    /// Only the lower triangle of `matrix` is read.
    pub fn new(mut matrix: Vec<f64>, size: usize) -> Self {
        for nth in 0..size {
            let (above, row) = matrix[..(nth + 1) * size].split_at_mut(nth * size);
            for (column, earlier) in above.chunks_exact(size).enumerate() {
                row[column] = (row[column] - dot(&row[..column], earlier)) / earlier[column];
            }
            row[nth] = (row[nth] - dot(&row[..nth], row)).max(1e-9).sqrt();
        }
        Self { factor: matrix, size }
    }

    pub fn log_determinant(&self) -> f64 {
        self.factor.iter().step_by(self.size + 1).map(|&pivot| 2.0 * libm::log(pivot)).sum()
    }

    /// The vector that the matrix takes to `target`.
    pub fn solve(&self, mut target: Vec<f64>) -> Vec<f64> {
        let rows = || self.factor.chunks_exact(self.size).enumerate();
        for (nth, row) in rows() {
            target[nth] = (target[nth] - dot(&row[..nth], &target)) / row[nth];
        }
        for (nth, row) in rows().rev() {
            let value = target[nth] / row[nth];
            target[nth] = value;
            add_scaled(&mut target[..nth], -value, row);
        }
        target
    }

    /// The diagonal of the matrix's inverse.
    pub fn inverse_diagonal(&self) -> Vec<f64> {
        let mut column = Vec::with_capacity(self.size);
        let entry = |first: usize| {
            column.clear();
            for (nth, row) in self.factor.chunks_exact(self.size).enumerate().skip(first) {
                column.push((f64::from(nth == first) - dot(&row[first..], &column)) / row[nth]);
            }
            dot(&column, &column)
        };
        (0..self.size).map(entry).collect()
    }
}
