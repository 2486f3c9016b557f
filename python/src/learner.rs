//! A [`Classifier`] whose fields are declared as their first values come.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::sync::{Mutex, MutexGuard};

use pyo3::exceptions::{PyRuntimeError, PyUserWarning};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyBytes, PyDict, PyList, PyType};
use scarp::metrics::LabelOrder;
use scarp::{Classifier, FieldType, Text};

use crate::parameters::{Kinds, Parameters};
use crate::survey::Survey;
use crate::table::{DictReader, Table};
use crate::value::{Place, Value};
use crate::value_error;

#[pyclass(frozen, module = "scarp._native")]
pub struct Learner {
    /// The JSON that `State::parameters` was read from.
    #[pyo3(get)]
    parameters: String,
    state: Mutex<State>,
}

struct State {
    parameters: Parameters,
    kinds: Kinds,
    classifier: Classifier,
    reader: DictReader,
    /// The columns that the user has been warned of.
    warned: BTreeSet<String>,
}

/// What is pickled beside the parameters: the fields' types as JSON, and the saved classifier.
type Saved<'py> = (String, Bound<'py, PyBytes>);

#[pymethods]
impl Learner {
    #[new]
    #[pyo3(signature = (parameters, saved=None))]
    fn new(parameters: String, saved: Option<Saved>) -> PyResult<Self> {
        let read = Parameters::from_json(&parameters)?;
        let kinds = match &saved {
            Some((kinds, _)) => serde_json::from_str(kinds).map_err(value_error)?,
            None => read.declared(),
        };
        let schema = read.schema(&kinds)?;
        let classifier = match &saved {
            Some((_, bytes)) => Classifier::restore(bytes.as_bytes(), &schema, &read.learner),
            None => Classifier::with_settings(&schema, &read.learner),
        };
        let state = State {
            classifier: classifier.map_err(value_error)?.with_positive(read.positive.as_deref()),
            parameters: read,
            kinds,
            reader: DictReader::new(&schema),
            warned: BTreeSet::new(),
        };
        Ok(Self { parameters, state: Mutex::new(state) })
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyType>, (&str, Saved<'py>))> {
        let state = &*self.lock(py)?;
        let kinds = serde_json::to_string(&state.kinds).map_err(value_error)?;
        let saved = (kinds, PyBytes::new(py, &state.classifier.save()));
        Ok((py.get_type::<Self>(), (&self.parameters, saved)))
    }

    /// River measures a model's memory with this. The saved size is close to it.
    fn __sizeof__(&self, py: Python) -> PyResult<usize> {
        Ok(self.lock(py)?.classifier.save().len())
    }

    /// Learns from a table: see [`Table::read`] for `column`. Nothing is learnt if any value is
    /// refused. With `mixes_sorted`, rows that are sorted by their label are learnt in another order.
    fn learn_table(
        &self,
        names: Vec<String>,
        categorical: Vec<String>,
        column: &Bound<PyAny>,
        labels: Vec<Option<String>>,
        mixes_sorted: bool,
    ) -> PyResult<()> {
        let py = column.py();
        let state = &mut *self.lock(py)?;
        let mut kinds = state.kinds.clone();
        for name in names {
            if kinds.contains_key(&name) {
                continue;
            }
            let kind = if categorical.contains(&name) {
                Some(FieldType::Category)
            } else {
                let values: Bound<PyList> = column.call1((&name,))?.extract()?;
                let mut survey = Survey::default();
                for (row, object) in values.iter().enumerate() {
                    survey.add(&object, Place { column: Some(&name), row: Some(row) })?;
                }
                state.warn(py, &name, &survey, 3)?;
                survey.kind
            };
            kinds.extend(kind.map(|kind| (name, kind)));
        }
        let table = Table::read(&state.parameters.schema(&kinds)?, column, labels.len())?;
        state.declare(kinds)?;
        let mut order = Vec::from_iter(0..labels.len());
        if mixes_sorted && is_sorted(&labels) {
            order.sort_by_key(|&row| scrambled(row));
        }
        let classifier = &mut state.classifier;
        classifier.catch_up();
        table.for_each_of(py, &order, |row, values| match &labels[row] {
            Some(label) => classifier.learn(values, label).expect("the table fits the schema"),
            None => classifier.skip(),
        })
    }

    /// Returns the label's text, or None if the label is missing and so nothing was learnt.
    fn learn_one(&self, record: &Bound<PyDict>, label: &Bound<PyAny>) -> PyResult<Option<String>> {
        let place = Place { column: None, row: None };
        let label = Value::read(label, place)?.label(place)?;
        let state = &mut *self.lock(record.py())?;
        let Some(label) = label else {
            state.classifier.skip();
            return Ok(None);
        };
        let (mut others, mut found) = (Vec::new(), Kinds::new());
        let mut values =
            state.reader.read(record, |name, it| others.push((name.to_owned(), it.clone())))?;
        for (name, object) in others {
            let mut survey = Survey::default();
            survey.add(&object, Place { column: Some(&name), row: None })?;
            state.warn(record.py(), &name, &survey, 2)?;
            found.extend(survey.kind.map(|kind| (name, kind)));
        }
        if !found.is_empty() {
            found.extend(state.kinds.clone());
            // The record is read first, so that one which is refused declares no field.
            values = DictReader::new(&state.parameters.schema(&found)?).read(record, |_, _| ())?;
            state.declare(found)?;
        }
        state.classifier.learn(&values, &label).map_err(value_error)?;
        Ok(Some(label.into()))
    }

    /// The probability of each label's text, less those that are negligible.
    fn predict_one<'py>(&self, record: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
        let state = &mut *self.lock(record.py())?;
        let values = state.reader.read(record, |_, _| ())?;
        let predicted = state.classifier.predict(&values).map_err(value_error)?;
        let answer = PyDict::new(record.py());
        for (label, probability) in predicted.into_iter().flat_map(|it| it.probabilities) {
            answer.set_item(label, probability)?;
        }
        Ok(answer)
    }

