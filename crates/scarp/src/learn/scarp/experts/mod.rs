//! The experts: further models whose predictions are blended with the winning rule's probabilities.
//!
//! They are asked even where the rule is sure. A rule gives all its records one score, which cannot
//! rank them, and a rule that is sure by luck would put its few positive records at the very bottom.

mod budget;
mod change;
mod curves;
mod expert;
mod format1;
mod labels;
mod linear;
mod mixer;
mod neighbours;
mod network;
mod newton;
mod panel;
mod published;
mod scale;
mod trees;
mod trend;
mod window;

use self::budget::ExpertBudget;
use self::change::LossMonitor;
use self::expert::Input;
pub use self::expert::{Blend, Example};
pub use self::format1::ExpertsV1;
use self::mixer::Mixer;
pub use self::panel::Opinions;
use self::panel::{EXPERTS, NEIGHBOURS, Panel, TREES, members};
pub use self::published::PublishedExperts;
use self::scale::Scale;
use super::arithmetic::ln;
use super::moments::Moments;
use super::pace;
use super::sample::Sample;
use crate::learn::directions::Directions;
use crate::learn::labels::Relabelling;
use crate::learn::stored::{RestoreError, Section, SectionReader, SectionWriter};
use crate::learn::vocabulary::{Row, Vocabulary, Width};
use crate::model::Prediction;

const SECTION: Section = Section { name: "experts", version: 1 };
const WINDOW: Section = Section { name: "window", version: 1 };
/// Older checkpoints lack this section, and then no drift is known.
const LAST_DRIFT: Section = Section { name: "last drift", version: 1 };
const BLENDS: [Blend; 3] = [Blend::Published, Blend::Delayed, Blend::Inline];
/// Each label's share is a moving average over about this many records.
const SHARE_HORIZON: u64 = 10_000;
/// A retired expert is dropped once its weight is under this in every blend.
const MIN_RETIRED_WEIGHT: f32 = 0.05;
/// On a steady stream, the neighbours have less weight than this.
const MAX_STEADY_WEIGHT: f32 = 0.15;
/// The mixers learn from at least one record in this many.
const MAX_MIXER_SLOWDOWN: u64 = 4;

pub struct Experts {
    /// How many records have entered the window of recent records.
    seen: u64,
    budget: ExpertBudget,
    /// Watches the loss of the answers that were given.
    loss: LossMonitor,
    /// The time of the last drift that a rule confirmed. The trees miss one that comes while they
    /// rest.
    pub last_drift: u64,
    panel: Panel,
    /// One for each of [`BLENDS`].
    mixers: [Mixer; 3],
    /// With directions, the published blend has only the experts that keep to them. The working
    /// rules cannot stand in for those, so the experts never pause.
    directions: Option<Directions>,
}

impl Default for Experts {
    fn default() -> Self {
        let mixers = BLENDS.map(|blend| Mixer::new(&members(blend)));
        Self {
            seen: 0,
            budget: ExpertBudget::default(),
            loss: LossMonitor::default(),
            last_drift: 0,
            panel: Panel::default(),
            mixers,
            directions: None,
        }
    }
}

impl Experts {
    pub fn widen(&mut self, width: Width, labels: usize, max_bytes: usize) {
        let panel = &mut self.panel;
        panel.labels = labels;
        panel.shares.resize(labels, 0.0);
        panel.scales.resize(width.numbers, Scale::default());
        panel.window.widen(width);
        for (kind, expert) in EXPERTS.iter().zip(&mut panel.experts) {
            let was_there = expert.is_some();
            match (kind.fits)(width, labels, max_bytes) {
                true if kind.is_retired => expert.iter_mut().for_each(|it| it.widen(width, labels)),
                true => expert.get_or_insert_with(kind.create).widen(width, labels),
                false => *expert = None,
            }
            // The next `steer` must reach a new expert.
            self.directions.take_if(|_| expert.is_some() != was_there);
        }
    }

    /// Drops and renumbers labels. The mixers and the budget were fitted to the old labels, so the
    /// variance of the mixers' weights is raised and the budget is reset.
    pub fn relabel(&mut self, relabelling: &Relabelling) {
        self.panel.relabel(relabelling);
        self.mixers.iter_mut().for_each(Mixer::loosen);
        self.budget = ExpertBudget::default();
    }

