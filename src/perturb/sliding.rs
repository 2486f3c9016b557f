//! Claim: none. Two neighbouring means differ by one value in and one out, so the output alone
//! gives the input back. It is here because it is the method of Trambadiya and Bhanodia.

use super::window::Window;

/// The row of the window's first record: each field's mean over that record and those after it.
pub fn publish(window: &Window, out: &mut Vec<f64>) {
    // The mean of a single value would be that value.
    out.extend((0..window.columns).map(|column| window.mean(column, 2)));
}
