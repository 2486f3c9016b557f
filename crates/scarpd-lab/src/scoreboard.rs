//! The scores of one set of predictions over a whole stream.

use indexmap::IndexSet;
use scarp::Model;
use scarp::metrics::{Ranked, RankingScores, Scored, Scores};
use scarp::online::{LabelId, Prediction};
use scarpd_core::record::{Text, limits};
use scarpd_core::roles::learn::Guess;

use super::timeline::Timeline;

#[derive(Default)]
pub struct Scoreboard {
    pub scores: Scores,
    pub ranking: RankingScores,
    pub timeline: Timeline,
    /// The labels seen when records are scored without being learnt from, as the model may not know
    /// them all. Otherwise this is empty, and the model's label ids are used.
    pub labels: IndexSet<Text, foldhash::fast::RandomState>,
    /// The number of records whose label was beyond the limit on distinct labels.
    pub past_label_limit: u64,
    /// The ranking of the records that were not learnt from, since the last [`end_period`](Self::end_period).
    pub period: RankingScores,
    /// The number of pairs of a positive and a negative record, summed over the ended periods.
    pub pairs: f64,
    /// How many of those pairs were ranked correctly: by the model, and by its rules.
    pub pairs_in_order: [f64; 2],
}

impl Scoreboard {
    pub fn add(&mut self, scored: Scored, ranked: Ranked, model: &Model) {
        self.scores.add(scored);
        self.ranking.add(ranked);
        self.timeline.add(scored, || model.size().rules);
    }

    /// Ends the period that one snapshot answered. Call it when another snapshot takes over.
    pub fn end_period(&mut self) {
        let RankingScores { model, rules, .. } = std::mem::take(&mut self.period);
        let total = model.total();
        let pairs = total.positives as f64 * (total.records - total.positives) as f64;
        self.pairs += pairs;
        for (in_order, ranking) in self.pairs_in_order.iter_mut().zip([model, rules]) {
            *in_order += pairs * ranking.auc().unwrap_or(0.0);
        }
    }

    /// The AUC of the model and of its rules, over pairs of records that one snapshot answered.
    pub fn auc_within_periods(&mut self) -> [Option<f64>; 2] {
        self.end_period();
        self.pairs_in_order.map(|in_order| (self.pairs > 0.0).then(|| in_order / self.pairs))
    }

    /// Scores a prediction that the model does not learn from.
    pub fn add_unlearnt(&mut self, model: &Model, prediction: &Prediction, actual: &str) {
        // Labels that the model does not know get a lower limit, to leave room for those that it
        // learns later.
        let room = limits::LABELS * if model.label_id(actual).is_some() { 2 } else { 1 };
        if self.labels.len() >= room && !self.labels.contains(actual) {
            return self.past_label_limit += 1;
        }
        let guess = Guess::new(model, prediction);
        let mut own_id = |label: &str| {
            let known = self.labels.get_index_of(label);
            known.unwrap_or_else(|| self.labels.insert_full(label.into()).0) as LabelId
        };
        let [predicted, by_rules] = [guess.predicted, guess.by_rules]
            .map(|id| id.map(|id| own_id(&model.labels()[id as usize])));
        let scored = Scored { actual: own_id(actual), predicted, by_rules };
        let ranked = guess.ranked(model, actual, Some(prediction));
        // A period needs no log loss.
        self.period.add(Ranked { likelihood: f32::NAN, ..ranked });
        self.add(scored, ranked, model);
    }
}