    pub fn steer(&mut self, directions: Option<Directions>, sample: &Sample) {
        if directions == self.directions {
            return;
        }
        let (experts, mixer) =
            (&mut self.panel.experts, &mut self.mixers[Blend::Published as usize]);
        experts.iter_mut().flatten().for_each(|expert| expert.steer(directions.as_ref(), sample));
        // The winning rule's opinion comes first.
        let expert = |opinion: usize| experts[opinion.checked_sub(1)?].as_ref();
        let has_lost_weight = mixer.hear_only(|opinion| {
            directions.as_ref().is_none_or(|it| expert(opinion).is_some_and(|e| e.is_monotone(it)))
        });
        if has_lost_weight {
            mixer.restart_from(1 + TREES);
        }
        (self.budget, self.directions) = (ExpertBudget::default(), directions);
    }

    /// By what factor to cut the experts' training at this time. Nothing is cut while the blend
    /// relies on the newest records, which is a sign of a drift too slow to raise an alarm.
    pub fn slowdown(&self, time: u64) -> u64 {
        let since = self.panel.experts[TREES].as_ref().and_then(|trees| trees.steady_since());
        let recency = self.mixers[Blend::Delayed as usize].weights()[1 + NEIGHBOURS];
        let since = since.filter(|_| recency < MAX_STEADY_WEIGHT);
        since.map_or(1, |since| pace::slowdown(time.saturating_sub(since.max(self.last_drift))))
    }

    pub fn are_at_work(&self) -> bool {
        self.budget.rest_left() == 0
    }

    pub fn warnings(&self) -> Option<String> {
        let absent = EXPERTS
            .iter()
            .zip(&self.panel.experts)
            .filter(|(kind, expert)| expert.is_none() && !kind.is_retired);
        let names: Vec<_> = absent.map(|(kind, _)| kind.section.name).collect();
        (!names.is_empty()).then(|| {
            format!(
                "with so many labels these experts would cost too much, and the model goes on \
                 with the others: {}",
                names.join(", ")
            )
        })
    }

    /// Gathers the label scores of the experts in the blends up to `widest`, unless they are
    /// paused.
    pub fn consult(&self, row: Row, by_rule: &Prediction, widest: Blend, opinions: &mut Opinions) {
        let is_skipped = |place: usize| {
            let is_unused = || self.mixers.iter().all(|mixer| mixer.ignores(1 + place));
            EXPERTS[place].blend > widest || EXPERTS[place].is_costly && is_unused()
        };
        match self.budget.rest_left() {
            0 => self.panel.consult(row, by_rule, is_skipped, opinions),
            _ => opinions.were_asked = false,
        }
    }

    pub fn advise(&self, blend: Blend, opinions: &mut Opinions, prediction: &mut Prediction) {
        Panel::advise(&self.mixers[blend as usize], opinions, prediction);
    }

    pub fn explain(
        &self,
        blend: Blend,
        row: Row,
        opinions: &mut Opinions,
        contrast: &[f32],
        effects: &mut [f32],
    ) -> f32 {
        self.panel.explain(&self.mixers[blend as usize], row, opinions, contrast, effects)
    }

