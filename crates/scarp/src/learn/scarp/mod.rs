//! SCARP for an endless stream: boxes with a label and a prototype, each with a short memory.

mod arithmetic;
mod distil;
mod drift;
mod evidence;
mod experts;
mod format1;
mod limits;
mod list;
mod memory;
mod moments;
mod pace;
mod refine;
mod regrow;
mod rule;
mod sample;
mod sections;
mod split;
mod tree;
mod winner;

use serde_json::{Value, json};

pub use self::arithmetic::scatter;
use self::drift::DriftDetector;
use self::evidence::Evidence;
use self::experts::{Blend, Example, Experts};
pub use self::experts::{Opinions, PublishedExperts};
use self::limits::Limits;
use self::memory::Remembered;
use self::moments::Moments;
use self::rule::Rule;
use self::sample::Sample;
use self::split::Search;
use super::alternatives::Alternatives;
use super::directions::Directions;
use super::labels::Relabelling;
use super::learner::{Answering, Learner, RuleList, Size, Timing};
use super::rule_masks::RuleMasks;
use super::rule_set::Distances;
use super::scratch::Scratch;
use super::settings::LearnerSettings;
use super::stored::SectionWriter;
use super::vocabulary::{Row, RowBuffer, Vocabulary, Width};
use crate::model::{self, By, Condition, LabelId, LearnOutcome, Prediction};

/// When runs of one label are this many times as long as by chance, the experts mostly learn which
/// run the stream is in. The experts are then not published, and answer only directly after a
/// labelled record.
const MAX_RUN_LENGTH: f64 = 25.0;
/// Records between two checks of the memory budget.
const BUDGET_INTERVAL: u64 = 64;

pub struct Scarp {
    limits: Limits,
    width: Width,
    labels: usize,
    /// How many records have been learnt. This count serves as the model's clock.
    now: u64,
    next_id: u64,
    /// The field that was last probed for a split.
    probes: usize,
    /// The records that a rule remembers: `limits.memory`, or fewer under the budget.
    capacity: usize,
    moments: Moments,
    drift: DriftDetector,
    next_regrowth: u64,
    /// Whether the last record came with its label, so that the newest label is that of the record
    /// directly before the next one.
    follows_directly: bool,
    is_concluded: bool,
    rules: Vec<Rule>,
    sample: Sample,
    experts: Option<Experts>,
    evidence: Evidence,
    revision: u64,
    /// The rules as bit masks, and the revision that they are of. They only speed up the search.
    masks: Option<(u64, RuleMasks)>,
    /// The revision at the last check of the masks.
    checked_revision: u64,
}

/// The intermediate results of predicting a row, kept so that learning the row can reuse them.
#[derive(Default)]
struct Work {
    winner: Option<(usize, By)>,
    /// The winning rule's own answer.
    by_rule: Prediction,
    opinions: Opinions,
    blend: Option<Blend>,
    compact: RowBuffer<f32>,
    mask: Vec<u64>,
}

impl Scarp {
    pub fn new(settings: &LearnerSettings) -> Self {
        let limits = Limits::new(settings);
        Self {
            width: Width::default(),
            labels: 0,
            now: 0,
            next_id: 1,
            probes: 0,
            capacity: limits.memory,
            moments: Moments::default(),
            drift: DriftDetector::default(),
            next_regrowth: regrow::FIRST,
            follows_directly: false,
            is_concluded: false,
            rules: Vec::new(),
            sample: Sample::new(Width::default()),
            experts: settings.experts.then(Experts::default),
            evidence: Evidence::default(),
            revision: 0,
            masks: None,
            checked_revision: 0,
            limits,
        }
    }

    /// Finds the row's rule, and asks the experts of the blends up to `widest`.
    fn consult(&self, row: Row, widest: Blend, work: &mut Work) {
        work.winner = self.winner_of(row, &mut work.mask);
        self.consult_winner(row, widest, work);
    }

    /// Asks the rule in `work.winner`, and the experts of the blends up to `widest`.
    fn consult_winner(&self, row: Row, widest: Blend, work: &mut Work) {
        work.by_rule.clear();
        if let Some((place, by)) = work.winner {
            let rule = &self.rules[place];
            rule.counts.answer(rule.id, rule.label, by, self.labels, &mut work.by_rule);
        }
        if let Some(experts) = &self.experts {
            experts.consult(row, &work.by_rule, widest, &mut work.opinions);
        }
    }

    /// The blend of experts that answers the next record, if any may.
    fn blend(&self, answering: Answering) -> Option<Blend> {
        match () {
            () if self.follows_directly && answering == Answering::Live => Some(Blend::Inline),
            () if self.drift.run_length() >= MAX_RUN_LENGTH => None,
            () if self.is_concluded || answering == Answering::AsPublished => {
                Some(Blend::Published)
            }
            () => Some(Blend::Delayed),
        }
    }

    /// The experts to publish. None if they are switched off, or if labels come in such long runs
    /// that the experts have learnt the current run instead of the pattern.
    fn publishable_experts(&self) -> Option<&Experts> {
        self.experts.as_ref().filter(|_| self.drift.run_length() < MAX_RUN_LENGTH)
    }

