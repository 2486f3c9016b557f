//! A model's rules in words, without the values that could be those of a few records.

use std::collections::HashSet;

use scarp::Snapshot;
use scarp::snapshot::{Condition, Rule};
use scarpd_core::record::{FieldType, Schema, Text};
use serde::Serialize;

use super::MIN_RECORDS;
use super::sample::{Column, Sample, by_frequency};
use crate::tables;

/// The learner whose rules are boxes around records, so that each bound is some record's value.
const BOUNDS_ARE_VALUES: &str = "scarp-paper";

/// The category values that many records share, each with its field.
#[derive(Default)]
pub struct CommonValues(HashSet<(String, Text)>);

impl CommonValues {
    pub fn add(&mut self, schema: &Schema, sample: &Sample) {
        for (slot, field) in schema.categories().iter().enumerate() {
            if let Column::Categories(values) = sample.column(FieldType::Category, slot) {
                let common = by_frequency(&values).into_iter().filter(|it| it.1 >= MIN_RECORDS);
                self.0.extend(common.map(|(value, _)| (field.name.clone(), value.clone())));
            }
        }
    }
}

#[derive(Serialize)]
pub struct ShownRule {
    pub id: u64,
    pub label: Text,
    pub confidence: f64,
    pub support: u64,
    pub share: Option<f64>,
    pub when: String,
}

/// The rules in the order of [`tables::rules`].
pub fn shown_rules(snapshot: &Snapshot, common: &CommonValues) -> Vec<ShownRule> {
    let show = |mut rule: Rule| {
        for condition in &mut rule.when {
            hide_rare_values(condition, common);
            if snapshot.learner == BOUNDS_ARE_VALUES {
                round_bounds(condition);
            }
        }
        // `support` counts only the records that have the rule's label.
        let rests_on_few = (rule.support as f64) < MIN_RECORDS as f64 * rule.confidence;
        let when = match rests_on_few && !rule.when.is_empty() {
            true => format!("(not shown, as it rests on under {MIN_RECORDS} records)"),
            false => tables::when(snapshot, &rule),
        };
        let Rule { id, label, confidence, support, share, .. } = rule;
        ShownRule { id, label, confidence, support, share, when }
    };
    snapshot.rules_to_read().into_iter().map(|it| show(it.rule)).collect()
}

/// Says how [`shown_rules`] differ from the model's own.
pub fn shown_rule_notes(snapshot: &Snapshot) -> String {
    let bounds = match snapshot.learner == BOUNDS_ARE_VALUES {
        true => ", and the bounds are rounded to two digits",
        false => "",
    };
    format!(
        "A category's value is named only if {MIN_RECORDS} records of this report's data have \
         it{bounds}. The command \"scarpd model show\" prints the rules whole."
    )
}

fn hide_rare_values(
    Condition { field, one_of, not_in, .. }: &mut Condition,
    common: &CommonValues,
) {
    for values in one_of.iter_mut().chain(not_in) {
        let listed = values.len();
        values.retain(|value| common.0.contains(&(field.clone(), value.clone())));
        values.extend(match listed - values.len() {
            0 => None,
            1 => Some("(a value not shown)".into()),
            hidden => Some(format!("(any of {hidden} values not shown)").into()),
        });
    }
}

fn round_bounds(Condition { above, at_least, at_most, .. }: &mut Condition) {
    for bound in [above, at_least, at_most].into_iter().flatten() {
        *bound = format!("{bound:.1e}").parse().unwrap_or(0.0);
    }
}
