//! The experts as a snapshot holds them: enough to answer and to explain, and no record.

use std::iter::zip;

use super::expert::Blend;
use super::mixer::Mixer;
use super::panel::{EXPERTS, Opinions, Panel, TREES, members};
use crate::learn::directions::Directions;
use crate::learn::labels::Relabelling;
use crate::learn::stored::{RestoreError, Section, SectionReader, SectionWriter};
use crate::learn::tally::first_best;
use crate::learn::vocabulary::{Row, Vocabulary};
use crate::model::Prediction;
use crate::record::Text;

/// Both versions have the same layout. Under version 1, the experts are not asked if the winning
/// rule is sure.
const SECTION: Section = Section { name: "published experts", version: 2 };
const SECTION_1: Section = Section { version: 1, ..SECTION };
/// The same layout again, for a blend that must be monotone to the last digit.
const MONOTONE: Section = Section { name: "monotone experts", version: 1 };
/// A monotone blend rounds log-odds to this many steps a unit. One step then moves `exp` far more
/// than its rounding error does, so a higher input never gives a lower result.
const STEPS: f64 = 1_048_576.0;
/// In version 1 a rule is sure if its error rate is under `SURE_ERROR`, and also `SURE_GAIN` times
/// lower than that of always predicting its label.
const SURE_ERROR: f64 = 0.005;
const SURE_GAIN: f64 = 50.0;

pub struct PublishedExperts {
    panel: Panel,
    mixer: Mixer,
    style: Style,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Plain,
    TrustsSureRules,
    Monotone,
}

impl PublishedExperts {
    /// Returns false, and stores nothing, if the trees do not keep to the `directions`.
    pub(super) fn write(
        panel: &Panel,
        mixer: &Mixer,
        vocabulary: &Vocabulary,
        directions: Option<&Directions>,
        out: &mut SectionWriter,
    ) -> bool {
        let expert = |place: usize| {
            let expert = panel.experts[place].as_ref();
            expert.filter(|it| directions.is_none_or(|directions| it.is_monotone(directions)))
        };
        match directions {
            None => out.put(SECTION, &(mixer, &panel.shares, &panel.scales)),
            Some(_) if expert(TREES).is_none() => return false,
            Some(_) => {
                let mixer = mixer.without_negative_weight(1 + TREES);
                out.put(MONOTONE, &(mixer, &panel.shares, &panel.scales));
            }
        }
        for (place, kind) in EXPERTS.iter().enumerate() {
            if let Some(expert) = expert(place).filter(|_| kind.blend == Blend::Published) {
                expert.publish(kind.section, vocabulary, out);
            }
        }
        true
    }

    pub fn read(stored: &mut SectionReader, vocabulary: &Vocabulary) -> Result<Self, RestoreError> {
        let (width, labels) = (vocabulary.width(), vocabulary.labels.len());
        let (style, (mixer, shares, scales)): (_, (Mixer, _, _)) =
            if let Some(head) = stored.take_optional(SECTION_1)? {
                (Style::TrustsSureRules, head)
            } else if let Some(head) = stored.take_optional(MONOTONE)? {
                (Style::Monotone, head)
            } else {
                (Style::Plain, stored.take(SECTION)?)
            };
        let mut panel = Panel { labels, shares, scales, ..Panel::default() };
        for (kind, expert) in EXPERTS.iter().zip(&mut panel.experts) {
            *expert = (kind.restore)(stored, kind.section)?;
        }
        let is_valid = (panel.shares.len(), panel.scales.len()) == (labels, width.numbers)
            && panel.experts.iter().flatten().all(|expert| expert.is_valid(width, labels));
        let mixer = mixer.with_members(&members(Blend::Published));
        if is_valid { Ok(Self { panel, mixer, style }) } else { Err(RestoreError::Damaged) }
    }

    /// Returns the labels' canonical names. Where two names spell the same label, the commoner is
    /// kept.
    pub fn respell_labels(&mut self, names: &[Text]) -> Vec<Text> {
        let (names, merging) = Relabelling::by_spelling(names, &self.panel.shares);
        merging.iter().for_each(|merging| self.panel.relabel(merging));
        names
    }

    /// Turns the rule's answer in `prediction` into that of the whole model.
    pub fn advise(&self, row: Row, opinions: &mut Opinions, prediction: &mut Prediction) {
        let is_sure = prediction.label.is_some_and(|label| {
            let others = f64::from(1.0 - self.panel.shares[label as usize]);
            1.0 - prediction.confidence < SURE_ERROR.min(others / SURE_GAIN)
        });
        if self.style == Style::TrustsSureRules && is_sure {
            return opinions.were_asked = false;
        }
        self.panel.consult(row, prediction, |_| false, opinions);
        match self.style {
            Style::Monotone => self.advise_exactly(opinions, prediction),
            _ => Panel::advise(&self.mixer, opinions, prediction),
        }
    }

    /// Blends the experts by steps that each keep the order of their input, in floating point too.
    /// The usual blend clips the scores and approximates `exp`, and neither step keeps order.
    fn advise_exactly(&self, opinions: &mut Opinions, prediction: &mut Prediction) {
        let Opinions { scores, raw, .. } = opinions;
        scores[1..].clone_from_slice(raw);
        let weighted = |label: usize| {
            let experts = zip(&self.mixer.weights()[1..], &*raw);
            experts.map(|(&weight, raw)| f64::from(weight) * f64::from(raw[label])).sum::<f64>()
        };
        let sums: Vec<f64> = (0..self.panel.labels).map(weighted).collect();
        let odds = |other: f64, own: f64| libm::exp(((other - own) * STEPS).round() / STEPS);
        let probability = |&own: &f64| 1.0 / sums.iter().map(|&it| odds(it, own)).sum::<f64>();
        if let Some(label) = first_best(zip(0.., sums.iter().copied())) {
            prediction.follow(label, zip(0.., sums.iter().map(probability)));
        }
    }

    /// Call this after [`advise`](Self::advise). Adds the experts' effects, and returns the rule's
    /// weight.
    pub fn explain(
        &self,
        row: Row,
        opinions: &mut Opinions,
        contrast: &[f32],
        effects: &mut [f32],
    ) -> f32 {
        self.panel.explain(&self.mixer, row, opinions, contrast, effects)
    }
}