    /// By what factor to cut the search for better rules. Where they answer alone, nothing is cut.
    fn slowdown(&self) -> usize {
        let at_work = self.publishable_experts().filter(|experts| experts.are_at_work());
        at_work.map_or(1, |experts| experts.slowdown(self.now) as usize)
    }

    fn max_rules(&self) -> usize {
        self.limits.max_rules(self.width)
    }

    /// How many records each rule may remember under the memory budget, if there are `rules` rules.
    fn capacity_for(&self, rules: usize) -> usize {
        let capacities = std::iter::successors(Some(self.limits.memory), |&it| Limits::shorter(it));
        let room = self.limits.remembered_records(self.width);
        capacities
            .clone()
            .find(|capacity| capacity * rules <= room)
            .or(capacities.last())
            .unwrap_or(0)
    }

    /// Shortens every rule's memory while they hold more than the budget allows.
    fn keep_to_budget(&mut self) {
        let held = |rules: &[Rule]| -> usize {
            rules.iter().flat_map(Rule::memories).map(|it| it.len()).sum()
        };
        while held(&self.rules) > self.limits.remembered_records(self.width)
            && let Some(shorter) = Limits::shorter(self.capacity)
        {
            self.capacity = shorter;
            self.rules.iter_mut().for_each(|rule| rule.set_capacity(shorter));
        }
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

    /// Splits the rule if an attempt is due and finds a cut. Returns the labels of the two halves.
    fn try_split(&mut self, place: usize) -> Option<[LabelId; 2]> {
        let slowdown = self.slowdown();
        let (rule, fields) = (&mut self.rules[place], self.width.fields());
        if fields == 0 || !rule.take_turn_to_split(self.limits.min_confidence, fields, slowdown) {
            return None;
        }
        let mut search = Search::new(&rule.region, self.width, &mut self.evidence);
        let sides = search.split(&rule.all_records()).or_else(|| {
            rule.memory.is_full().then_some(())?;
            self.probes = (self.probes + 1) % fields;
            search.probe(&rule.memory, self.probes)
        })?;
        let [low, high] = sides.map(|side| {
            let mut half = rule.half(&side, self.now);
            if !self.drift.is_change(&half, &self.evidence) {
                half.recall_past();
            }
            half.follow_majority();
            (half.memory.len() > 0).then_some(half)
        });
        let (mut low, mut high) = low.zip(high)?;
        let labels = [low.settled_label(), high.settled_label()];
        // If the label is at its limit of rules, a split that changes no answer is not worth the
        // rule that would be dropped to make room.
        let of_label = self.rules.iter().filter(|rule| rule.label == labels[0]).count();
        if labels[0] == labels[1] && of_label >= self.limits.rules_per_label {
            return None;
        }
        (low.id, high.id) = (self.next_id, self.next_id + 1);
        self.next_id += 2;
        self.rules[place] = low;
        self.rules.insert(place + 1, high);
        self.revision += 1;
        Some(labels)
    }

    /// Looks for a change in the rule's labels, and then for a split. It is called after a wrong
    /// prediction, and for each record while the rule has older records set aside in `past`.
    fn revise(&mut self, place: usize, error: bool, outcome: &mut LearnOutcome) {
        let rule = &mut self.rules[place];
        self.drift.look_for_change(rule, error, &mut self.evidence);
        let relabelled = rule.follow_majority().then(|| rule.settled_label());
        let halves = self.try_split(place);
        outcome.splits = halves.is_some().into();
        for label in halves.into_iter().flatten().chain(relabelled) {
            self.enforce_limits(label);
        }
    }
}

impl Learner for Scarp {
    fn widen(&mut self, vocabulary: &Vocabulary) {
        (self.width, self.labels) = (vocabulary.width(), vocabulary.labels.len());
        self.masks = None;
        self.drift.widen(self.labels);
        self.evidence.widen(2 * self.limits.memory.max(self.capacity) + 32, self.labels);
        self.sample.widen(self.width, self.labels);
        self.moments.widen(self.width.numbers);
        self.rules.iter_mut().for_each(|rule| rule.widen(self.width));
        if let Some(experts) = &mut self.experts {
            experts.widen(self.width, self.labels, self.limits.expert_bytes());
        }
    }

    fn relabel(&mut self, relabelling: &Relabelling) {
        self.rules.retain_mut(|rule| rule.relabel(relabelling));
        self.drift.relabel(relabelling);
        self.sample.relabel(relabelling);
        self.experts.iter_mut().for_each(|experts| experts.relabel(relabelling));
        self.revision += 1;
    }

    fn steer(&mut self, directions: Option<Directions>) {
        if let Some(experts) = &mut self.experts {
            experts.steer(directions, &self.sample);
        }
    }

    fn parameters(&self) -> Vec<(&'static str, f64)> {
        self.limits.by_name()
    }

