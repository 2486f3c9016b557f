//! The Hoeffding tree of Domingos and Hulten (2000), with adaptive naive Bayes at its leaves.

mod leaf;
mod observed;
mod split;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::leaf::Leaf;
use self::split::{Split, Test};
use super::alternatives::Alternatives;
use super::labels::Relabelling;
use super::learner::{Answering, Learner, Size, Timing};
use super::region::{Interval, Set, Side};
use super::scratch::Scratch;
use super::settings::LearnerSettings;
use super::stored::{Section, SectionWriter};
use super::vocabulary::{Category, MISSING, Row, Vocabulary, Width};
use crate::model::{By, Condition, LabelId, LearnOutcome, Prediction, Rule};

/// The bytes that a leaf's statistics take for one field and one label, including room to grow.
const ESTIMATOR_BYTES: usize = 64;

#[derive(Serialize, Deserialize)]
enum Node {
    Leaf(usize),
    /// The branches are the nodes from `first` on, in the order of [`Test::branch`].
    Fork {
        test: Test,
        first: usize,
        missing: usize,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Hoeffding {
    grace_period: u64,
    split_confidence: f64,
    tie_threshold: f64,
    max_leaves: usize,
    experts: bool,
    width: Width,
    labels: usize,
    /// The root comes first. A leaf's rule has the index of its node as its id.
    nodes: Vec<Node>,
    leaves: Vec<Leaf>,
    /// The tree stops growing when leaves times labels times fields reaches this limit.
    #[serde(skip)]
    max_estimators: usize,
}

/// The intermediate results of predicting a row, kept so that learning the row can reuse them.
#[derive(Default)]
struct Descent {
    /// The row's leaf, and what naive Bayes said there.
    reached: Option<(usize, Option<LabelId>)>,
    posterior: Vec<(LabelId, f64)>,
}

impl Hoeffding {
    /// Format 1 of a checkpoint holds the same value as version 1 of this section.
    pub const SECTION: Section = Section { name: "hoeffding", version: 1 };

    pub fn new(settings: &LearnerSettings) -> Self {
        Self::default().configured(settings)
    }

    /// Applies the current settings, including this release's defaults and the memory budget.
    pub fn configured(self, settings: &LearnerSettings) -> Self {
        Self {
            grace_period: settings.grace_period.unwrap_or(200).into(),
            split_confidence: settings.split_confidence.unwrap_or(1e-7),
            tie_threshold: settings.tie_threshold.unwrap_or(0.05),
            max_leaves: settings.max_rules.unwrap_or(2000) as usize,
            experts: settings.experts,
            max_estimators: settings.memory_budget.0 as usize / ESTIMATOR_BYTES,
            ..self
        }
    }

    fn descend(&self, row: Row, posterior: &mut Vec<(LabelId, f64)>) -> (usize, Option<LabelId>) {
        let mut node = 0;
        let place = loop {
            match &self.nodes[node] {
                Node::Leaf(place) => break *place,
                Node::Fork { test, first, missing } => {
                    node = first + test.branch(row).unwrap_or(*missing);
                }
            }
        };
        let leaf = &self.leaves[place];
        let opinion = self.experts.then(|| leaf.naive_bayes(row, posterior)).flatten();
        (place, opinion)
    }

    /// The leaf's best split, if the Hoeffding bound says that it is the best or nearly so.
    fn choose_split(&self, leaf: &Leaf) -> Option<Split> {
        let room =
            self.max_leaves.min(self.max_estimators / (self.labels * self.width.fields()).max(1));
        let max_branches = (room + 1).checked_sub(self.leaves.len()).filter(|&most| most >= 2)?;
        let (best, runner_up) = split::best_two(leaf, self.width, max_branches)?;
        let range = libm::log2(self.labels.max(2) as f64);
        let records = leaf.tally.total() as f64;
        let bound = range * (libm::log(1.0 / self.split_confidence) / (2.0 * records)).sqrt();
        (best.gain - runner_up > bound || bound < self.tie_threshold).then_some(best)
    }

    fn grow(&mut self, place: usize, Split { test, branches, .. }: Split) {
        let weights = branches.iter().map(|tally| tally.total() as f64);
        let missing = super::tally::first_best(weights.enumerate()).unwrap_or(0);
        let (parent, first) = (&self.leaves[place], self.nodes.len());
        let sides = sides(&test, missing).into_iter().zip(branches).enumerate();
        let mut children: Vec<Leaf> =
            sides.map(|(at, (side, tally))| parent.child(first + at, &side, tally)).collect();
        self.nodes[parent.node] = Node::Fork { test, first, missing };
        self.leaves[place] = children.remove(0);
        self.nodes.push(Node::Leaf(place));
        for child in children {
            self.nodes.push(Node::Leaf(self.leaves.len()));
            self.leaves.push(child);
        }
    }
}

/// The condition that leads down each branch.
fn sides(test: &Test, missing: usize) -> Vec<Side> {
    match test {
        Test::Number { field, cut } => {
            Interval::sides(*field, *cut, missing == 0).map(Side::Number).into()
        }
        Test::Category { field, listed } => {
            let alone = listed.iter().map(|&value| (vec![value], false));
            let sets = alone.chain([(listed.clone(), true)]).enumerate();
            sets.map(|(at, (listed, negated))| {
                Side::Category(Set { field: *field, listed, negated, or_missing: at == missing })
            })
            .collect()
        }
    }
}

impl Test {
    /// The index of the branch that the row takes, or None if its value is missing.
    fn branch(&self, row: Row) -> Option<usize> {
        match self {
            Self::Number { field, cut } => {
                let value = row.numbers[*field];
                (!value.is_nan()).then_some(usize::from(value > *cut))
            }
            Self::Category { field, listed } => {
                let value: Category = row.categories[*field];
                (value != MISSING).then(|| listed.binary_search(&value).unwrap_or(listed.len()))
            }
        }
    }
}

impl Learner for Hoeffding {
    fn widen(&mut self, vocabulary: &Vocabulary) {
        (self.width, self.labels) = (vocabulary.width(), vocabulary.labels.len());
    }

    fn relabel(&mut self, relabelling: &Relabelling) {
        for leaf in &mut self.leaves {
            leaf.tally.relabel(relabelling);
            leaf.label = leaf.tally.majority(relabelling.place(leaf.label).unwrap_or(0));
            leaf.observed.retain_mut(|seen| {
                relabelling.own_place(seen.label).map(|label| seen.label = label).is_some()
            });
        }
    }

    fn parameters(&self) -> Vec<(&'static str, f64)> {
        vec![
            ("max_rules", self.max_leaves as f64),
            ("grace_period", self.grace_period as f64),
            ("split_confidence", self.split_confidence),
            ("tie_threshold", self.tie_threshold),
        ]
    }

    fn predict(
        &self,
        row: Row,
        answering: Answering,
        scratch: &mut Scratch,
        prediction: &mut Prediction,
    ) -> Option<usize> {
        self.leaves.first()?;
        let Descent { reached, posterior } = scratch.get();
        let (place, opinion) = *reached.insert(self.descend(row, posterior));
        let leaf = &self.leaves[place];
        leaf.tally.answer(leaf.node as u64, leaf.label, By::Rule, self.labels, prediction);
        if let Some(label) =
            opinion.filter(|_| leaf.bayes_lead >= 0 && answering == Answering::Live)
        {
            prediction.follow(label, posterior.iter().copied());
        }
        Some(place)
    }

    fn learn(
        &mut self,
        row: Row,
        label: LabelId,
        scratch: &mut Scratch,
        timing: Timing,
    ) -> LearnOutcome {
        if self.leaves.is_empty() {
            self.nodes.push(Node::Leaf(0));
            self.leaves.push(Leaf::root(label));
        }
        let Descent { reached, posterior } = scratch.get();
        let reached = reached.take().filter(|_| timing.reuses_prediction);
        let (place, opinion) = reached.unwrap_or_else(|| self.descend(row, posterior));
        let leaf = &mut self.leaves[place];
        leaf.learn(row, label, opinion);
        let mut outcome = LearnOutcome { label, ..LearnOutcome::default() };
        if leaf.since_try >= self.grace_period {
            leaf.since_try = 0;
            if let Some(split) = self.choose_split(&self.leaves[place]) {
                self.grow(place, split);
                outcome.splits = 1;
            }
        }
        outcome
    }

    fn alternatives(&self, place: usize, row: Row, label: LabelId) -> Alternatives<'_> {
        let leaves = self.leaves.iter();
        let leaves =
            leaves.map(|it| (&it.region, it.tally.total() as f64, it.tally.confidence(label)));
        Alternatives::among(&self.leaves[place].region, leaves, row)
    }

    fn revision(&self) -> u64 {
        self.nodes.len() as u64
    }

    fn size(&self) -> Size {
        Size::of(self.leaves.iter().map(|leaf| leaf.region.fields()))
    }

    fn conditions(&self, place: usize, vocabulary: &Vocabulary) -> Vec<Condition> {
        self.leaves[place].region.conditions(vocabulary)
    }

    fn describe(&self, vocabulary: &Vocabulary) -> (Vec<Rule>, Value) {
        let names = || vocabulary.numbers.iter().map(|field| field.name.clone());
        let total: u64 = self.leaves.iter().map(|leaf| leaf.tally.total()).sum();
        let rules = self.leaves.iter().map(|leaf| Rule {
            id: leaf.node as u64,
            label: vocabulary.labels[leaf.label as usize].clone(),
            confidence: leaf.tally.confidence(leaf.label),
            support: leaf.tally.count(leaf.label),
            prototype: names().zip(leaf.means()).filter_map(|(n, mean)| Some((n, mean?))).collect(),
            when: leaf.region.conditions(vocabulary),
            share: Some(leaf.tally.total() as f64 / total.max(1) as f64),
            probabilities: leaf.tally.probabilities(leaf.label, &vocabulary.labels),
        });
        (rules.collect(), json!({}))
    }

    fn save(&self, out: &mut SectionWriter) {
        out.put(Self::SECTION, self);
    }
}
