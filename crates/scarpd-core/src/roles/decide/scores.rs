//! Scores a shard's decisions as their labels arrive. It is kept in memory only.
//!
//! The scores are served without authentication. A score that moved with each label would disclose
//! that one decision, so the scores cover only whole batches of labels.

use std::collections::VecDeque;

use scarp::metrics::auc;

use super::model::Guess;
use super::watch::{BATCH, Groups, RECENT_BATCHES, Watch};
use crate::record::{Text, Values};
use crate::stage::Plan;
use crate::stage::join::{Join, JoinStep};

/// What is kept of a decision until its record's label comes.
#[derive(Clone, Default)]
pub struct Guesses {
    /// The answers of the model in use and of the newest model. One that is None is not scored.
    pub answers: [Option<Guess>; 2],
    pub groups: Groups,
}

pub enum Observation {
    /// A decision whose record had its label with it.
    Labelled { guesses: Guesses, label: Text },
    /// A decision whose label may come later.
    Decided { id: Text, guesses: Guesses },
    /// A message of the labels topic. Without a label, it withdraws the record.
    LateLabel { id: Text, label: Option<Text> },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quality {
    pub accuracy: Option<f64>,
    pub auc: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ShardQuality {
    pub used: Quality,
    pub newest: Quality,
}

#[derive(Default)]
struct Series {
    /// For each answer of the recent batches, and then of the open one: whether it was right and,
    /// if it has a score, the probability of the positive label together with whether the actual
    /// label was positive.
    answers: VecDeque<(bool, Option<(f64, bool)>)>,
}

impl Series {
    fn add(&mut self, guess: Guess, label: &str) {
        let scored = guess.score.map(|(positive, score)| (score, positive == label));
        self.answers.push_back((guess.predicted == label, scored));
        if self.answers.len() == (RECENT_BATCHES + 1) * BATCH {
            self.answers.drain(..BATCH);
        }
    }

    fn quality(&self) -> Quality {
        let recent = self.answers.range(..self.answers.len() / BATCH * BATCH);
        let right = recent.clone().filter(|(is_right, _)| *is_right).count();
        Quality {
            accuracy: (recent.len() > 0).then(|| right as f64 / recent.len() as f64),
            auc: auc(recent.filter_map(|(_, scored)| *scored)),
        }
    }
}

#[derive(Default)]
pub struct Scoreboard {
    /// The decisions that wait for a label, if the settings have `[labels]`.
    waiting: Option<Join<Guesses>>,
    /// The recent answers and scores of the model in use, and those of the newest model.
    series: [Series; 2],
}

impl Scoreboard {
    pub fn new(plan: &Plan) -> Self {
        let waiting = plan.labels.as_ref().map(|labels| Join::new(labels, &plan.schema));
        Self { waiting, ..Self::default() }
    }

    /// Also tells `watch` the outcome of each decision that is scored, for the rates by group.
    pub fn add(&mut self, observation: Observation, watch: &mut Watch) {
        let step = &mut JoinStep::default();
        let scored = match (observation, &mut self.waiting) {
            (Observation::Labelled { guesses, label }, _) => Some((guesses, label)),
            (Observation::Decided { id, guesses }, Some(join)) => {
                let early = join.hold(&id, &Values::default(), guesses.clone(), None, step);
                early.map(|label| (guesses, label))
            }
            (Observation::LateLabel { id, label: Some(label) }, Some(join)) => {
                join.label(&id, &label, None, step).map(|arrival| (arrival.note, label))
            }
            (Observation::LateLabel { id, label: None }, Some(join)) => {
                join.withdraw(&id);
                None
            }
            (_, None) => None,
        };
        if let Some((guesses, label)) = scored {
            self.score(guesses, &label, watch);
        }
    }

    fn score(&mut self, Guesses { answers, groups }: Guesses, label: &str, watch: &mut Watch) {
        if let Some(Guess { predicted, score: Some((positive, _)) }) = &answers[0] {
            watch.add_outcome(&groups, positive == label, predicted == positive);
        }
        for (series, guess) in self.series.iter_mut().zip(answers) {
            guess.into_iter().for_each(|guess| series.add(guess, label));
        }
    }

    pub fn quality(&self) -> ShardQuality {
        ShardQuality { used: self.series[0].quality(), newest: self.series[1].quality() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Field, FieldType, Schema};
    use crate::stage::LabelSettings;

    fn guess(predicted: &str, score: f64) -> Option<Guess> {
        Some(Guess { predicted: predicted.into(), score: Some(("yes".into(), score)) })
    }

    fn ungrouped(answers: [Option<Guess>; 2]) -> Guesses {
        Guesses { answers, groups: Groups::default() }
    }

    #[test]
    fn a_score_moves_only_when_a_whole_batch_has_come() {
        let (mut board, mut changes) = (Scoreboard::default(), Vec::new());
        for count in 1..=350_u32 {
            let (before, label) =
                (board.quality(), if count.count_ones() % 3 == 0 { "yes" } else { "no" });
            let guesses = ungrouped([guess("no", f64::from(count % 7)), guess(label, 0.5)]);
            board
                .add(Observation::Labelled { guesses, label: label.into() }, &mut Watch::default());
            changes.extend((board.quality() != before).then_some(count));
        }
        assert_eq!(changes, [100, 200, 300]);
        assert_eq!(board.quality().newest.accuracy, Some(1.0));
    }

    #[test]
    fn a_late_label_is_scored_once_whether_it_comes_before_or_after_its_decision() {
        let schema = Schema::new(vec![Field::new("loan", FieldType::Id)]).unwrap();
        let waiting = Some(Join::new(&LabelSettings::new("loan"), &schema));
        let mut board = Scoreboard { waiting, ..Scoreboard::default() };
        for number in 0..100 {
            let id = Text::from(number.to_string());
            let (label, score) = if number < 75 { ("yes", 0.9) } else { ("no", 0.6) };
            let late =
                |label: &str| Observation::LateLabel { id: id.clone(), label: Some(label.into()) };
            let guesses = ungrouped([guess("yes", score), None]);
            let mut pair = [Observation::Decided { id: id.clone(), guesses }, late(label)];
            pair.rotate_left(number % 2);
            pair.into_iter().for_each(|observation| board.add(observation, &mut Watch::default()));
            board.add(late("no"), &mut Watch::default());
        }
        assert_eq!(board.quality().used, Quality { accuracy: Some(0.75), auc: Some(1.0) });
        assert_eq!(board.quality().newest, Quality::default());
        assert_eq!(board.waiting.unwrap().pending(), (0, 0));
    }
}
