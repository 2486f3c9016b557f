//! The perturb role: opens raw and labels partitions, and sees a change of settings through.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::progress::{Progress, SPAN, Windows};
use super::recipe::Recipe;
use super::task::{Opening, Settling, Task};
use super::{Duty, Fault, Report, Start, Topic};
use crate::perturb::Perturbation;
use crate::record::Decoded;
use crate::stage::{Bookmark, Intake, LabelRelay, Message, Outbox, PerturbStage, Plan};

pub struct Perturbing {
    plan: Arc<Plan>,
    perturbation: Arc<Perturbation>,
    start: Start,
    pub(super) recipe: Recipe,
    fingerprint: String,
}

impl Perturbing {
    pub fn new(plan: Arc<Plan>, perturbation: Perturbation, start: Start) -> Self {
        let recipe = Recipe::new(&plan, &perturbation);
        let fingerprint = recipe.fingerprint();
        Self { plan, perturbation: Arc::new(perturbation), start, recipe, fingerprint }
    }

    /// Blinds the records that could otherwise be in two different means. Returns the earlier
    /// settings if they judged a message differently.
    fn change_over(
        &self,
        at: &mut Opening,
        windows: &mut Windows,
    ) -> Result<Option<Intake>, Fault> {
        let (partition, position, seen) = (at.partition, at.progress.offset, windows.bookmark.seen);
        let earlier = Recipe::stored(at.lookup, at.marks, &windows.settings)?;
        let changes = self.recipe.changes_since(earlier.as_ref());
        if !changes.is_empty() && windows.accepted.as_ref() != Some(&self.fingerprint) {
            let changes: Vec<_> = changes.into_iter().map(|change| change.words).collect();
            return Err(Fault::settings(format!(
                "the settings that shape the windows have changed: {}. Means of the same records \
                 under both could disclose a value. Go back to the earlier settings, or stop \
                 every instance and run `scarpd reset settings -c FILE`",
                changes.join("; ")
            )));
        }
        let mut earlier = earlier.and_then(|recipe| recipe.intake());
        let mut differs = false;
        let end = seen.max(windows.exposed).min(at.bounds.end);
        if let Some(earlier) = &mut earlier {
            let mut ours = Intake::new(&self.plan.record, &self.plan.schema);
            at.lookup.read(partition, position..end, &mut |message| {
                let accepts = |intake: &mut Intake| intake.judge(message) == Decoded::Accepted;
                differs = accepts(earlier) != accepts(&mut ours);
                if differs { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
        }
        let blind = match (differs, changes.is_empty()) {
            (true, _) => end,
            (false, false) => windows.exposed,
            (false, true) => 0,
        };
        windows.bookmark.blind = windows.bookmark.blind.max(blind);
        if blind > position {
            (at.warn)(format!(
                "the settings have changed, so offsets {position} to {} in {partition} go out \
                 with null in their sensitive numbers",
                blind - 1
            ));
        }
        Ok(earlier.filter(|_| differs))
    }

    fn open_raw(&self, mut at: Opening) -> Result<RawTask, Fault> {
        let position = at.progress.offset;
        let stored = at.progress.metadata.windows.take();
        let is_known = stored.as_ref().is_some_and(|windows| windows.settings == self.fingerprint);
        let mut windows = stored.unwrap_or_else(|| Windows {
            settings: self.fingerprint.clone(),
            accepted: None,
            bookmark: Bookmark { seen: position, ..Bookmark::default() },
            open: false,
            exposed: 0,
        });
        windows.exposed = windows.exposure(at.bounds.end);
        let changed = windows.settings != self.fingerprint;
        let earlier = if changed { self.change_over(&mut at, &mut windows)? } else { None };
        if !is_known {
            self.recipe.store(at.outbox);
        }
        let ours_from = if earlier.is_some() { windows.bookmark.seen } else { position };
        let (plan, perturbation) = (self.plan.clone(), self.perturbation.clone());
        let place = (at.partition.index, position);
        Ok(RawTask {
            stage: PerturbStage::new(plan, perturbation, place, windows.bookmark, earlier),
            change: Some((ours_from, self.fingerprint.clone())),
            progress: at.progress,
            windows,
        })
    }
}

impl Duty for Perturbing {
    fn inputs(&self) -> &'static [Topic] {
        if self.plan.labels.is_some() { &[Topic::Raw, Topic::Labels] } else { &[Topic::Raw] }
    }

    fn start(&self) -> Start {
        self.start
    }

    fn open(&self, at: Opening) -> Result<Box<dyn Task>, Fault> {
        Ok(match self.plan.labels.clone().filter(|_| at.partition.topic == Topic::Labels) {
            Some(labels) => {
                let relay = LabelRelay::new(self.plan.clone(), self.perturbation.clone(), labels);
                Box::new(LabelsTask { relay, progress: at.progress })
            }
            None => Box::new(self.open_raw(at)?),
        })
    }
}

struct RawTask {
    stage: PerturbStage,
    progress: Progress,
    /// As last committed.
    windows: Windows,
    /// The commits name our settings from this offset on, when the earlier ones are done with.
    change: Option<(i64, String)>,
}

impl RawTask {
    fn is_changing_over(&self) -> bool {
        self.change.as_ref().is_some_and(|(from, _)| self.stage.next() >= *from)
    }
}

impl Task for RawTask {
    fn next(&self) -> i64 {
        self.stage.next()
    }

    fn read(&mut self, message: &Message, now: i64, outbox: &mut Outbox) {
        self.stage.read(message, now, outbox);
    }

    fn reach(&mut self, offset: i64) {
        self.stage.reach(offset);
    }

    fn reach_end(&mut self) {
        self.stage.reach_end();
    }

    fn is_due(&self) -> bool {
        self.stage.next() - self.windows.bookmark.seen >= SPAN || self.is_changing_over()
    }

    fn settle(
        &mut self,
        Settling { now, closing, outbox, .. }: Settling,
    ) -> Result<Progress, Fault> {
        if !closing {
            self.stage.expire(now, outbox);
        }
        if self.is_changing_over()
            && let Some((_, ours)) = self.change.take()
        {
            (self.windows.settings, self.windows.accepted) = (ours, None);
        }
        (self.progress.offset, self.windows.bookmark) = self.stage.position();
        self.windows.open = !closing;
        self.progress.metadata.windows = Some(self.windows.clone());
        Ok(self.progress.clone())
    }

    fn report(&mut self, now: i64) -> Option<Report> {
        Some(Report::Intake(self.stage.report(now)))
    }
}

struct LabelsTask {
    relay: LabelRelay,
    progress: Progress,
}

impl Task for LabelsTask {
    fn next(&self) -> i64 {
        self.progress.offset
    }

    fn read(&mut self, message: &Message, _now: i64, outbox: &mut Outbox) {
        self.relay.read(message, outbox);
        self.reach(message.offset + 1);
    }

    fn reach(&mut self, offset: i64) {
        self.progress.offset = self.progress.offset.max(offset);
    }

    fn settle(&mut self, _: Settling) -> Result<Progress, Fault> {
        Ok(self.progress.clone())
    }

    fn report(&mut self, _now: i64) -> Option<Report> {
        Some(Report::Intake(self.relay.report()))
    }
}
