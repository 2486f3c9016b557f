//! The list of experts, and how their opinions on one record are gathered, blended and explained.

use std::iter::zip;

use super::curves::Curves;
use super::expert::{Blend, Expert, ExpertKind, Input};
use super::labels::{LastLabel, Prior, RecentLabels, normalise};
use super::mixer::Mixer;
use super::neighbours::Neighbours;
use super::network::AveragedNetwork;
use super::scale::{Point, Scale};
use super::trees::Trees;
use super::trend::Trend;
use super::window::Window;
use crate::learn::labels::Relabelling;
use crate::learn::scarp::arithmetic::{dot, ln};
use crate::learn::scratch::Scratch;
use crate::learn::tally::first_best;
use crate::learn::vocabulary::Row;
use crate::model::{LabelId, Prediction};

/// The length of `EXPERTS`. Using `EXPERTS.len()` in a type makes the compiler report a cycle,
/// though only in a release build.
const EXPERT_COUNT: usize = 8;

/// Every expert, in the order of their blends. Mixers store their weights under these names.
pub const EXPERTS: [ExpertKind; EXPERT_COUNT] = [
    ExpertKind::of::<Prior>("prior", 1, Blend::Published, -0.15),
    ExpertKind::of::<Trees>("trees", 1, Blend::Published, 0.6).only_if(Trees::fits),
    ExpertKind::of::<AveragedNetwork>("network", 1, Blend::Published, 0.3),
    ExpertKind::of::<Curves>("curves", 1, Blend::Published, 0.0).only_if(Curves::fits).retired(),
    ExpertKind::of::<Neighbours>("neighbours", 1, Blend::Delayed, 0.2).costly(),
    ExpertKind::of::<Trend>("trend", 1, Blend::Inline, 0.0).only_if(Trend::fits).costly(),
    ExpertKind::of::<LastLabel>("last label", 1, Blend::Inline, 0.0),
    ExpertKind::of::<RecentLabels>("recent labels", 1, Blend::Inline, 0.0),
];

/// The index of the trees in `EXPERTS`.
pub const TREES: usize = 1;
/// The index of the neighbours in `EXPERTS`.
pub const NEIGHBOURS: usize = 4;

/// The name and initial weight of the winning rule's opinion, which comes before the experts'.
const RULE: (&str, f32) = ("rule", 0.15);
/// An opinion's scores are clipped to at most this far below its highest score.
const MAX_MARGIN: f32 = 10.0;

/// The name and the first weight of each opinion in a blend.
pub fn members(blend: Blend) -> Vec<(&'static str, f32)> {
    let experts = EXPERTS.iter().filter(|kind| kind.blend <= blend);
    [RULE].into_iter().chain(experts.map(|kind| (kind.section.name, kind.first_weight))).collect()
}

/// The working memory for one record: the label scores of the winning rule and of each expert.
#[derive(Default)]
pub struct Opinions {
    /// Whether the experts were asked. If not, the other fields are stale, from an earlier record.
    pub were_asked: bool,
    /// Which experts were skipped for this record. Their scores are 0.
    pub skipped: [bool; EXPERT_COUNT],
    pub point: Point,
    /// The rule's label scores and then each expert's, each shifted so that its highest score is 0.
    pub scores: Vec<Vec<f32>>,
    /// The experts' label scores before they are shifted and clipped.
    pub raw: Vec<Vec<f32>>,
    pub scratches: Vec<Scratch>,
    pub probabilities: Vec<f32>,
    /// One expert's effect of each field.
    effects: Vec<f32>,
}

/// The experts, in the order of [`EXPERTS`], and what they need to read a record.
#[derive(Default)]
pub struct Panel {
    pub labels: usize,
    /// Each label's share of the last few thousand records.
    pub shares: Vec<f32>,
    pub scales: Vec<Scale>,
    pub window: Window,
    pub experts: [Option<Box<dyn Expert>>; EXPERT_COUNT],
}

