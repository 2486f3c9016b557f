//! Copies a dict, or the columns of a table, into the layout of a schema.

use std::borrow::Cow;

use foldhash::HashMap;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};
use scarp::{FieldType, Record, Schema, Text, Values};

use crate::value::{Place, Value, field_name};

/// Rows between two looks for Ctrl-C.
const ROWS_BETWEEN_SIGNALS: usize = 2048;

/// A table's values. It holds no Python object, so it can be read without the GIL.
pub struct Table {
    rows: usize,
    numbers: Vec<Vec<f64>>,
    categories: Vec<Vec<Option<Text>>>,
}

impl Table {
    /// `column` is called with each field's name, and returns a list of `rows` values, or None if
    /// the table lacks the field. Only one such list is held at a time.
    pub fn read(schema: &Schema, column: &Bound<PyAny>, rows: usize) -> PyResult<Self> {
        let numbers = schema.numbers().iter().map(|field| {
            read_column(column, &field.name, rows, |value, place| value.number(place))
        });
        let categories = schema
            .categories()
            .iter()
            .map(|field| read_column(column, &field.name, rows, |value, place| value.text(place)));
        Ok(Self {
            rows,
            numbers: numbers.collect::<PyResult<_>>()?,
            categories: categories.collect::<PyResult<_>>()?,
        })
    }

    /// Visits every row in its order, without the GIL.
    pub fn for_each(&self, py: Python, visit: impl FnMut(usize, &Values) + Send) -> PyResult<()> {
        self.for_each_of(py, &Vec::from_iter(0..self.rows), visit)
    }

    /// Visits the rows at these positions, without the GIL.
    pub fn for_each_of(
        &self,
        py: Python,
        positions: &[usize],
        mut visit: impl FnMut(usize, &Values) + Send,
    ) -> PyResult<()> {
        let mut values = Values::default();
        for positions in positions.chunks(ROWS_BETWEEN_SIGNALS) {
            py.check_signals()?;
            py.detach(|| {
                for &row in positions {
                    values.numbers.clear();
                    values.numbers.extend(self.numbers.iter().map(|column| column[row]));
                    values.categories.clear();
                    values.categories.extend(self.categories.iter().map(|it| it[row].clone()));
                    visit(row, &values);
                }
            });
        }
        Ok(())
    }
}

fn read_column<T>(
    column: &Bound<PyAny>,
    name: &str,
    rows: usize,
    convert: impl Fn(Value, Place) -> PyResult<T>,
) -> PyResult<Vec<T>> {
    let list: Option<Bound<PyList>> = column.call1((name,))?.extract()?;
    let cell = |row| {
        let place = Place { column: Some(name), row: Some(row) };
        let value = list.as_ref().map(|list| Value::read(&list.get_item(row)?, place));
        convert(value.transpose()?.unwrap_or(Value::Missing), place)
    };
    (0..rows).map(cell).collect()
}

/// Reads dicts into the layout of one schema.
pub struct DictReader {
    slots: HashMap<String, (FieldType, usize)>,
    all_missing: Values,
}

impl DictReader {
    pub fn new(schema: &Schema) -> Self {
        let slots = schema.fields().map(|(field, slot)| (field.name.clone(), (field.kind, slot)));
        let mut blank = Record::default();
        blank.clear(schema);
        Self { slots: slots.collect(), all_missing: blank.values }
    }

    /// An absent key is a missing value. `other` gets each item that the schema has no field for.
    pub fn read<'py>(
        &self,
        record: &Bound<'py, PyDict>,
        mut other: impl FnMut(&str, &Bound<'py, PyAny>),
    ) -> PyResult<Values> {
        let mut values = self.all_missing.clone();
        for (key, object) in record {
            let name: Cow<str> = match key.cast::<PyString>() {
                Ok(text) => text.to_str()?.into(),
                Err(_) => field_name(&key)?.into(),
            };
            let Some(&(kind, slot)) = self.slots.get(&*name) else {
                other(&name, &object);
                continue;
            };
            let place = Place { column: Some(&name), row: None };
            let value = Value::read(&object, place)?;
            match kind {
                FieldType::Number => values.numbers[slot] = value.number(place)?,
                _ => values.categories[slot] = value.text(place)?,
            }
        }
        Ok(values)
    }
}
