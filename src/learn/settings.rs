//! The `[learner]` table.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use crate::record::Schema;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LearnerKind {
    #[default]
    Scarp,
    ScarpPaper,
    Hoeffding,
}

impl LearnerKind {
    pub const ALL: [Self; 3] = [Self::Scarp, Self::ScarpPaper, Self::Hoeffding];
}

impl fmt::Display for LearnerKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl FromStr for LearnerKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::deserialize(name.into_deserializer()).map_err(|_: serde::de::value::Error| {
            format!("there is no learner {name:?}: use scarp, scarp-paper or hoeffding")
        })
    }
}

/// A parameter that is not set has the default of the chosen learner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct LearnerSettings {
    pub kind: LearnerKind,
    pub shards: u32,
    pub threads: u32,
    #[serde(with = "humantime_serde")]
    pub snapshot_interval: Duration,
    #[serde(with = "humantime_serde")]
    pub checkpoint_interval: Duration,
    /// Whether a second opinion may overrule a rule. `scarp-paper` has none.
    pub experts: bool,
    /// The most rules of one label.
    pub alpha: Option<u32>,
    /// The confidence under which a rule is split.
    pub beta: Option<f64>,
    /// The share of the records under which a rule is dropped.
    pub gamma: Option<f64>,
    /// Records between two refinements.
    pub delta: Option<u32>,
    /// Records after which an idle rule is dropped.
    pub theta: Option<u32>,
    /// The share of a field's range that every rule must span for the field to be dropped.
    pub kappa: Option<f64>,
    /// The share of another label's rule that a rule may overlap.
    pub mu: Option<f64>,
    /// The power of ten by which each width counts in a volume.
    pub phi: Option<u32>,
    /// The records that one rule remembers.
    pub memory: Option<u32>,
    /// The most rules of all labels together.
    pub max_rules: Option<u32>,
    /// The records that a leaf learns between two tries at a split.
    pub grace_period: Option<u32>,
    /// The accepted chance of splitting on the wrong field.
    pub split_confidence: Option<f64>,
    /// The Hoeffding bound under which two fields count as equally good.
    pub tie_threshold: Option<f64>,
}

impl Default for LearnerSettings {
    fn default() -> Self {
        Self {
            kind: LearnerKind::default(),
            shards: 1,
            threads: 1,
            snapshot_interval: Duration::from_secs(10),
            checkpoint_interval: Duration::from_secs(30),
            experts: true,
            alpha: None,
            beta: None,
            gamma: None,
            delta: None,
            theta: None,
            kappa: None,
            mu: None,
            phi: None,
            memory: None,
            max_rules: None,
            grace_period: None,
            split_confidence: None,
            tie_threshold: None,
        }
    }
}

struct Parameter {
    name: &'static str,
    given: Option<f64>,
    allowed: RangeInclusive<f64>,
    /// In the order of [`LearnerKind::ALL`]. A learner without a default lacks the parameter.
    defaults: [Option<f64>; 3],
}

impl LearnerSettings {
    fn table(&self) -> [Parameter; 13] {
        let row = |name, given, allowed, defaults| Parameter { name, given, allowed, defaults };
        let whole = |value: Option<u32>| value.map(f64::from);
        [
            row("alpha", whole(self.alpha), 1.0..=1e3, [Some(25.0), Some(50.0), None]),
            row("beta", self.beta, 0.01..=1.0, [Some(1.0), Some(0.9), None]),
            row("gamma", self.gamma, 0.0..=1.0, [Some(0.002), Some(0.001), None]),
            row("delta", whole(self.delta), 1.0..=4e9, [Some(500.0), Some(1e6), None]),
            row("theta", whole(self.theta), 1.0..=4e9, [Some(1e4), Some(1e5), None]),
            row("kappa", self.kappa, 0.01..=1.0, [None, Some(0.96), None]),
            row("mu", self.mu, 0.0..=1.0, [Some(0.05), Some(0.05), None]),
            row("phi", whole(self.phi), 0.0..=15.0, [None, Some(3.0), None]),
            row("memory", whole(self.memory), 32.0..=8192.0, [Some(512.0), None, None]),
            row("max_rules", whole(self.max_rules), 2.0..=1e4, [Some(500.0), Some(1e3), Some(2e3)]),
            row("grace_period", whole(self.grace_period), 1.0..=4e9, [None, None, Some(200.0)]),
            row("split_confidence", self.split_confidence, 0.0..=1.0, [None, None, Some(1e-7)]),
            row("tie_threshold", self.tie_threshold, 0.0..=1.0, [None, None, Some(0.05)]),
        ]
    }

    pub fn check(&self, schema: &Schema) -> Result<(), String> {
        let kind = self.kind;
        for (name, count) in [("shards", self.shards), ("threads", self.threads)] {
            if !(1..=1024).contains(&count) {
                return Err(format!("learner.{name} is {count}, and must be from 1 to 1024"));
            }
        }
        for Parameter { name, given, allowed, defaults } in self.table() {
            let Some(given) = given else { continue };
            if defaults[kind as usize].is_none() {
                return Err(format!("the learner {kind} has no learner.{name}: remove it"));
            }
            if !allowed.contains(&given) {
                let (low, high) = allowed.into_inner();
                return Err(format!("learner.{name} is {given}, and must be from {low} to {high}"));
            }
        }
        if kind == LearnerKind::ScarpPaper {
            if schema.numbers().is_empty() {
                return Err("the learner scarp-paper learns from numbers only, and no field is \
                            one: declare one, or use the learner scarp"
                    .to_owned());
            }
            if let Some(field) = schema.numbers().iter().find(|field| field.range.is_none()) {
                return Err(format!(
                    "the learner scarp-paper needs the range of every number: give the field {:?} \
                     a range = [lowest, highest], or use the learner scarp",
                    field.name
                ));
            }
        }
        Ok(())
    }

    /// Everything here that shapes the model, with the defaults filled in.
    pub(super) fn parameters(&self) -> Parameters {
        let values = self.table().into_iter().filter_map(|parameter| {
            let default = parameter.defaults[self.kind as usize]?;
            Some((parameter.name.to_owned(), parameter.given.unwrap_or(default)))
        });
        let experts = self.experts && self.kind != LearnerKind::ScarpPaper;
        Parameters { kind: self.kind, experts, values: values.collect() }
    }
}

/// The parameters of one model. They are stored by name, so that a release can add one.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Parameters {
    pub kind: LearnerKind,
    pub experts: bool,
    values: Vec<(String, f64)>,
}

impl Parameters {
    /// NaN for a parameter that this learner lacks.
    pub fn get(&self, name: &str) -> f64 {
        self.values.iter().find(|(known, _)| known == name).map_or(f64::NAN, |(_, value)| *value)
    }

    /// Says how the settings' parameters differ from these, if they do.
    pub fn difference(&self, now: &Self) -> Option<String> {
        let changed = |name: &str, was: &dyn fmt::Display, is: &dyn fmt::Display| {
            format!("learner.{name} was {was}, and is now {is}")
        };
        if self.kind != now.kind {
            return Some(changed("kind", &self.kind, &now.kind));
        }
        if self.experts != now.experts {
            return Some(changed("experts", &self.experts, &now.experts));
        }
        let (name, was) = self.values.iter().find(|(name, was)| *was != now.get(name))?;
        Some(changed(name, was, &now.get(name)))
    }
}