    /// Trains the experts on one record. Call this after [`consult`](Self::consult) on the same
    /// row. `blend` is the blend that answered.
    pub fn learn(
        &mut self,
        example: &Example,
        by_rule: &Prediction,
        blend: Blend,
        opinions: &mut Opinions,
        moments: &Moments,
    ) {
        let (label, panel) = (example.label, &mut self.panel);
        let loss = |probability: f32| -ln(probability.clamp(0.001, 0.999));
        let rule_loss = loss(by_rule.probability(label) as f32);
        let mut blend_loss = None;
        if opinions.were_asked {
            let is_lesson = pace::is_picked(example.time, example.slowdown.min(MAX_MIXER_SLOWDOWN));
            let mixers = self.mixers.iter_mut().zip(BLENDS);
            for (mixer, its_blend) in mixers.filter(|(_, its)| is_lesson || *its == blend) {
                mixer.mix(&opinions.scores, &mut opinions.probabilities);
                if its_blend == blend {
                    blend_loss = Some(loss(opinions.probabilities[label as usize]));
                }
                if is_lesson {
                    mixer.learn(&opinions.scores, &opinions.probabilities, label);
                }
            }
        }
        if self.loss.add(blend_loss.unwrap_or(rule_loss)).is_some() {
            self.mixers.iter_mut().for_each(Mixer::loosen);
        }
        if self.directions.is_none() {
            self.budget.count(loss(panel.shares[label as usize]), rule_loss, blend_loss);
        }
        // The window holds only the newest records. A record from early in the experts' pause would
        // be pushed out before they run again, so it is skipped.
        if self.budget.rest_left() > window::RECORDS {
            return;
        }
        self.seen += 1;
        labels::follow(&mut panel.shares, label, 1.0 / self.seen.min(SHARE_HORIZON) as f32);
        if opinions.were_asked {
            let input = Input { row: example.row, point: &opinions.point, window: &panel.window };
            let experts = panel.experts.iter_mut().enumerate();
            for (place, expert) in experts.filter(|(place, _)| !opinions.skipped[*place]) {
                let (scratch, scores) = (&mut opinions.scratches[place], &opinions.raw[place]);
                expert.iter_mut().for_each(|expert| expert.learn(&input, example, scratch, scores));
            }
        } else {
            opinions.point.set(example.row, &panel.scales);
        }
        panel.window.push(&opinions.point, label);
        panel.experts.iter_mut().flatten().for_each(|expert| expert.observe(example));
        if self.seen.is_power_of_two() || self.seen.is_multiple_of(256) {
            self.rescale(moments);
            self.drop_retired();
        }
    }

    fn drop_retired(&mut self) {
        let experts = EXPERTS.iter().zip(&mut self.panel.experts).enumerate();
        for (place, (_, expert)) in experts.filter(|(_, (kind, _))| kind.is_retired) {
            let mut weights = self.mixers.iter().filter_map(|mixer| mixer.weights().get(1 + place));
            expert.take_if(|_| weights.all(|&weight| weight < MIN_RETIRED_WEIGHT));
        }
    }

    fn rescale(&mut self, moments: &Moments) {
        let Panel { scales, window, .. } = &mut self.panel;
        for (field, now) in Scale::of(moments).enumerate() {
            if scales[field].is_far_from(now) {
                window.rescale(field, scales[field], now);
                scales[field] = now;
            }
        }
    }

    /// Stores the experts for a snapshot. Returns false, and stores nothing, while they are paused
    /// or cannot keep to the `directions`.
    pub fn publish(
        &self,
        vocabulary: &Vocabulary,
        directions: Option<&Directions>,
        out: &mut SectionWriter,
    ) -> bool {
        let mixer = &self.mixers[Blend::Published as usize];
        self.are_at_work()
            && directions == self.directions.as_ref()
            && PublishedExperts::write(&self.panel, mixer, vocabulary, directions, out)
    }

    pub fn save(&self, out: &mut SectionWriter) {
        let Panel { shares, scales, window, experts, .. } = &self.panel;
        out.put(SECTION, &(self.seen, &self.budget, &self.loss, &self.mixers, shares, scales));
        out.put(WINDOW, window);
        for (kind, expert) in EXPERTS.iter().zip(experts) {
            expert.iter().for_each(|expert| expert.save(kind.section, out));
        }
        out.put(LAST_DRIFT, &self.last_drift);
    }

    /// Restores the experts from a checkpoint. One that the checkpoint lacks starts untrained, with
    /// a weight of 0.
    pub fn restore(stored: &mut SectionReader) -> Result<Self, RestoreError> {
        let (seen, budget, loss, mixers, shares, scales): (_, _, _, [Mixer; 3], _, _) =
            stored.take(SECTION)?;
        let mut panel = Panel { shares, scales, window: stored.take(WINDOW)?, ..Panel::default() };
        for (kind, expert) in EXPERTS.iter().zip(&mut panel.experts) {
            *expert = (kind.restore)(stored, kind.section)?;
        }
        let mixers = BLENDS.map(|blend| mixers[blend as usize].with_members(&members(blend)));
        let last_drift = stored.take_optional(LAST_DRIFT)?.unwrap_or_default();
        Ok(Self { seen, budget, loss, last_drift, panel, mixers, directions: None })
    }
}
