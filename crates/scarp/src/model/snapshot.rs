//! A model as it is published: its rules, its experts, and what else is needed to apply them.

use std::cmp::Reverse;
use std::collections::HashSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rule::{respell_list, respell_shares};
use super::{ModelId, Rule};
use crate::record::{Direction, Field, FieldType, OTHER, Text};

/// The size limit of a snapshot. It leaves room for the key and headers under Kafka's default 1 MB.
const MAX_BYTES: usize = 900_000;

/// A model as it is published, in JSON. It holds no record, and cannot continue learning.
/// [`SnapshotPredictor`](crate::SnapshotPredictor) applies it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub format: u32,
    pub learner: String,
    pub model: ModelId,
    #[serde(default)]
    pub perturbation: Value,
    pub fields: Vec<SnapshotField>,
    /// Each label's share of the records learnt.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub labels: IndexMap<Text, f64>,
    /// The label that scores are about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub positive: Option<Text>,
    #[serde(default)]
    pub scores: Value,
    /// How far the learner had read its input, for whoever applies the model to that same input.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub read_until: Value,
    /// What this learner needs, beside the rules, to choose among them.
    #[serde(default)]
    pub predictor: Value,
    /// How many rules did not fit in the message.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub rules_left_out: usize,
    /// Whether the first rule that covers a record answers it. If not, the most confident does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ordered: bool,
    pub rules: Vec<Rule>,
    /// The finer rules that an ordered list was made from. If they are here, the most confident one
    /// that covers a record gives its probabilities, and the experts refine those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub working_rules: Vec<Rule>,
    /// The models that refine the rules' probabilities. Absent while they are disabled or paused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub experts: Option<SnapshotExperts>,
    /// Whether the model has experts that did not fit in the message.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub experts_left_out: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotExperts {
    /// The version of the model that the experts come from. It can be earlier than the snapshot's.
    pub version: u64,
    /// The experts, compressed and in base64. If absent, the data is in another snapshot of the
    /// same shard and generation, whose experts have the same `version`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<String>,
}

/// A rule as it is shown to people.
pub struct RuleToRead {
    pub rule: Rule,
    /// The rule's probability of the positive label. `lift` is that divided by the label's share.
    pub rate: Option<f64>,
    pub lift: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SnapshotField {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: FieldType,
    /// Whether every record that was learnt had a value.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub never_missing: bool,
    /// Whether the field has a path or is derived, so that its name alone does not find its value.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_settings: bool,
    /// A category field's list of values. Unless it is empty, any other value is read as `other`.
    /// Older snapshots do not have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values: Option<Vec<Text>>,
    /// The only way in which the score moves as this number rises.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub monotone: Option<Direction>,
    /// Whether a record that lacks the field gets no answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub required: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason_code: Option<String>,
    /// The field's share of all fields' effects on the score.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub importance: Option<f64>,
    /// A number outside these bounds is unfamiliar.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub familiar_range: Option<[f64; 2]>,
    /// A category's values that the model has learnt from. Any other is unfamiliar. A field with
    /// very many values has no list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub familiar_values: Option<Vec<Text>>,
}

impl SnapshotField {
    /// A field with nothing but its name and type.
    pub fn new(name: impl Into<String>, kind: FieldType) -> Self {
        Self {
            name: name.into(),
            kind,
            never_missing: false,
            needs_settings: false,
            values: None,
            monotone: None,
            required: false,
            reason_code: None,
            importance: None,
            familiar_range: None,
            familiar_values: None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error(
        "the snapshot has format {0}, and this scarpd reads up to format {known}: upgrade scarpd",
        known = Snapshot::FORMAT
    )]
    NewerFormat(u64),
    #[error("this is not a model snapshot: {0}")]
    Malformed(String),
    #[error("the snapshot cannot be applied: {0}")]
    Unusable(String),
    #[error(
        "the snapshot names the experts of version {0} and does not hold them: `scarpd model show --json` prints it whole"
    )]
    MissingExperts(u64),
    #[error(
        "the model's field {0:?} comes from a path, a time or a list, which only its settings describe: pass them with `-c FILE`"
    )]
    NeedsSettings(String),
    #[error(
        "this older snapshot does not say which values of the field {0:?} count as \"other\": pass its settings with `-c FILE`, or take a new snapshot"
    )]
    NeedsValues(String),
}

impl Snapshot {
    /// The newest format that can be read.
    pub const FORMAT: u32 = 2;
    /// An `ordered` snapshot has this format, as a reader of format 1 would choose the wrong rule.
    pub(crate) const ORDERED_FORMAT: u32 = 2;

