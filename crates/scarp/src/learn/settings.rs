//! The `[learner]` table.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use crate::record::Schema;

const MIN_MEMORY_BUDGET: ByteSize = ByteSize::mib(16);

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
    /// Whether experts (further models) may overrule a rule. `scarp-paper` has no experts.
    pub experts: bool,
    /// What one shard's model may take in memory. It can be changed without a reset.
    pub memory_budget: ByteSize,
    /// Whether each prediction has `base` and `factors`.
    pub factors: bool,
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
            memory_budget: ByteSize::mib(128),
            factors: false,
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

/// One numeric parameter, as the user gave it.
struct Given {
    name: &'static str,
    value: Option<f64>,
    allowed: RangeInclusive<f64>,
    /// The kinds of learner that have this parameter.
    learners: &'static [LearnerKind],
}

impl LearnerSettings {
    fn numeric(&self) -> [Given; 13] {
        use LearnerKind::{Hoeffding, Scarp, ScarpPaper};
        let row = |name, value, allowed, learners| Given { name, value, allowed, learners };
        let whole = |value: Option<u32>| value.map(f64::from);
        [
            row("alpha", whole(self.alpha), 1.0..=1e3, &[Scarp, ScarpPaper]),
            row("beta", self.beta, 0.01..=1.0, &[Scarp, ScarpPaper]),
            row("gamma", self.gamma, 0.0..=1.0, &[Scarp, ScarpPaper]),
            row("delta", whole(self.delta), 1.0..=4e9, &[Scarp, ScarpPaper]),
            row("theta", whole(self.theta), 1.0..=4e9, &[Scarp, ScarpPaper]),
            row("kappa", self.kappa, 0.01..=1.0, &[ScarpPaper]),
            row("mu", self.mu, 0.0..=1.0, &[Scarp, ScarpPaper]),
            row("phi", whole(self.phi), 0.0..=15.0, &[ScarpPaper]),
            row("memory", whole(self.memory), 32.0..=8192.0, &[Scarp]),
            row("max_rules", whole(self.max_rules), 2.0..=1e4, &LearnerKind::ALL),
            row("grace_period", whole(self.grace_period), 1.0..=4e9, &[Hoeffding]),
            row("split_confidence", self.split_confidence, 0.0..=1.0, &[Hoeffding]),
            row("tie_threshold", self.tie_threshold, 0.0..=1.0, &[Hoeffding]),
        ]
    }

    pub fn check(&self, schema: &Schema) -> Result<(), String> {
        let kind = self.kind;
        for (name, count) in [("shards", self.shards), ("threads", self.threads)] {
            if !(1..=1024).contains(&count) {
                return Err(format!("learner.{name} is {count}, and must be from 1 to 1024"));
            }
        }
        if self.memory_budget < MIN_MEMORY_BUDGET {
            return Err("learner.memory_budget must be at least \"16MiB\"".into());
        }
        for Given { name, value, allowed, learners } in self.numeric() {
            let Some(given) = value else { continue };
            if !learners.contains(&kind) {
                return Err(format!("the learner {kind} has no learner.{name}: remove it"));
            }
            if !allowed.contains(&given) {
                let (low, high) = allowed.into_inner();
                return Err(format!("learner.{name} is {given}, and must be from {low} to {high}"));
            }
        }
        if kind != LearnerKind::Scarp && schema.has_directions() {
            return Err(format!(
                "the learner {kind} cannot keep a field monotone: use the learner scarp"
            ));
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

    /// The numeric parameters that the user has set, by name.
    pub(super) fn given(&self) -> impl Iterator<Item = (&'static str, f64)> {
        self.numeric().into_iter().filter_map(|given| Some((given.name, given.value?)))
    }
}