    /// The snapshot as JSON: whole, or cut down to the size that scarpd publishes.
    fn snapshot(&self, py: Python, fits_in_a_message: bool) -> PyResult<Vec<u8>> {
        // Only an exclusive reference to a classifier may be used without the GIL.
        let classifier = &mut self.lock(py)?.classifier;
        py.detach(move || match fits_in_a_message {
            true => Ok(classifier.snapshot().to_json()),
            false => serde_json::to_vec(&classifier.snapshot()).map_err(value_error),
        })
    }

    fn warnings(&self, py: Python) -> PyResult<Vec<String>> {
        Ok(self.lock(py)?.classifier.warnings())
    }
}

impl Learner {
    fn lock(&self, py: Python) -> PyResult<MutexGuard<'_, State>> {
        self.state.lock_py_attached(py).map_err(|_| {
            PyRuntimeError::new_err("the classifier failed in an earlier call: fit it again")
        })
    }
}

impl State {
    /// Gives the survey's warning, once for each column. The user's code is `stack_level` Python
    /// frames up.
    fn warn(&mut self, py: Python, name: &str, survey: &Survey, stack_level: i32) -> PyResult<()> {
        let Some(warning) = survey.warning().filter(|_| self.warned.insert(name.into())) else {
            return Ok(());
        };
        let message = CString::new(format!("the column {name:?} {warning}"))?;
        PyErr::warn(py, &py.get_type::<PyUserWarning>(), &message, stack_level)
    }

    /// `kinds` has the fields that are declared already, and any new ones.
    fn declare(&mut self, kinds: Kinds) -> PyResult<()> {
        if kinds != self.kinds {
            let schema = self.parameters.schema(&kinds)?;
            self.classifier.widen(&schema).map_err(value_error)?;
            (self.kinds, self.reader) = (kinds, DictReader::new(&schema));
        }
        Ok(())
    }
}

fn is_sorted(labels: &[Option<String>]) -> bool {
    let mut order = LabelOrder::default();
    labels.iter().flatten().for_each(|label| order.add(&Text::new(label)));
    order.is_sorted()
}

/// A sort key that shuffles rows alike on every machine. It is SplitMix64's mixing step.
fn scrambled(row: usize) -> u64 {
    let bits = (row as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