    pub fn from_json(json: &[u8]) -> Result<Self, SnapshotError> {
        #[derive(Deserialize)]
        struct Header {
            format: u64,
        }
        let malformed = |error: serde_json::Error| SnapshotError::Malformed(error.to_string());
        // Some editors put a byte order mark before a file that they save.
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let Header { format } = serde_json::from_slice(json).map_err(|error| {
            // This may be a file of records, and the parser's own message would quote a value.
            let place = format!("line {}, column {}", error.line(), error.column());
            SnapshotError::Malformed(format!("it is no JSON object with a `format` (see {place})"))
        })?;
        if format > Self::FORMAT.into() {
            return Err(SnapshotError::NewerFormat(format));
        }
        let mut snapshot: Self = serde_json::from_slice(json).map_err(malformed)?;
        snapshot.respell();
        Ok(snapshot)
    }

    /// Gives labels and values their canonical spelling, which older snapshots may not have.
    fn respell(&mut self) {
        respell_shares(&mut self.labels);
        self.positive = self.positive.as_ref().map(|label| Field::canonical(label).into());
        self.rules.iter_mut().chain(&mut self.working_rules).for_each(Rule::respell);
        self.fields.iter_mut().flat_map(|field| &mut field.values).for_each(respell_list);
    }

    /// Whether the model learnt from values that `synthesize` drew. Its scores, rates and shares
    /// then describe those draws, and not the real records.
    pub fn is_synthetic(&self) -> bool {
        self.perturbation["method"] == "synthesize"
    }

    /// Fails if a field has a path or is derived, since reading it from a raw record needs the
    /// settings.
    pub fn check_alone(&self) -> Result<(), SnapshotError> {
        match self.fields.iter().find(|field| field.needs_settings) {
            Some(field) => Err(SnapshotError::NeedsSettings(field.name.clone())),
            None => self.check_values(),
        }
    }

    /// Fails if the model has learnt `other` for a category's unlisted values, and the snapshot is
    /// too old to hold the list.
    pub fn check_values(&self) -> Result<(), SnapshotError> {
        let mut unlisted = self.fields.iter().filter(|field| {
            self.is_synthetic() && field.kind == FieldType::Category && field.values.is_none()
        });
        let of_experts = std::cell::LazyCell::new(|| crate::learn::fields_with_value(self, OTHER));
        let knows_other = |name: &String| {
            let tests =
                self.rules.iter().flat_map(|rule| &rule.when).filter(|it| it.field == *name);
            tests.flat_map(|it| it.one_of.iter().chain(&it.not_in).flatten()).any(|it| it == OTHER)
                || of_experts.contains(name)
        };
        match unlisted.find(|field| knows_other(&field.name)) {
            Some(field) => Err(SnapshotError::NeedsValues(field.name.clone())),
            None => Ok(()),
        }
    }

    /// The version of the experts, if the snapshot refers to them without holding their data.
    pub fn missing_experts(&self) -> Option<u64> {
        self.experts
            .as_ref()
            .filter(|experts| experts.data.is_none())
            .map(|experts| experts.version)
    }

    /// Copies the missing experts from `other`, if it has them. Returns whether this snapshot is
    /// complete.
    pub fn take_experts_from(&mut self, other: &Self) -> bool {
        let is_related = (self.model.generation, self.model.shard)
            == (other.model.generation, other.model.shard);
        let named = other.experts.as_ref().filter(|it| Some(it.version) == self.missing_experts());
        if let Some(experts) = named.filter(|_| is_related) {
            self.experts = Some(experts.clone());
        }
        self.missing_experts().is_none()
    }

    /// The rules of an ordered list in their order. Other rules come with the riskiest first, or
    /// without a positive label the best supported. A field that was never missing is shown without
    /// "or missing".
    pub fn rules_to_read(&self) -> Vec<RuleToRead> {
        let whole = self.fields.iter().filter(|field| field.never_missing);
        let whole: HashSet<_> = whole.map(|field| &field.name).collect();
        let share = self.positive.as_ref().and_then(|label| self.labels.get(label));
        let to_read = |rule: &Rule| {
            let rate =
                self.positive.as_ref().map(|label| rule.probability(label, self.labels.len()));
            let lift =
                rate.zip(share.filter(|&&share| share > 0.0)).map(|(rate, share)| rate / share);
            let mut rule = rule.clone();
            rule.when.iter_mut().for_each(|test| test.or_missing &= !whole.contains(&test.field));
            RuleToRead { rule, rate, lift }
        };
        let mut rules: Vec<_> = self.rules.iter().map(to_read).collect();
        if !self.ordered {
            rules.sort_by(|a, b| {
                let [low, high] = [a, b].map(|one| one.rate.unwrap_or(0.0));
                high.total_cmp(&low).then(b.rule.support.cmp(&a.rule.support))
            });
        }
        rules
    }

