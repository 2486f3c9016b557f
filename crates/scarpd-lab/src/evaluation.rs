//! Compares learning from the original stream with learning from the perturbed one.

use std::sync::Arc;

use scarpd_core::perturb::{PerturbSettings, Perturbation};
use scarpd_core::record::{ProtectedField, Record, Schema, Text};
use serde::Serialize;

use super::assessment::{Breakdown, Cheapest, Costs, Groups};
use super::recommendation::{Choices, recommend};
use super::{Answered, Outcome, Quality, Repeatable, Spread, Trial, TrialSettings};

/// Records are read in batches, so that the clock is not read for each.
const BATCH: usize = 256;

#[derive(Serialize)]
pub struct Comparison {
    /// The learner's own predictions on the raw stream, which may use the newest records and labels.
    pub original: Outcome,
    /// The scores of the raw stream's model as it would be published. If any field is sensitive,
    /// `decided` is reported instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub published: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub perturbed: Option<Outcome>,
    /// The outcome of the model that learnt from the perturbed stream, scored on the raw values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided: Option<Outcome>,
    /// The published model, with the sensitive fields dropped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped: Option<Outcome>,
    /// The quality on raw values that `synthesize` would reach, if another method was chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub synthesized: Option<Quality>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recommendation: Option<String>,
    /// Filled in by [`Comparison::add_spread`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<Spread>,
    /// This and `groups` are of the outcome [in use](Self::in_use). They need a positive label, and
    /// a call of [`Evaluation::break_down`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub costs: Option<Cheapest>,
    #[serde(flatten)]
    pub groups: Option<Groups>,
}

impl Comparison {
    /// Repeats the trial with different random noise, if that could change the recommendation.
    pub fn add_spread(&mut self, trial: &Repeatable) {
        let Some((decided, dropped)) = self.decided.as_ref().zip(self.dropped.as_ref()) else {
            return;
        };
        self.spread = trial.spread(&decided.into(), &dropped.into());
        if let Some((words, spread)) = self.recommendation.as_mut().zip(self.spread) {
            *words += &spread.in_words();
        }
    }

    /// The outcome whose model the daemon would publish: the perturbed one if there is one, since
    /// the original's model is made of raw values.
    pub fn publishable(&self) -> &Outcome {
        self.perturbed.as_ref().unwrap_or(&self.original)
    }

    /// The outcome that users of the daemon's decisions would see.
    pub fn in_use(&self) -> &Outcome {
        self.decided.as_ref().or(self.published.as_ref()).unwrap_or(&self.original)
    }

    /// Each outcome with its name.
    pub fn outcomes(&self) -> impl Iterator<Item = (&'static str, &Outcome)> + Clone {
        let perturbed = self.perturbed.as_ref().map(|outcome| ("perturbed", outcome));
        let decided = self.decided.as_ref().map(|outcome| ("decided", outcome));
        let published = self.published.as_ref().map(|outcome| ("published", outcome));
        [("original", &self.original)].into_iter().chain(published).chain(perturbed).chain(decided)
    }

    /// The columns of the table of measures.
    pub fn columns(&self) -> impl Iterator<Item = (&'static str, &Outcome)> + Clone {
        self.outcomes().chain(self.dropped.as_ref().map(|outcome| ("fields dropped", outcome)))
    }
}

pub struct Evaluation {
    original: Trial,
    perturbed: Option<Trial>,
    dropped: Option<Trial>,
    synthesized: Option<Trial>,
    method: Option<PerturbSettings>,
    decisions: Option<Decisions>,
}

/// The tallies of the published model's answers, and what is to be worked out from them.
struct Decisions {
    breakdown: Breakdown,
    threshold: Option<f64>,
    costs: Option<Costs>,
}

impl Decisions {
    fn finish(mut self, is_reversed: bool) -> (Option<Cheapest>, Option<Groups>) {
        for tally in self.breakdown.tallies() {
            if is_reversed {
                tally.reverse();
            }
            self.threshold.into_iter().for_each(|threshold| tally.apply_threshold(threshold));
        }
        let (total, groups) = self.breakdown.finish();
        let cheapest = self.costs.and_then(|costs| costs.cheapest(&total));
        (cheapest, Some(groups).filter(|groups| !groups.0.is_empty()))
    }
}

impl Evaluation {
    pub fn new(
        schema: &Schema,
        settings: &TrialSettings,
        perturbation: Option<Arc<Perturbation>>,
    ) -> Result<Self, String> {
        let keep_newest = if perturbation.is_some() { 0 } else { settings.keep_newest };
        Ok(Self {
            dropped: None,
            synthesized: None,
            decisions: None,
            method: perturbation.as_ref().map(|it| it.settings().clone()),
            original: Trial::new(schema, &TrialSettings { keep_newest, ..settings.clone() }, None)?
                .with_published(),
            perturbed: perturbation
                .map(|shared| Trial::new(schema, settings, Some(shared)))
                .transpose()?,
        })
    }

