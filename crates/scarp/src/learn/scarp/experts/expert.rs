//! What an expert provides, and what it is given.

use super::scale::Point;
use super::window::Window;
use crate::learn::directions::Directions;
use crate::learn::labels::Relabelling;
use crate::learn::scarp::sample::Sample;
use crate::learn::scratch::Scratch;
use crate::learn::stored::{RestoreError, Section, SectionReader, SectionWriter};
use crate::learn::vocabulary::{Row, Vocabulary, Width};
use crate::model::LabelId;

/// Which experts may answer. Each blend includes the experts of those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blend {
    /// The experts that store no records, and so can go into a snapshot.
    Published,
    /// Adds the experts that look at the newest records. This blend answers when labels come late.
    Delayed,
    /// Adds the experts that need the label of the record directly before this one.
    Inline,
}

/// The record to answer.
pub struct Input<'a> {
    pub row: Row<'a>,
    pub point: &'a Point,
    pub window: &'a Window,
}

/// A labelled record.
pub struct Example<'a> {
    pub row: Row<'a>,
    pub label: LabelId,
    /// How many records the model has learnt, this one included.
    pub time: u64,
    /// The model's long-term sample of the stream. This record has already been offered to it.
    pub sample: &'a Sample,
    /// By what factor to cut the training, as the stream is steady.
    pub slowdown: u64,
}

/// A model whose label scores are blended with the winning rule's. It must be deterministic.
///
/// For each record, `score` may be called, then `explain`, then `learn` and `observe`, all with the
/// same scratch. While the experts are paused none is called, except `observe` near the pause's
/// end.
pub trait Expert: Send + Sync {
    /// Makes room for these fields and labels. It changes nothing if there is room already.
    fn widen(&mut self, width: Width, labels: usize);

    /// Forgets the labels that are dropped, and renumbers the others.
    fn relabel(&mut self, _: &Relabelling) {}

    /// Keeps to these directions from now on, if it can.
    fn steer(&mut self, _: Option<&Directions>, _: &Sample) {}

    /// Whether its scores never move against these directions.
    fn is_monotone(&self, _: &Directions) -> bool {
        false
    }

    /// The time since which it has found no drift. None while it suspects one or has much to learn.
    fn steady_since(&self) -> Option<u64> {
        None
    }

    /// Writes a score for each label, on the scale of a log-probability.
    fn score(&self, input: &Input, scratch: &mut Scratch, scores: &mut [f32]);

    /// Attributes the sum of the label scores, each times its `contrast`, to the fields, numeric
    /// ones first. What is not added to `effects` counts as part of the base value.
    fn explain(&self, _: &Input, _: &mut Scratch, _contrast: &[f32], _effects: &mut [f32]) {}

    /// Learns from a record that it has just given these `scores`.
    fn learn(&mut self, _: &Input, _: &Example, _: &mut Scratch, _scores: &[f32]) {}

    /// Called with every labelled record while the experts run, whether or not this one scored it.
    fn observe(&mut self, _: &Example) {}

    fn save(&self, section: Section, out: &mut SectionWriter);

    /// Takes any further sections that `save` wrote after its own.
    fn restore_rest(&mut self, _: &mut SectionReader) -> Result<(), RestoreError> {
        Ok(())
    }

    /// Stores the expert for a snapshot: as `save` does, but without the state that only learning
    /// needs, so that it compresses well.
    fn publish(&self, section: Section, _: &Vocabulary, out: &mut SectionWriter) {
        self.save(section, out);
    }

    /// Whether `score` and `explain` are safe to call. A snapshot's file may have been altered.
    fn is_valid(&self, _: Width, _labels: usize) -> bool {
        false
    }
}

type Restore = fn(&mut SectionReader, Section) -> Result<Option<Box<dyn Expert>>, RestoreError>;

/// Describes one kind of expert: an entry of `EXPERTS`.
pub struct ExpertKind {
    /// The section that the expert is stored in. Its name is also the expert's name.
    pub section: Section,
    pub blend: Blend,
    /// The expert's initial weight in a blend.
    pub first_weight: f32,
    /// Whether the expert is affordable, given the fields, the number of labels and a limit in
    /// bytes.
    pub fits: fn(Width, usize, usize) -> bool,
    /// A new model does not get a retired expert. A restored one keeps it until its weight has fallen.
    pub is_retired: bool,
    /// A costly expert is skipped while every blend gives it a negligible weight.
    pub is_costly: bool,
    pub create: fn() -> Box<dyn Expert>,
    pub restore: Restore,
}

impl ExpertKind {
    pub const fn of<E>(name: &'static str, version: u32, blend: Blend, first_weight: f32) -> Self
    where
        E: Expert + Default + serde::de::DeserializeOwned + 'static,
    {
        Self {
            section: Section { name, version },
            blend,
            first_weight,
            fits: |_, _, _| true,
            is_retired: false,
            is_costly: false,
            create: || Box::new(E::default()),
            restore: |stored, section| {
                let Some(mut expert) = stored.take_optional::<E>(section)? else { return Ok(None) };
                expert.restore_rest(stored)?;
                Ok(Some(Box::new(expert)))
            },
        }
    }

    pub const fn retired(self) -> Self {
        Self { is_retired: true, ..self }
    }

    pub const fn costly(self) -> Self {
        Self { is_costly: true, ..self }
    }

    pub const fn only_if(self, fits: fn(Width, usize, usize) -> bool) -> Self {
        Self { fits, ..self }
    }
}
