//! Converts the paper's rules to a snapshot's form, and back.

use std::iter::zip;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::cube::{Axis, Cube};
use super::rule::{Rule, classify};
use crate::learn::vocabulary::Vocabulary;
use crate::model::{self, Condition};
use crate::record::{FieldType, Schema};

/// The `predictor` member of a `scarp-paper` snapshot.
#[derive(Serialize, Deserialize)]
pub struct Ranges {
    /// The range of each attribute that the model still uses.
    pub ranges: IndexMap<String, [f64; 2]>,
}

/// Converts a cube to a rule's conditions. A bound at the end of its field's range is left out, as
/// values beyond the range are clamped to it.
pub fn conditions(cube: &Cube, axes: &[Axis], vocabulary: &Vocabulary) -> Vec<Condition> {
    let tested = zip(&cube.0, axes).filter(|(interval, axis)| **interval != [axis.low, axis.high]);
    let conditions = tested.map(|(&[low, high], axis)| Condition {
        field: vocabulary.numbers[axis.field].name.clone(),
        at_least: (low > axis.low).then_some(low),
        at_most: (high < axis.high).then_some(high),
        or_missing: (low..=high).contains(&axis.place(f64::NAN)),
        ..Condition::default()
    });
    conditions.collect()
}

/// Classifies as the assembled model does.
pub struct Published {
    /// Each axis's `field` is an index into the schema's numbers. The index is out of bounds
    /// if the records lack that field.
    axes: Vec<Axis>,
    rules: Vec<Rule>,
}

impl Published {
    pub fn new(
        rules: &[model::Rule],
        Ranges { ranges }: &Ranges,
        schema: &Schema,
    ) -> Result<Self, String> {
        let axes = ranges.iter().map(|(name, &range)| {
            let found = schema.find(name).filter(|(field, _)| field.kind == FieldType::Number);
            let axis = Axis::new(found.map_or(usize::MAX, |(_, slot)| slot), range);
            (range[0] < range[1]).then_some(axis).ok_or(format!("the range of {name:?} is empty"))
        });
        let axes: Vec<Axis> = axes.collect::<Result<_, _>>()?;
        let restored = rules.iter().map(|rule| {
            let label = rules.iter().position(|first| first.label == rule.label).unwrap_or(0);
            let centroid: Vec<f64> = zip(ranges.keys(), &axes)
                .map(|(name, axis)| {
                    rule.prototype.get(name).copied().unwrap_or(axis.place(f64::NAN))
                })
                .collect();
            let intervals = ranges.iter().map(|(name, &[low, high])| {
                let test = rule.when.iter().find(|condition| condition.field == *name);
                test.map_or([low, high], |t| [t.at_least.unwrap_or(low), t.at_most.unwrap_or(high)])
            });
            let cube = Cube(intervals.collect());
            Rule { cube, ..Rule::point(rule.id, label as u32, &centroid, rule.support, 0) }
        });
        Ok(Self { rules: restored.collect(), axes })
    }

    /// Returns the index of the winning rule, and whether that rule covers the record.
    pub fn classify(&self, numbers: &[f64]) -> Option<(usize, bool)> {
        let value = |axis: &Axis| numbers.get(axis.field).copied().unwrap_or(f64::NAN);
        let point: Vec<f64> = self.axes.iter().map(|axis| axis.place(value(axis))).collect();
        classify(&self.rules, &point, &self.axes)
    }
}
