//! The threshold at which a model's mistakes cost least.

use std::str::FromStr;

use serde::Serialize;

use super::sample::roundest;
use super::tally::{Counts, Tally};
use crate::wording::{percent, roughly};

/// A larger cost could overflow when it is multiplied by a count of records.
const MAX_COST: f64 = 1e15;

/// What one mistake of each kind costs, in any unit.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Costs {
    pub false_positive: f64,
    pub false_negative: f64,
}

impl FromStr for Costs {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let cost = |text: &str| text.trim().parse().ok().filter(|&it| it > 0.0 && it <= MAX_COST);
        let pair = text.split_once(',').and_then(|(one, other)| cost(one).zip(cost(other)));
        let (false_positive, false_negative) = pair.ok_or(
            "give two numbers above 0, such as 1,5: the cost of a false positive, and that of a \
             false negative",
        )?;
        Ok(Self { false_positive, false_negative })
    }
}

/// Each cost is a mean over the labelled records.
#[derive(Debug, Serialize)]
pub struct Cheapest {
    #[serde(flatten)]
    pub costs: Costs,
    pub threshold: f64,
    pub cost: f64,
    /// The share of the labelled records that `threshold` flags.
    pub flagged: f64,
    /// The cost of the answers as they were given.
    pub cost_as_answered: f64,
    /// The cost of the cheaper of flagging every record and flagging none.
    pub cost_without_model: f64,
    /// The threshold that is cheapest in the long run if the scores are true probabilities.
    pub threshold_if_calibrated: f64,
}

impl Costs {
    /// None without enough labelled records. Of thresholds that cost the same, it takes the highest.
    pub fn cheapest(self, tally: &Tally) -> Option<Cheapest> {
        let total = tally.has_labels().then(|| tally.total())?;
        let records = total.labelled() as f64;
        let cost = |flagged: Counts| {
            let missed = total.positives - flagged.positives;
            (self.false_positive * flagged.negatives as f64 + self.false_negative * missed as f64)
                / records
        };
        let scores = Vec::from_iter(tally.scores().filter(|(_, here)| here.labelled() > 0));
        // No published score reaches 1, so that threshold flags nothing.
        let (mut best, mut flagged) = ((1.0, Counts::default()), Counts::default());
        for (place, &(score, here)) in scores.iter().enumerate() {
            flagged = flagged.plus(here);
            if cost(flagged) < cost(best.1) {
                best = (roundest(scores.get(place + 1).map_or(0.0, |next| next.0), score), flagged);
            }
        }
        Some(Cheapest {
            costs: self,
            threshold: best.0,
            cost: cost(best.1),
            flagged: best.1.labelled() as f64 / records,
            cost_as_answered: cost(tally.flagged),
            cost_without_model: cost(total).min(cost(Counts::default())),
            threshold_if_calibrated: self.false_positive
                / (self.false_positive + self.false_negative),
        })
    }
}

impl Cheapest {
    /// Whether no threshold costs less than giving every record the same answer.
    pub fn is_useless(&self) -> bool {
        self.cost >= self.cost_without_model
    }

    pub fn in_words(&self) -> String {
        if self.is_useless() {
            let Costs { false_positive, false_negative } = self.costs;
            return format!(
                "If a false positive costs {false_positive} and a false negative {false_negative}, \
                 no threshold is cheaper than flagging {} record, so the model does not help. Check \
                 the costs.",
                if self.flagged == 0.0 { "no" } else { "every" },
            );
        }
        format!(
            "If a false positive costs {} and a false negative {}, the cheapest threshold is {}. It \
             flags {} of the records and costs {} a record, against {} as answered now and {} \
             without a model.",
            self.costs.false_positive,
            self.costs.false_negative,
            self.threshold,
            percent(Some(self.flagged)),
            roughly(self.cost),
            roughly(self.cost_as_answered),
            roughly(self.cost_without_model),
        )
    }

    pub fn caution(&self) -> String {
        format!(
            "The threshold was chosen on these same records, so its cost is a little flattering. If \
             the scores are well calibrated, {} is the cheapest in the long run.",
            roughly(self.threshold_if_calibrated)
        )
    }
}