impl Panel {
    pub fn relabel(&mut self, relabelling: &Relabelling) {
        relabelling.keep(&mut self.shares);
        normalise(&mut self.shares);
        self.labels = self.shares.len();
        self.window.relabel(relabelling);
        self.experts.iter_mut().flatten().for_each(|expert| expert.relabel(relabelling));
    }

    /// Gathers the label scores of the rule and of each expert, unless there is no rule yet.
    /// `is_skipped` takes an expert's index.
    pub fn consult(
        &self,
        row: Row,
        by_rule: &Prediction,
        is_skipped: impl Fn(usize) -> bool,
        opinions: &mut Opinions,
    ) {
        opinions.were_asked = by_rule.label.is_some();
        if !opinions.were_asked {
            return;
        }
        let Opinions { skipped, point, scores, raw, scratches, .. } = opinions;
        *skipped = std::array::from_fn(is_skipped);
        point.set(row, &self.scales);
        scores.resize_with(1 + EXPERTS.len(), Vec::new);
        raw.resize_with(EXPERTS.len(), Vec::new);
        scratches.resize_with(EXPERTS.len(), Scratch::default);

        let floor = ((1.0 - by_rule.confidence) / self.labels as f64) as f32 + 1e-9;
        scores[0].clear();
        scores[0].resize(self.labels, ln(floor));
        for &(label, probability) in &by_rule.probabilities {
            scores[0][label as usize] = ln(floor.max(probability as f32));
        }
        let input = Input { row, point, window: &self.window };
        for (place, expert) in self.experts.iter().enumerate() {
            raw[place].clear();
            raw[place].resize(self.labels, 0.0);
            if let Some(expert) = expert.as_ref().filter(|_| !skipped[place]) {
                expert.score(&input, &mut scratches[place], &mut raw[place]);
            }
            scores[1 + place].clone_from(&raw[place]);
        }
        for scores in scores {
            let highest = scores.iter().copied().fold(f32::MIN, f32::max);
            scores.iter_mut().for_each(|score| *score = (*score - highest).max(-MAX_MARGIN));
        }
    }

    /// Replaces the rule's answer by the blend's, if the experts were asked.
    pub fn advise(mixer: &Mixer, opinions: &mut Opinions, prediction: &mut Prediction) {
        if opinions.were_asked {
            mixer.mix(&opinions.scores, &mut opinions.probabilities);
            let all =
                zip(0.., &opinions.probabilities).map(|(id, &p)| (id as LabelId, f64::from(p)));
            if let Some(label) = first_best(all.clone()) {
                prediction.follow(label, all);
            }
        }
    }

    /// Adds the experts' log-odds effect of each field, and returns the rule's weight in the blend.
    pub fn explain(
        &self,
        mixer: &Mixer,
        row: Row,
        opinions: &mut Opinions,
        contrast: &[f32],
        effects: &mut [f32],
    ) -> f32 {
        if !opinions.were_asked {
            return 1.0;
        }
        let input = Input { row, point: &opinions.point, window: &self.window };
        let own = &mut opinions.effects;
        own.resize(effects.len(), 0.0);
        for (place, &weight) in mixer.weights()[1..].iter().enumerate() {
            let (Some(expert), false) = (&self.experts[place], opinions.skipped[place]) else {
                continue;
            };
            own.fill(0.0);
            expert.explain(&input, &mut opinions.scratches[place], contrast, own);
            // Where `MAX_MARGIN` clipped the expert's scores, its effects shrink to match.
            let cut_off =
                dot(contrast, &opinions.raw[place]) - dot(contrast, &opinions.scores[1 + place]);
            let total: f32 = own.iter().sum();
            let kept =
                if total.abs() > 1e-3 { (1.0 - cut_off / total).clamp(0.0, 1.0) } else { 1.0 };
            zip(&mut *effects, &*own).for_each(|(effect, own)| *effect += weight * kept * own);
        }
        mixer.weights()[0]
    }
}
