//! SCARP for an endless stream: boxes with a label and a prototype, each with a short memory.

mod evidence;
mod memory;
mod moments;
mod refine;
mod rule;
mod split;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::evidence::Evidence;
use self::memory::Remembered;
use self::moments::{Moments, distance};
use self::rule::{RESERVE, Rule};
use self::split::Search;
use super::learner::{Learner, Size};
use super::predictor::Distances;
use super::settings::Parameters;
use super::stored;
use super::tally::first_best;
use super::vocabulary::{Row, Vocabulary, Width};
use crate::model::{self, By, Condition, LabelId, Lesson, Prediction};

#[derive(Serialize, Deserialize)]
struct Limits {
    /// Alpha.
    rules_per_label: usize,
    /// Beta.
    min_confidence: f64,
    /// Gamma.
    least_share: f64,
    /// Delta.
    refine_every: u64,
    /// Theta.
    most_idle: u64,
    /// Mu.
    overlap: f64,
    memory: usize,
    rules: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Scarp {
    limits: Limits,
    width: Width,
    labels: usize,
    /// Records learnt.
    now: u64,
    next_id: u64,
    probes: usize,
    moments: Moments,
    rules: Vec<Rule>,
    #[serde(skip)]
    evidence: Evidence,
    #[serde(skip)]
    revision: u64,
    #[serde(skip)]
    weights: Vec<f64>,
    /// The winner of the row that was last predicted.
    #[serde(skip)]
    winner: Option<(usize, By)>,
}

impl Scarp {
    pub fn new(parameters: &Parameters) -> Self {
        Self {
            limits: Limits {
                rules_per_label: parameters.get("alpha") as usize,
                min_confidence: parameters.get("beta"),
                least_share: parameters.get("gamma"),
                refine_every: parameters.get("delta") as u64,
                most_idle: parameters.get("theta") as u64,
                overlap: parameters.get("mu"),
                memory: parameters.get("memory") as usize,
                rules: parameters.get("max_rules") as usize,
            },
            width: Width::default(),
            labels: 0,
            now: 0,
            next_id: 1,
            probes: 0,
            moments: Moments::default(),
            rules: Vec::new(),
            evidence: Evidence::default(),
            revision: 0,
            weights: Vec::new(),
            winner: None,
        }
    }

    /// The surest rule that covers the row, or else the one with the nearest centroid.
    fn find_winner(&mut self, row: Row) -> Option<(usize, By)> {
        let rules = self.rules.iter().enumerate();
        let covering = rules.clone().filter(|(_, rule)| rule.region.covers(row));
        if let Some(place) = first_best(covering.map(|(place, rule)| (place, rule.confidence()))) {
            return Some((place, By::Rule));
        }
        self.weights.clear();
        self.weights.extend(self.moments.weights());
        let nearness = |rule: &Rule| -distance(row.numbers, &rule.centroid, &self.weights);
        first_best(rules.map(|(place, rule)| (place, nearness(rule)))).map(|at| (at, By::Nearest))
    }

    /// Grows a rule to cover the row, unless it would then newly meet a rule of another label.
    fn grow(&mut self, place: usize, row: Row) {
        let rule = &self.rules[place];
        let grown = rule.region.grown(row);
        let mut others = self.rules.iter().filter(|other| other.label != rule.label);
        if !others.any(|other| grown.meets(&other.region) && !rule.region.meets(&other.region)) {
            self.rules[place].region = grown;
            self.revision += 1;
        }
    }

