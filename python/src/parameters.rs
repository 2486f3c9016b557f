//! A classifier's parameters, which Python sends as JSON.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use scarp::{Direction, Field, FieldType, LearnerSettings, Schema};
use serde::Deserialize;

use crate::value_error;

/// Each map's keys are the names of fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    pub learner: LearnerSettings,
    pub positive: Option<String>,
    categorical: BTreeMap<String, bool>,
    monotone: BTreeMap<String, Direction>,
    ranges: BTreeMap<String, [f64; 2]>,
    required: BTreeMap<String, bool>,
    reason_codes: BTreeMap<String, String>,
}

/// The type of each field that has been declared, by its name.
pub type Kinds = BTreeMap<String, FieldType>;

impl Parameters {
    pub fn from_json(json: &str) -> PyResult<Self> {
        let reader = &mut serde_json::Deserializer::from_str(json);
        serde_path_to_error::deserialize(reader).map_err(|error| {
            // The user did not write this JSON, so a position in it would only confuse.
            let problem = error.inner().to_string();
            let problem = problem.split(" at line ").next().unwrap_or_default();
            value_error(format!("the parameter {} is wrong: {problem}", error.path()))
        })
    }

    /// The fields whose type follows from the parameters, before any record has come.
    pub fn declared(&self) -> Kinds {
        let numbers = self.monotone.keys().chain(self.ranges.keys());
        let categories = self.categorical.iter().filter(|(_, is_one)| **is_one);
        let categories = categories.map(|(name, _)| (name.clone(), FieldType::Category));
        numbers.map(|name| (name.clone(), FieldType::Number)).chain(categories).collect()
    }

    pub fn schema(&self, kinds: &Kinds) -> PyResult<Schema> {
        let fields = kinds.iter().map(|(name, &kind)| Field {
            monotone: self.monotone.get(name).copied(),
            range: self.ranges.get(name).copied(),
            required: self.required.get(name).copied(),
            reason_code: self.reason_codes.get(name).cloned(),
            ..Field::new(name, kind)
        });
        Schema::new(fields.collect()).map_err(value_error)
    }
}
