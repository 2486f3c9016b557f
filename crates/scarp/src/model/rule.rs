//! A rule as people read it, in one form for all learners.

use std::borrow::{Borrow, Cow};

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use crate::record::{Field, Text};

/// In a reason, a list of values that takes more bytes than this is cut to the record's own value.
const BRIEF_LIST_BYTES: usize = 256;

/// One rule of a snapshot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub id: u64,
    pub label: Text,
    pub confidence: f64,
    /// How many of the records counted for this rule have the rule's label.
    pub support: u64,
    /// The share of the recent records that this rule has answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<f64>,
    /// The probability of each label that the rule has seen. If it has seen only its own label, the
    /// other labels share the remaining probability evenly.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub probabilities: IndexMap<Text, f64>,
    /// The rule's typical record, by the name of each number field.
    #[serde(default)]
    pub prototype: IndexMap<String, f64>,
    /// The rule's conditions, at most one for each field. A record must meet them all.
    pub when: Vec<Condition>,
}

impl Rule {
    /// The probability that the rule gives `label`. `labels` is how many labels the model knows.
    pub fn probability(&self, label: &str, labels: usize) -> f64 {
        match self.probabilities.get(label) {
            Some(&stated) => stated,
            None if label == self.label => self.confidence,
            None if self.probabilities.len() > 1 => 0.0,
            None => (1.0 - self.confidence) / labels.saturating_sub(1).max(1) as f64,
        }
    }

    pub fn in_words(&self) -> String {
        in_words(&self.when)
    }

    /// Gives its labels and values their canonical spelling.
    pub(crate) fn respell(&mut self) {
        self.label = Field::canonical(&self.label).into();
        let before = self.probabilities.len();
        respell_shares(&mut self.probabilities);
        if self.probabilities.len() < before {
            self.confidence = self.probabilities.get(&self.label).map_or(self.confidence, |it| *it);
        }
        for Condition { one_of, not_in, .. } in &mut self.when {
            one_of.iter_mut().chain(not_in).for_each(respell_list);
        }
    }
}

/// Gives the labels their canonical spelling, and adds up the shares of those that then coincide.
pub(super) fn respell_shares(shares: &mut IndexMap<Text, f64>) {
    for (label, share) in std::mem::take(shares) {
        *shares.entry(Field::canonical(&label).into()).or_default() += share;
    }
}

pub(super) fn respell_list(values: &mut Vec<Text>) {
    let distinct: IndexSet<Text> = values.iter().map(|it| Field::canonical(it).into()).collect();
    *values = distinct.into_iter().collect();
}

/// A test of one field. Unknown keys are refused, as skipping one would widen the rule.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    pub field: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub above: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_least: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_most: Option<f64>,
    #[serde(default, rename = "in", skip_serializing_if = "Option::is_none")]
    pub one_of: Option<Vec<Text>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_in: Option<Vec<Text>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub or_missing: bool,
}

impl Condition {
    /// Whether a numeric value meets the condition. NaN is a missing value.
    pub fn passes_number(&self, value: f64) -> bool {
        if value.is_nan() {
            return self.or_missing;
        }
        self.above.is_none_or(|bound| value > bound)
            && self.at_least.is_none_or(|bound| value >= bound)
            && self.at_most.is_none_or(|bound| value <= bound)
    }

    pub fn passes_category(&self, value: Option<&Text>) -> bool {
        value.map_or(self.or_missing, |value| {
            self.one_of.as_ref().is_none_or(|values| values.contains(value))
                && self.not_in.as_ref().is_none_or(|values| !values.contains(value))
        })
    }

    /// Whether the condition lists too many values to repeat in every answer.
    pub fn has_long_list(&self) -> bool {
        let values = self.one_of.iter().chain(&self.not_in).flatten();
        let mut bytes = values.scan(0, |bytes, value| {
            *bytes += value.len() + 3;
            Some(*bytes)
        });
        bytes.any(|bytes| bytes > BRIEF_LIST_BYTES)
    }

