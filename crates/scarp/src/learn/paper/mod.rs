//! SCARP as Ferrer-Troyano, Aguilar-Ruiz and Riquelme published it (SAC 2003).
//!
//! Where the paper is unclear, or at odds with itself:
//!
//! | The paper | Here |
//! | --- | --- |
//! | The figure refines after the last record, the text every delta records | Every delta records |
//! | Gamma is given as 0.1 and as 1 % | 0.1 % of the records read |
//! | Dropping an attribute names mu | Kappa is meant. Nothing is dropped while a label has no rule |
//! | Nearest and farthest example, once the centroid has moved | Both are measured again from the new centroid |
//! | The volume of a box, which overflows near 100 attributes | Kept in a form that cannot overflow. A width of zero is left out |
//! | Support after a split | Shared between the two examples, the nearer to the centroid getting more |
//! | Rules of both labels cover an example | Those of its own label take it |
//! | A label already has alpha rules | An example that needs a new one is ignored |
//! | No rule covers a query | The most influential of the rules that could grow to it |
//! | Assembling needs counts inside an overlap | A rule's examples are taken to be spread evenly through it |
//! | The model is assembled after the last record | A copy is assembled for each snapshot |
//! | Accuracies above 95 % under 5 % label noise | The test labels are clean |

mod assemble;
mod cube;
mod published;
mod rule;
mod update;

use std::iter::zip;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::cube::{Axis, Magnitude};
pub use self::published::{Published, Ranges};
use self::rule::{Rule, classify};
use super::alternatives::Alternatives;
use super::labels::Relabelling;
use super::learner::{Answering, Learner, Size, Timing};
use super::scratch::Scratch;
use super::settings::LearnerSettings;
use super::stored::{Section, SectionWriter};
use super::vocabulary::{Row, Vocabulary};
use crate::model::{self, By, Condition, LabelId, LearnOutcome, Prediction};

#[derive(Serialize, Deserialize)]
struct Limits {
    /// `alpha`: the most rules of one label.
    rules_per_label: usize,
    /// `beta`: a rule with less confidence is split.
    min_confidence: f64,
    /// `gamma`: a rule with a smaller share of the records is dropped.
    min_share: f64,
    /// `delta`: records between two refinements.
    refine_every: u64,
    /// `theta`: a rule that wins nothing for this many records is dropped.
    max_idle: u64,
    /// `kappa`: a field is dropped if every rule spans this share of its range.
    irrelevant_span: f64,
    /// `mu`: the share of another label's rule that a rule may overlap.
    overlap: f64,
    /// The scale of each width in a volume: 10 to the power of the parameter `phi`.
    unit: f64,
    rules: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Paper {
    limits: Limits,
    /// How many fields have been given an axis, including those whose axis was dropped.
    fields: usize,
    labels: usize,
    /// How many examples have been read.
    now: u64,
    next_id: u64,
    axes: Vec<Axis>,
    rules: Vec<Rule>,
    #[serde(skip)]
    revision: u64,
    #[serde(skip)]
    growths: Vec<(Magnitude, usize)>,
}

impl Limits {
    fn new(settings: &LearnerSettings) -> Self {
        Self {
            rules_per_label: settings.alpha.unwrap_or(50) as usize,
            min_confidence: settings.beta.unwrap_or(0.9),
            min_share: settings.gamma.unwrap_or(0.001),
            refine_every: settings.delta.unwrap_or(1_000_000).into(),
            max_idle: settings.theta.unwrap_or(100_000).into(),
            irrelevant_span: settings.kappa.unwrap_or(0.96),
            overlap: settings.mu.unwrap_or(0.05),
            unit: 10_u64.pow(settings.phi.unwrap_or(3)) as f64,
            rules: settings.max_rules.unwrap_or(1000) as usize,
        }
    }
}

impl Paper {
    /// Format 1 of a checkpoint holds the same value as version 1 of this section.
    pub const SECTION: Section = Section { name: "scarp-paper", version: 1 };

    /// Applies the current settings, including this release's defaults, after a restore.
    pub fn configured(self, settings: &LearnerSettings) -> Self {
        Self { limits: Limits::new(settings), ..self }
    }

    pub fn new(settings: &LearnerSettings) -> Self {
        Self {
            limits: Limits::new(settings),
            fields: 0,
            labels: 0,
            now: 0,
            next_id: 0,
            axes: Vec::new(),
            rules: Vec::new(),
            revision: 0,
            growths: Vec::new(),
        }
    }

    fn locate(&self, row: Row, point: &mut Vec<f64>) {
        point.clear();
        point.extend(self.axes.iter().map(|axis| axis.place(row.numbers[axis.field])));
    }

    /// The fields in which the rule is narrower than the range.
    fn tested(&self, rule: &Rule) -> impl Iterator<Item = usize> {
        let narrow =
            zip(&rule.cube.0, &self.axes).filter(|(own, axis)| **own != [axis.low, axis.high]);
        narrow.map(|(_, axis)| axis.field)
    }