    /// Also runs the stream with its sensitive fields dropped and, if given, under `synthesize`.
    pub fn with_alternatives(
        self,
        schema: &Schema,
        settings: &TrialSettings,
        synthesize: Option<Arc<Perturbation>>,
    ) -> Result<Self, String> {
        let settings = &TrialSettings { keep_newest: 0, ..settings.clone() };
        let synthesized =
            synthesize.map(|it| Trial::new(schema, settings, Some(it))).transpose()?;
        Ok(Self {
            dropped: Some(Trial::without_sensitive(schema, settings)?.with_published()),
            synthesized,
            ..self
        })
    }

    /// From the next record on, tallies the published model's answers for the results by group and
    /// the cheapest threshold. With `threshold`, they are the answers that it gives.
    pub fn break_down(
        &mut self,
        protected: &[ProtectedField],
        threshold: Option<f64>,
        costs: Option<Costs>,
    ) {
        if !protected.is_empty() || costs.is_some() {
            self.answering().keep_decisions();
            self.decisions =
                Some(Decisions { breakdown: Breakdown::new(protected), threshold, costs });
        }
    }

    /// Test-then-train. `next` overwrites the record, or returns false at the stream's end.
    pub fn train<E>(
        &mut self,
        mut next: impl FnMut(&mut Record) -> Result<bool, E>,
    ) -> Result<(), E> {
        self.run(|record, _| next(record), Trial::train, None::<fn(_) -> _>)
    }

    /// Ends the training, and scores this stream instead, without learning from it.
    pub fn test<E>(
        &mut self,
        mut next: impl FnMut(&mut Record) -> Result<bool, E>,
    ) -> Result<(), E> {
        self.run(|record, _| next(record), Trial::test, None::<fn(_) -> _>)
    }

    pub fn has_noise(&self) -> bool {
        self.method.as_ref().is_some_and(|method| method.epsilon.is_some())
    }

    fn answering(&mut self) -> &mut Trial {
        self.perturbed.as_mut().unwrap_or(&mut self.original)
    }

    pub fn finish(mut self) -> Comparison {
        let is_reversed = self.decisions.is_some() && self.answering().decisions_are_reversed();
        let (perturbed, decided) = self.perturbed.map(Trial::finish).unzip();
        let ((original, published), decided) = (self.original.finish(), decided.flatten());
        let dropped = self.dropped.and_then(|trial| trial.finish().1);
        let synthesized =
            self.synthesized.and_then(|trial| trial.finish().1).as_ref().map(Quality::from);
        let recommendation = self.method.and_then(|method| {
            let (chosen, dropped) = (decided.as_ref()?.into(), dropped.as_ref()?.into());
            recommend(
                &method,
                &Choices { raw: published.as_ref()?.into(), chosen, dropped, synthesized },
            )
        });
        let published = published.filter(|_| decided.is_none());
        let has_scores =
            decided.as_ref().or(published.as_ref()).is_some_and(|it| it.positive.is_some());
        let decisions = self.decisions.filter(|_| has_scores);
        let (costs, groups) = decisions.map(|it| it.finish(is_reversed)).unwrap_or_default();
        Comparison {
            costs,
            groups,
            original,
            published,
            perturbed,
            decided,
            dropped,
            synthesized,
            recommendation,
            spread: None,
        }
    }

    /// Runs a stream through `step`, which trains or tests. `write` is given one answer for each
    /// record: that of `decided`, or without a sensitive field that of `original`. `next` also
    /// overwrites the record's group in each protected field.
    pub fn run<E>(
        &mut self,
        mut next: impl FnMut(&mut Record, &mut Vec<Option<Text>>) -> Result<bool, E>,
        step: fn(&mut Trial, &[Record]),
        mut write: Option<impl FnMut(Answered) -> Result<(), E>>,
    ) -> Result<(), E> {
        if write.is_some() {
            self.answering().keep_answers();
        }
        let mut batch = vec![Record::default(); BATCH];
        let mut groups = vec![Vec::new(); BATCH];
        loop {
            let mut filled = 0;
            while filled < BATCH && next(&mut batch[filled], &mut groups[filled])? {
                filled += 1;
            }
            step(&mut self.original, &batch[..filled]);
            let others = [&mut self.perturbed, &mut self.dropped, &mut self.synthesized];
            others.into_iter().flatten().for_each(|trial| step(trial, &batch[..filled]));
            if let Some(Decisions { breakdown, .. }) = &mut self.decisions {
                let answering = self.perturbed.as_mut().unwrap_or(&mut self.original);
                // The first records come before the model has any score, and are left out.
                let answers =
                    answering.take_decisions().zip(&groups).filter(|(it, _)| it.is_some());
                answers.for_each(|(answer, groups)| breakdown.add(groups, answer));
            }
            if let Some(write) = &mut write {
                self.answering().take_answers().try_for_each(write)?;
            }
            if filled < BATCH {
                return Ok(());
            }
        }
    }
}
