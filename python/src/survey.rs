//! Finds the type of field for a column from the types of its values, and what a user should know.

use foldhash::HashSet;
use pyo3::prelude::*;
use scarp::FieldType;

use crate::value::{Place, Value};
use crate::value_error;

/// With fewer texts than this, their all being different does not suggest ids.
const ENOUGH_TEXTS: usize = 50;

#[derive(Default)]
pub struct Survey {
    /// None if every value is missing or a time.
    pub kind: Option<FieldType>,
    has_times: bool,
    texts: usize,
    numbers_as_text: usize,
    distinct_texts: HashSet<isize>,
}

impl Survey {
    pub fn add(&mut self, object: &Bound<PyAny>, place: Place) -> PyResult<()> {
        let value = Value::read(object, place)?;
        if value.kind().is_some_and(|own| *self.kind.get_or_insert(own) != own) {
            return Err(value_error(format!(
                "{place} mixes numbers with text or booleans: convert it to numbers, or name it in \
                 `categorical`"
            )));
        }
        self.has_times |= matches!(value, Value::Time);
        if let Value::Text(text) = value {
            self.texts += 1;
            self.numbers_as_text +=
                usize::from(text.to_string_lossy().trim().parse::<f64>().is_ok());
            self.distinct_texts.insert(text.hash()?);
        }
        Ok(())
    }

    /// Why the column may not be learnt from as the user expects. It follows the column's name.
    pub fn warning(&self) -> Option<&'static str> {
        if self.kind.is_none() && self.has_times {
            Some(
                "is left out, as it holds dates or times: to learn from it, make numbers of it, \
                 such as the weekday or an age",
            )
        } else if self.numbers_as_text * 2 > self.texts {
            Some(
                "holds numbers as text, and is learnt as categories: convert it to numbers, or if \
                 they are codes, name it in `categorical`",
            )
        } else if self.texts >= ENOUGH_TEXTS && self.distinct_texts.len() * 10 >= self.texts * 9 {
            Some(
                "holds text that hardly repeats, such as ids or names, and a saved model would \
                 list it: drop the column",
            )
        } else {
            None
        }
    }
}