    fn predict(
        &self,
        row: Row,
        answering: Answering,
        scratch: &mut Scratch,
        prediction: &mut Prediction,
    ) -> Option<usize> {
        let work = scratch.get();
        let widest = if answering == Answering::Live { Blend::Inline } else { Blend::Published };
        self.consult(row, widest, work);
        prediction.copy_from(&work.by_rule);
        work.blend = self.blend(answering);
        if let Some((experts, blend)) = self.experts.as_ref().zip(work.blend) {
            experts.advise(blend, &mut work.opinions, prediction);
        }
        work.winner.map(|(place, _)| place)
    }

    fn explain(
        &self,
        row: Row,
        scratch: &mut Scratch,
        contrast: &[f32],
        effects: &mut [f32],
    ) -> f32 {
        let Work { opinions, blend, .. } = scratch.get();
        let answering = self.experts.as_ref().zip(*blend);
        answering.map_or(1.0, |(experts, blend)| {
            experts.explain(blend, row, opinions, contrast, effects)
        })
    }

    fn learn(
        &mut self,
        row: Row,
        label: LabelId,
        scratch: &mut Scratch,
        timing: Timing,
    ) -> LearnOutcome {
        let work: &mut Work = scratch.get();
        if !timing.reuses_prediction {
            self.consult(row, Blend::Inline, work);
        }
        let follows_directly = timing.is_inline && self.follows_directly;
        (self.follows_directly, self.is_concluded) = (timing.is_inline, false);
        self.now += 1;
        self.moments.add(row.numbers);
        work.compact.set_compact(row);
        let record = Remembered { row: work.compact.row(), label, time: self.now };
        self.sample.add(record, self.limits.sample_bytes());
        if let Some(experts) = &mut self.experts {
            let (time, slowdown) = (self.now, experts.slowdown(self.now));
            let example = Example { row, label, time, sample: &self.sample, slowdown };
            let blend = if follows_directly { Blend::Inline } else { Blend::Delayed };
            experts.learn(&example, &work.by_rule, blend, &mut work.opinions, &self.moments);
        }

        let (place, by) = work.winner.unwrap_or_else(|| {
            self.rules.push(Rule::first(label, self.width, self.capacity));
            self.revision += 1;
            (0, By::Rule)
        });
        let error = self.rules[place].label != label;
        self.drift.note(&mut self.rules[place], label, self.now, follows_directly);
        if by == By::Nearest && !error {
            self.grow(place, row);
        }
        let before = self.rules[place].label;
        let drifts = self.confirms_drift(place, label).into();
        if let Some(experts) = self.experts.as_mut().filter(|_| drifts > 0) {
            experts.last_drift = self.now;
        }
        let after = self.rules[place].label;
        self.rules[place].remember(record);
        let mut outcome = LearnOutcome { label, splits: 0, drifts };
        if error || self.rules[place].past.len() > 0 {
            self.revise(place, error, &mut outcome);
        }
        if after != before {
            self.enforce_limits(after);
        }
        if self.now >= self.next_regrowth {
            self.regrow();
        }
        if self.now.is_multiple_of(self.limits.refine_every) {
            self.refine();
        }
        if self.now.is_multiple_of(BUDGET_INTERVAL) {
            self.keep_to_budget();
        }
        self.renew_masks();
        outcome
    }

    fn alternatives(&self, place: usize, row: Row, label: LabelId) -> Alternatives<'_> {
        let rules = self.rules.iter().map(|it| (&it.region, it.wins, it.counts.confidence(label)));
        Alternatives::among(&self.rules[place].region, rules, row)
    }

    fn skip(&mut self) {
        self.follows_directly = false;
    }

    fn conclude(&mut self) {
        self.rules.iter_mut().for_each(Rule::settle);
        (self.follows_directly, self.is_concluded) = (false, true);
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
        let wins: f64 = self.rules.iter().map(|rule| rule.wins).sum();
        let rules = self.rules.iter().map(Rule::settled).map(|rule| model::Rule {
            id: rule.id,
            label: vocabulary.labels[rule.label as usize].clone(),
            confidence: rule.confidence(),
            support: rule.support(),
            share: (wins > 0.0).then(|| rule.wins / wins),
            probabilities: rule.counts.probabilities(rule.label, &vocabulary.labels),
            prototype: names().zip(rule.prototype(&self.moments.means)).collect(),
            when: rule.region.conditions(vocabulary),
        });
        let weights = names().zip(self.moments.weights()).collect();
        (rules.collect(), json!(Distances { weights }))
    }

    fn list_rules(
        &self,
        vocabulary: &Vocabulary,
        is_complete: &[bool],
        directions: Option<&Directions>,
    ) -> Option<RuleList> {
        self.list(vocabulary, is_complete, directions)
    }

    fn publish_experts(
        &self,
        vocabulary: &Vocabulary,
        directions: Option<&Directions>,
        out: &mut SectionWriter,
    ) -> bool {
        self.publishable_experts().is_some_and(|it| it.publish(vocabulary, directions, out))
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.experts.iter().flat_map(Experts::warnings).collect();
        if self.capacity < self.limits.memory {
            warnings.push(
                "the model has reached learner.memory_budget, so its rules remember fewer records \
                 than learner.memory: raise the budget if accuracy suffers"
                    .into(),
            );
        }
        warnings
    }

    fn save(&self, out: &mut SectionWriter) {
        self.write_sections(out);
    }
}