    /// The condition as it appears in the reason for a record with this value. A long list is cut
    /// to that value.
    pub fn briefly(&self, value: Option<&Text>) -> Cow<'_, Self> {
        match self.has_long_list() {
            true => Cow::Owned(Self::equal_to(&self.field, value)),
            false => Cow::Borrowed(self),
        }
    }

    /// The condition that a category field equals `value`, or is missing if `value` is None.
    pub(crate) fn equal_to(field: &str, value: Option<&Text>) -> Self {
        let (one_of, or_missing) = (Some(Vec::from_iter(value.cloned())), value.is_none());
        Self { field: field.into(), one_of, or_missing, ..Self::default() }
    }

    /// The negation of the bound that `value` fails, as `[above, at_most]`. None if the value is
    /// missing.
    pub(crate) fn opposite_at(&self, value: f64) -> Option<[Option<f64>; 2]> {
        let at_most = self.above.filter(|&bound| value <= bound);
        let above = self.at_most.filter(|&bound| value > bound);
        at_most.or(above).map(|_| [above, at_most])
    }

    pub fn tests_a_number(&self) -> bool {
        self.above.or(self.at_least).or(self.at_most).is_some()
    }

    pub fn tests_a_category(&self) -> bool {
        self.one_of.is_some() || self.not_in.is_some()
    }

    pub fn in_words(&self) -> String {
        if self.or_missing && self.one_of.as_ref().is_some_and(Vec::is_empty) {
            return format!("{} is missing", self.field);
        }
        let bounds = [("over", self.above), ("at least", self.at_least), ("at most", self.at_most)];
        let mut parts: Vec<String> = bounds
            .into_iter()
            .filter_map(|(words, bound)| Some(format!("{words} {}", number_in_words(bound?))))
            .collect();
        parts.extend(self.one_of.as_ref().map(|values| values.join(" or ")));
        parts.extend(self.not_in.as_deref().map(|values| match values {
            [value] => format!("not {value}"),
            _ => format!("neither {}", values.join(" nor ")),
        }));
        let missing = match (self.or_missing, self.not_in.is_some()) {
            (false, _) => "",
            (true, false) => " or missing",
            // "Not clerk or missing" would read as excluding both.
            (true, true) => " (or is missing)",
        };
        format!("{} is {}{missing}", self.field, parts.join(" and "))
    }
}

/// The conditions as one phrase, such as "age is over 39.5, and job is clerk or missing".
pub fn in_words(conditions: &[impl Borrow<Condition>]) -> String {
    if conditions.is_empty() {
        return "always".to_owned();
    }
    conditions.iter().map(|it| it.borrow().in_words()).collect::<Vec<_>>().join(", and ")
}

fn number_in_words(number: f64) -> String {
    if number == 0.0 || (1e-6..1e16).contains(&number.abs()) {
        number.to_string()
    } else {
        format!("{number:e}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn conditions(json: &str) -> Vec<Condition> {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn conditions_read_as_one_phrase() {
        let when = conditions(
            r#"[{"field":"age","above":39.5,"at_most":60},
                {"field":"job","in":["clerk"],"or_missing":true},
                {"field":"town","not_in":["Ayr","Ely"]}]"#,
        );
        assert_eq!(
            in_words(&when),
            "age is over 39.5 and at most 60, and job is clerk or missing, and town is neither \
             Ayr nor Ely"
        );
        assert_eq!(in_words(&when[..0]), "always");
    }

    #[test]
    fn only_above_leaves_out_its_bound() {
        let when =
            conditions(r#"[{"field":"x","above":1,"at_most":2},{"field":"x","at_least":1}]"#);
        let passes = |x| [when[0].passes_number(x), when[1].passes_number(x)];
        assert_eq!(passes(1.0), [false, true]);
        assert_eq!(passes(2.0), [true, true]);
        assert_eq!(passes(f64::NAN), [false, false]);
    }
}