    /// Returns the labels of the halves, if the rule was due a try and it found a cut.
    fn try_split(&mut self, place: usize) -> Option<[LabelId; 2]> {
        let rule = &mut self.rules[place];
        let remembered = rule.memory.len();
        // A rule that is as good as it will get tries less and less often.
        let wait = (remembered / 4).max(16) << (rule.failed_tries / 8).min(3);
        if rule.support() as f64 >= self.limits.min_confidence * remembered as f64
            || remembered <= 3
            || (rule.wins_since_try as usize) < wait
            || self.width.fields() == 0
        {
            return None;
        }
        rule.wins_since_try = 0;
        rule.failed_tries = rule.failed_tries.saturating_add(rule.memory.is_full().into());
        let mut search = Search { rule, width: self.width, evidence: &mut self.evidence };
        let sides = search.split().or_else(|| {
            search.rule.memory.is_full().then_some(())?;
            self.probes = (self.probes + 1) % self.width.fields();
            search.probe(self.probes)
        })?;
        let [low, high] = sides.map(|side| rule.half(&side, self.now, &self.moments.means));
        let (mut low, mut high) = low.zip(high)?;
        (low.id, high.id) = (self.next_id, self.next_id + 1);
        self.next_id += 2;
        let labels = [low.label, high.label];
        self.rules[place] = low;
        self.rules.insert(place + 1, high);
        self.revision += 1;
        Some(labels)
    }
}

impl Learner for Scarp {
    fn widen(&mut self, vocabulary: &Vocabulary) {
        self.labels = vocabulary.labels.len();
        self.evidence.widen(3 * self.limits.memory + RESERVE, self.labels);
        if self.width != vocabulary.width() {
            self.width = vocabulary.width();
            self.moments.widen(self.width.numbers);
            for rule in &mut self.rules {
                rule.memory.widen(self.width);
                rule.reserve.widen(self.width);
            }
        }
    }

    fn predict(&mut self, row: Row, prediction: &mut Prediction) -> Option<usize> {
        self.winner = self.find_winner(row);
        let (place, by) = self.winner?;
        let rule = &self.rules[place];
        rule.memory.tally().answer(rule.id, rule.label, by, self.labels, prediction);
        Some(place)
    }

    fn learn(&mut self, row: Row, label: LabelId, predicted: bool) -> Lesson {
        let winner = if predicted { self.winner } else { self.find_winner(row) };
        self.now += 1;
        self.moments.add(row.numbers);
        let means = &self.moments.means;
        let (place, by) = winner.unwrap_or_else(|| {
            self.rules.push(Rule::first(label, self.width, self.limits.memory, means));
            self.revision += 1;
            (0, By::Rule)
        });
        if self.rules[0].centroid.len() < means.len() {
            // A field has just joined, and this record has its only value.
            self.rules
                .iter_mut()
                .for_each(|rule| rule.centroid.extend(&means[rule.centroid.len()..]));
        }
        let error = self.rules[place].label != label;
        if by == By::Nearest && !error {
            self.grow(place, row);
        }
        let mut lesson = Lesson { label, ..Lesson::default() };
        let rule = &mut self.rules[place];
        rule.remember(Remembered { row, label, time: self.now });
        if error {
            if let Some(newest) = self.evidence.change(&rule.memory) {
                rule.keep_newest(newest);
                lesson.drifts = 1;
            }
            let relabelled = rule.follow_majority().then(|| {
                rule.recentre(&self.moments.means);
                rule.label
            });
            let halves = self.try_split(place);
            lesson.splits = halves.is_some().into();
            for label in halves.into_iter().flatten().chain(relabelled) {
                self.enforce_limits(label);
            }
        }
        if self.now.is_multiple_of(self.limits.refine_every) {
            self.refine();
        }
        lesson
    }

    fn revision(&self) -> u64 {
        self.revision
    }

    fn size(&self) -> Size {
        Size::of(self.rules.iter().map(|rule| rule.region.fields()))
    }

    fn conditions(&self, place: usize, vocabulary: &Vocabulary) -> Vec<Condition> {
        self.rules[place].region.conditions(vocabulary)
    }

    fn describe(&self, vocabulary: &Vocabulary) -> (Vec<model::Rule>, Value) {
        let names = || vocabulary.numbers.iter().map(|field| field.name.clone());
        let rules = self.rules.iter().map(|rule| model::Rule {
            id: rule.id,
            label: vocabulary.labels[rule.label as usize].clone(),
            confidence: rule.confidence(),
            support: rule.support(),
            prototype: names().zip(rule.centroid.iter().copied()).collect(),
            when: rule.region.conditions(vocabulary),
        });
        let weights = names().zip(self.moments.weights()).collect();
        (rules.collect(), json!(Distances { weights }))
    }

    fn save(&self, out: Vec<u8>) -> Vec<u8> {
        stored::put(self, out)
    }
}
