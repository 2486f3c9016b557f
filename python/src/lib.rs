//! The module `scarp._native`: carries Python's values to the `scarp` crate, and its answers back.
//! `scarp/_native.pyi` has the types of all that is exported here.
//!
//! Values may be raw, so an error names a column and a row, and never quotes a value.

#![forbid(unsafe_code)]

mod learner;
mod model;
mod parameters;
mod survey;
mod table;
mod value;

use std::fmt::Display;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{learner::Learner, model::Predictor, value::field_name, value::label_text};

    #[pymodule_export]
    const MAX_LABELS: usize = scarp::schema::limits::LABELS;
}

fn value_error(problem: impl Display) -> PyErr {
    PyValueError::new_err(problem.to_string())
}
