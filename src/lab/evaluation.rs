//! The original stream beside the perturbed one, from any source of records.

use std::sync::Arc;

use serde::Serialize;

use super::{Outcome, Trial, TrialSettings};
use crate::perturb::Perturbation;
use crate::record::{Record, Schema};

/// Records are read in batches, so that the clock is not read for each.
const BATCH: usize = 256;

#[derive(Serialize)]
pub struct Comparison {
    pub original: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub perturbed: Option<Outcome>,
}

impl Comparison {
    /// The outcome whose model the daemon would publish. The other's is made of raw values.
    pub fn publishable(&self) -> &Outcome {
        self.perturbed.as_ref().unwrap_or(&self.original)
    }

    /// Each outcome with its name.
    pub fn outcomes(&self) -> impl Iterator<Item = (&'static str, &Outcome)> + Clone {
        let perturbed = self.perturbed.as_ref().map(|outcome| ("perturbed", outcome));
        [("original", &self.original)].into_iter().chain(perturbed)
    }
}

pub struct Evaluation {
    original: Trial,
    perturbed: Option<Trial>,
}

impl Evaluation {
    pub fn new(
        schema: &Schema,
        settings: &TrialSettings,
        perturbation: Option<Arc<Perturbation>>,
    ) -> Result<Self, String> {
        let keep_newest = if perturbation.is_some() { 0 } else { settings.keep_newest };
        Ok(Self {
            original: Trial::new(schema, &TrialSettings { keep_newest, ..settings.clone() }, None)?,
            perturbed: perturbation
                .map(|shared| Trial::new(schema, settings, Some(shared)))
                .transpose()?,
        })
    }

    /// Test-then-train. `next` overwrites the record, or returns false at the stream's end.
    pub fn train<E>(&mut self, next: impl FnMut(&mut Record) -> Result<bool, E>) -> Result<(), E> {
        self.feed(next, Trial::train)
    }

    /// Ends the training, and scores this stream instead, without learning from it.
    pub fn test<E>(&mut self, next: impl FnMut(&mut Record) -> Result<bool, E>) -> Result<(), E> {
        self.feed(next, Trial::test)
    }

    pub fn finish(self) -> Comparison {
        Comparison {
            original: self.original.finish(),
            perturbed: self.perturbed.map(Trial::finish),
        }
    }

    fn feed<E>(
        &mut self,
        mut next: impl FnMut(&mut Record) -> Result<bool, E>,
        step: fn(&mut Trial, &[Record]),
    ) -> Result<(), E> {
        let mut batch = vec![Record::default(); BATCH];
        loop {
            let mut filled = 0;
            while filled < BATCH && next(&mut batch[filled])? {
                filled += 1;
            }
            step(&mut self.original, &batch[..filled]);
            self.perturbed.iter_mut().for_each(|trial| step(trial, &batch[..filled]));
            if filled < BATCH {
                return Ok(());
            }
        }
    }
}