    /// The snapshot in at most 900 kB: see [`fit_in_a_message`](Self::fit_in_a_message).
    pub fn to_json(&self) -> Vec<u8> {
        let whole = json(self);
        if whole.len() <= MAX_BYTES {
            return whole;
        }
        let mut smaller = self.clone();
        smaller.fit_in_a_message();
        json(&smaller)
    }

    /// Shrinks the snapshot until it fits in 900 kB. It leaves out the rules' prototypes, then the
    /// lists of familiar values, the experts, the working rules, and last the rules with the least
    /// support, which it counts in `rules_left_out`.
    pub fn fit_in_a_message(&mut self) {
        let cuts: [fn(&mut Self); 5] = [
            |all| all.rules.iter_mut().for_each(|rule| rule.prototype.clear()),
            |all| all.fields.iter_mut().for_each(|field| field.familiar_values = None),
            |all| all.experts_left_out |= all.experts.take().is_some(),
            |all| all.experts_left_out |= !std::mem::take(&mut all.working_rules).is_empty(),
            Self::drop_rules_that_do_not_fit,
        ];
        for cut in cuts {
            if json(self).len() <= MAX_BYTES {
                return;
            }
            cut(self);
        }
    }

    fn drop_rules_that_do_not_fit(&mut self) {
        let rules = std::mem::take(&mut self.rules);
        self.rules_left_out += rules.len();
        if json(self).len() > MAX_BYTES {
            self.scores = Value::Null;
        }
        if json(self).len() > MAX_BYTES {
            self.predictor = Value::Null;
        }
        let mut room = MAX_BYTES.saturating_sub(json(self).len());
        let mut kept: Vec<usize> = (0..rules.len()).collect();
        // The last rule of a list stays in any case, so that some rule covers every record.
        let is_last = |place: usize| self.ordered && place + 1 == rules.len();
        kept.sort_by_key(|&place| Reverse((is_last(place), rules[place].support)));
        kept.retain(|&place| {
            let left = room.checked_sub(json(&rules[place]).len() + 1);
            room = left.unwrap_or(room);
            left.is_some()
        });
        kept.sort_unstable();
        self.rules_left_out -= kept.len();
        self.rules = kept.into_iter().map(|place| rules[place].clone()).collect();
    }
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("every key in a snapshot is a string")
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE_RULE: &str = concat!(
        r#"{"format":1,"learner":"scarp","model":{"generation":1,"shard":0,"version":41000},"#,
        r#""perturbation":{"method":"block","window":10},"fields":[{"name":"age","type":"number"}],"#,
        r#""scores":{},"predictor":{},"rules":[{"id":17,"label":"approve","confidence":0.93,"#,
        r#""support":412,"prototype":{},"when":[{"field":"age","above":39.5,"or_missing":true}]}]}"#
    );

    #[test]
    fn the_published_form_survives_a_round_trip() {
        assert_eq!(
            Snapshot::from_json(ONE_RULE.as_bytes()).unwrap().to_json(),
            ONE_RULE.as_bytes()
        );
    }

    #[test]
    fn a_newer_format_is_refused_whatever_else_it_holds() {
        let error = Snapshot::from_json(br#"{"format":3,"rules":"changed"}"#).unwrap_err();
        assert!(matches!(error, SnapshotError::NewerFormat(3)), "{error}");
    }

    #[test]
    fn a_misspelt_bound_is_named() {
        let error = Snapshot::from_json(ONE_RULE.replace("above", "abve").as_bytes()).unwrap_err();
        assert!(error.to_string().contains("abve"), "{error}");
    }

    #[test]
    fn a_snapshot_that_is_too_large_keeps_its_best_supported_rules_and_says_so() {
        let mut snapshot = Snapshot::from_json(ONE_RULE.as_bytes()).unwrap();
        let rule = snapshot.rules[0].clone();
        snapshot.rules = (0..20_000).map(|id| Rule { id, support: id, ..rule.clone() }).collect();
        let json = snapshot.to_json();
        assert!((MAX_BYTES - 200..=MAX_BYTES).contains(&json.len()));
        let cut = Snapshot::from_json(&json).unwrap();
        assert_eq!(cut.rules.len() + cut.rules_left_out, 20_000);
        assert_eq!(cut.rules.last().unwrap().id, 19_999);
    }
}