    /// `refineModel`: drops weak and idle rules, then the attributes that no rule needs.
    fn refine(&mut self) {
        let Limits { min_share, max_idle, irrelevant_span, .. } = self.limits;
        self.revision += 1;
        self.rules.retain(|rule| {
            rule.support as f64 >= min_share * self.now as f64 && self.now - rule.updated < max_idle
        });
        let has_a_rule = |label| self.rules.iter().any(|rule| rule.label as usize == label);
        // With one label so far, its single rule would span everything and drop every attribute.
        if self.labels < 2 || !(0..self.labels).all(has_a_rule) {
            return;
        }
        for at in (0..self.axes.len()).rev() {
            if self.rules.iter().all(|rule| self.axes[at].share(rule.cube.0[at]) >= irrelevant_span)
            {
                self.axes.remove(at);
                for rule in &mut self.rules {
                    rule.cube.0.remove(at);
                    rule.columns().into_iter().for_each(|column| _ = column.remove(at));
                }
            }
        }
    }
}

impl Learner for Paper {
    fn widen(&mut self, vocabulary: &Vocabulary) {
        self.labels = vocabulary.labels.len();
        for (field, known) in vocabulary.numbers.iter().enumerate().skip(self.fields) {
            let axis = Axis::new(field, known.range.expect("the settings were checked for ranges"));
            let missing = axis.place(f64::NAN);
            for rule in &mut self.rules {
                rule.cube.0.push([missing; 2]);
                rule.columns().into_iter().for_each(|column| column.push(missing));
            }
            self.axes.push(axis);
            self.revision += 1;
        }
        self.fields = vocabulary.numbers.len();
    }

    fn relabel(&mut self, relabelling: &Relabelling) {
        self.rules
            .retain_mut(|rule| relabelling.place(rule.label).map(|it| rule.label = it).is_some());
        self.revision += 1;
    }

    fn parameters(&self) -> Vec<(&'static str, f64)> {
        let limits = &self.limits;
        vec![
            ("alpha", limits.rules_per_label as f64),
            ("beta", limits.min_confidence),
            ("gamma", limits.min_share),
            ("delta", limits.refine_every as f64),
            ("theta", limits.max_idle as f64),
            ("kappa", limits.irrelevant_span),
            ("mu", limits.overlap),
            ("phi", (limits.unit as u64).ilog10().into()),
            ("max_rules", limits.rules as f64),
        ]
    }

    fn predict(
        &self,
        row: Row,
        _: Answering,
        scratch: &mut Scratch,
        prediction: &mut Prediction,
    ) -> Option<usize> {
        let point = scratch.get();
        self.locate(row, point);
        let (place, covers) = classify(&self.rules, point, &self.axes)?;
        let rule = &self.rules[place];
        let by = if covers { By::Rule } else { By::Nearest };
        prediction.answer(rule.id, rule.label, rule.confidence(), by);
        prediction.share_rest(self.labels);
        Some(place)
    }

    fn learn(
        &mut self,
        row: Row,
        label: LabelId,
        scratch: &mut Scratch,
        _: Timing,
    ) -> LearnOutcome {
        self.now += 1;
        let point = scratch.get();
        self.locate(row, point);
        let splits = self.update(point, label).into();
        if self.now.is_multiple_of(self.limits.refine_every) {
            self.refine();
        }
        LearnOutcome { label, splits, drifts: 0 }
    }

    fn alternatives(&self, place: usize, _: Row, _: LabelId) -> Alternatives<'_> {
        Alternatives::none(self.tested(&self.rules[place]).collect())
    }

    fn conclude(&mut self) {
        self.rules = self.assembled();
        self.revision += 1;
    }

    fn revision(&self) -> u64 {
        self.revision
    }

    fn size(&self) -> Size {
        Size::of(self.rules.iter().map(|rule| self.tested(rule)))
    }

    fn conditions(&self, place: usize, vocabulary: &Vocabulary) -> Vec<Condition> {
        published::conditions(&self.rules[place].cube, &self.axes, vocabulary)
    }

    fn describe(&self, vocabulary: &Vocabulary) -> (Vec<model::Rule>, Value) {
        let names = || self.axes.iter().map(|axis| vocabulary.numbers[axis.field].name.clone());
        let rules = self.assembled().into_iter().map(|rule| model::Rule {
            id: rule.id,
            label: vocabulary.labels[rule.label as usize].clone(),
            confidence: rule.confidence(),
            support: rule.support,
            when: published::conditions(&rule.cube, &self.axes, vocabulary),
            prototype: names().zip(rule.centroid).collect(),
            ..model::Rule::default()
        });
        let ranges = names().zip(self.axes.iter().map(|axis| [axis.low, axis.high])).collect();
        (rules.collect(), json!(Ranges { ranges }))
    }

    fn save(&self, out: &mut SectionWriter) {
        out.put(Self::SECTION, self);
    }
}
