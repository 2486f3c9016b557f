//! A stored model, ready to decide with.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use scarp::decision::{Decision, Policy, StoredModel};
use scarp::snapshot::RuleToRead;
use scarp::{Schema, Snapshot, SnapshotPredictor, Values};
use serde_json::json;

use crate::table::{DictReader, Table};
use crate::value_error;

#[pyclass(frozen, module = "scarp._native")]
pub struct Predictor {
    snapshot: Snapshot,
    schema: Schema,
    reader: DictReader,
    predictor: SnapshotPredictor,
    #[pyo3(get)]
    threshold: Option<f64>,
}

#[pymethods]
impl Predictor {
    /// `threshold` and `positive` overrule those of the model's pin.
    #[new]
    fn new(
        json: &[u8],
        threshold: Option<f64>,
        positive: Option<&str>,
        rules_only: bool,
    ) -> PyResult<Self> {
        let stored = StoredModel::from_json(json).map_err(value_error)?;
        stored.snapshot.check_values().map_err(value_error)?;
        let (schema, own) =
            (stored.schema().map_err(value_error)?, stored.policy(Policy::default()));
        let predictor = match rules_only {
            true => SnapshotPredictor::of_rules(&stored.snapshot, &schema),
            false => SnapshotPredictor::new(&stored.snapshot, &schema),
        };
        let predictor = predictor.map_err(value_error)?;
        if positive.is_some_and(|label| !predictor.knows_label(label)) {
            return Err(value_error("the model has never learnt the label that `positive` names"));
        }
        let policy = Policy {
            threshold: threshold.or(own.threshold),
            positive: positive.map(Into::into).or(own.positive),
        };
        let predictor = policy.apply(predictor).map_err(value_error)?;
        if threshold.is_some() && predictor.positive().is_none() {
            return Err(value_error("a threshold needs a label: name it with `positive`"));
        }
        // The rules' rates are then about the same label as the scores.
        let positive = predictor.positive().map(Into::into);
        Ok(Self {
            snapshot: Snapshot { positive, ..stored.snapshot },
            reader: DictReader::new(&schema),
            schema,
            predictor,
            threshold: policy.threshold,
        })
    }

    #[getter]
    fn positive(&self) -> Option<&str> {
        self.predictor.positive()
    }

    #[getter]
    fn labels(&self) -> Vec<&str> {
        self.predictor.labels().collect()
    }

    /// The rules in the order in which people read them, as a JSON list.
    fn rules(&self) -> String {
        let row = |RuleToRead { rule, rate, lift }| {
            json!({
                "rule": rule.id,
                "when": rule.in_words(),
                "label": rule.label,
                "confidence": rule.confidence,
                "support": rule.support,
                "share": rule.share,
                "rate": rate,
                "lift": lift,
            })
        };
        serde_json::Value::from_iter(self.snapshot.rules_to_read().into_iter().map(row)).to_string()
    }

    /// One decision, as JSON.
    fn decide_one(&self, record: &Bound<PyDict>) -> PyResult<Vec<u8>> {
        let (mut others, mut json) = (0, Vec::new());
        let values = self.reader.read(record, |_, _| others += 1)?;
        if others == record.len() {
            return Err(value_error(
                "the record has none of the model's fields: check the keys and their letter case",
            ));
        }
        self.write_decision(&values, &mut json);
        Ok(json)
    }

    /// A JSON list of decisions: see [`Table::read`] for the arguments.
    fn decide_table(&self, column: &Bound<PyAny>, rows: usize) -> PyResult<Vec<u8>> {
        let mut json = vec![b'['];
        Table::read(&self.schema, column, rows)?.for_each(column.py(), |row, values| {
            json.extend((row > 0).then_some(b','));
            self.write_decision(values, &mut json);
        })?;
        json.push(b']');
        Ok(json)
    }

    /// Each row's probability of each of `labels`, as the bytes of 64-bit floats. Required fields
    /// play no part, since scikit-learn has no way to give no answer.
    fn probabilities(
        &self,
        column: &Bound<PyAny>,
        rows: usize,
        labels: Vec<String>,
    ) -> PyResult<Vec<u8>> {
        let id = |label: &String| self.predictor.labels().position(|known| known == label);
        let (ids, mut floats) = (Vec::from_iter(labels.iter().map(id)), Vec::new());
        Table::read(&self.schema, column, rows)?.for_each(column.py(), |_, values| {
            let prediction = self.predictor.prediction(values);
            let row = ids.iter().map(|id| id.map_or(0.0, |id| prediction.probability(id as u32)));
            floats.extend(row.flat_map(f64::to_ne_bytes));
        })?;
        Ok(floats)
    }
}

impl Predictor {
    fn write_decision(&self, values: &Values, out: &mut Vec<u8>) {
        let answer = self.predictor.predict(values);
        serde_json::to_writer(out, &Decision::new(&answer, None, self.snapshot.model))
            .expect("a vector takes every write");
    }
}
