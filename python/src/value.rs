//! Reads one Python value as a number, a category or a label, as scarpd reads it from JSON.

use std::borrow::Cow;
use std::fmt;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString};
use scarp::schema::limits;
use scarp::{Field, FieldType, Text};

use crate::value_error;

/// Where a value is, for an error's message.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// None for the label.
    pub column: Option<&'a str>,
    /// Counted from 0. None for a single record.
    pub row: Option<usize>,
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.column {
            Some(name) => write!(out, "the column {name:?}")?,
            None => write!(out, "the label")?,
        }
        self.row.map_or(Ok(()), |row| write!(out, ", at position {row},"))
    }
}

/// It may be raw, so it does not implement `Debug`.
pub enum Value<'py> {
    Missing,
    Bool(bool),
    /// Always finite.
    Float(f64),
    /// Kept as it came, so that a long code loses no digit as a category.
    Int(Bound<'py, PyAny>),
    Text(Bound<'py, PyString>),
    /// A date or a time, which no field can hold.
    Time,
}

impl<'py> Value<'py> {
    pub fn read(object: &Bound<'py, PyAny>, place: Place) -> PyResult<Self> {
        static PLAIN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        static TIME: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if let Some(value) = Self::of_builtin(object) {
            return Ok(value);
        }
        let plain = PLAIN.import(object.py(), "scarp._values", "plain")?.call1((object,))?;
        match Self::of_builtin(&plain) {
            Some(value) => Ok(value),
            None if plain.is(TIME.import(object.py(), "scarp._values", "TIME")?) => Ok(Self::Time),
            None => Err(PyTypeError::new_err(format!(
                "{place} holds a value of type {}, and the argument must be a string, a boolean, \
                 a number or missing: convert it, or leave it out",
                object.get_type().name()?
            ))),
        }
    }

    fn of_builtin(object: &Bound<'py, PyAny>) -> Option<Self> {
        if let Ok(float) = object.cast_exact::<PyFloat>() {
            let number = float.value();
            Some(if number.is_finite() { Self::Float(number) } else { Self::Missing })
        } else if let Ok(text) = object.cast_exact::<PyString>() {
            let is_empty = text.is_empty().unwrap_or(false);
            Some(if is_empty { Self::Missing } else { Self::Text(text.clone()) })
        } else if object.is_exact_instance_of::<PyInt>() {
            Some(Self::Int(object.clone()))
        } else if let Ok(flag) = object.cast_exact::<PyBool>() {
            Some(Self::Bool(flag.is_true()))
        } else {
            object.is_none().then_some(Self::Missing)
        }
    }

    /// The type of field that holds such a value. None if it is missing, or a time.
    pub fn kind(&self) -> Option<FieldType> {
        match self {
            Self::Float(_) | Self::Int(_) => Some(FieldType::Number),
            Self::Bool(_) | Self::Text(_) => Some(FieldType::Category),
            Self::Missing | Self::Time => None,
        }
    }

    /// NaN is a missing value. A number may come as text, as it may in a record on Kafka.
    pub fn number(&self, place: Place) -> PyResult<f64> {
        let refuse = |what| {
            value_error(format!(
                "{place} holds {what}, and the model has it as a number: give a number, or None"
            ))
        };
        let number = match self {
            Self::Missing => return Ok(f64::NAN),
            Self::Float(number) => *number,
            // Only an integer beyond the range of floats fails here.
            Self::Int(int) => int.extract().unwrap_or(f64::INFINITY),
            Self::Text(text) => match text.to_string_lossy().trim() {
                "" => return Ok(f64::NAN),
                text => match text.parse::<f64>().map_err(|_| refuse("text"))? {
                    // These are the words "nan" and "inf".
                    _ if !text.contains(|c: char| c.is_ascii_digit()) => return Ok(f64::NAN),
                    number => number,
                },
            },
            Self::Bool(_) => return Err(refuse("a boolean")),
            Self::Time => return Err(refuse("a date or a time")),
        };
        if number.abs() > limits::MAGNITUDE {
            return Err(value_error(format!("{place} holds a number beyond 1e100: scale it down")));
        }
        // Adding 0 makes -0 and 0 one value.
        Ok(number + 0.0)
    }

    /// The value as a category or a label, in its canonical spelling.
    pub fn text(&self, place: Place) -> PyResult<Option<Text>> {
        let written: Cow<str> = match self {
            Self::Missing => return Ok(None),
            Self::Bool(flag) => flag.to_string().into(),
            Self::Float(number) => number.to_string().into(),
            Self::Int(int) => int.str()?.to_string().into(),
            // Python's own error would carry the text.
            Self::Text(text) => text.to_str().map(Cow::from).map_err(|_| {
                value_error(format!("{place} holds text that is not valid Unicode: decode it anew"))
            })?,
            Self::Time => {
                return Err(value_error(format!(
                    "{place} holds a date or a time: give it as text or as a number"
                )));
            }
        };
        if written.len() > limits::TEXT_BYTES {
            let most = limits::TEXT_BYTES;
            return Err(value_error(format!(
                "{place} holds text of over {most} bytes: leave free text out"
            )));
        }
        Ok(Some(Field::canonical(&written).into()))
    }

    /// Like [`text`](Self::text), but refuses a fraction: it shows a target for regression.
    pub fn label(&self, place: Place) -> PyResult<Option<Text>> {
        match self {
            Self::Float(number) if number.fract() != 0.0 => Err(value_error(format!(
                "{place} is a continuous number, and scarp predicts classes: put it into bands"
            ))),
            _ => self.text(place),
        }
    }
}

/// The text by which models know a label. None if the label is missing.
#[pyfunction]
#[pyo3(signature = (label, row=None))]
pub fn label_text(label: &Bound<PyAny>, row: Option<usize>) -> PyResult<Option<String>> {
    let place = Place { column: None, row };
    Ok(Value::read(label, place)?.label(place)?.map(String::from))
}

/// The name of the field for a key or a column. The columns of an array are `x0`, `x1` and so on.
#[pyfunction]
pub fn field_name(key: &Bound<PyAny>) -> PyResult<String> {
    let is_position = !key.is_instance_of::<PyBool>() && key.extract::<i64>().is_ok();
    Ok(format!("{}{}", if is_position { "x" } else { "" }, key.str()?))
}
