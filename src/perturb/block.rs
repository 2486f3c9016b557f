//! Claim: of a sensitive field, only each window's sum is disclosed. With epsilon, each value of
//! each sensitive field has epsilon-differential privacy; whether it is missing has none.
//!
//! A sum hides a value only among unlike values of other people.

use super::noise::Noise;
use super::window::Window;

/// One row, which every record of the window gets.
pub fn publish(window: &Window, noise: Option<&Noise>, out: &mut Vec<f64>) {
    let least = window.rows().count().div_ceil(2).max(3);
    out.extend((0..window.columns).map(|column| match noise {
        Some(noise) if window.present(column).count() >= least => noise.mean(window, column),
        Some(_) => f64::NAN,
        None => window.mean(column, least),
    }));
}
