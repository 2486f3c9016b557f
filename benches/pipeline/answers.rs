//! Scores the predictions or decisions that a contender has written.

use std::collections::BTreeMap;

use anyhow::Result;
use scarp::metrics::Ranking;
use serde::Deserialize;

#[derive(Deserialize)]
struct Answer {
    predicted: Option<String>,
    actual: Option<String>,
    probabilities: Option<BTreeMap<String, f64>>,
    model: Option<Model>,
}

#[derive(Deserialize)]
struct Model {
    version: u64,
}

#[derive(Default)]
pub struct Answers {
    count: f64,
    right: f64,
    /// The label whose probability is ranked: the first that was seen.
    ranked: Option<String>,
    ranking: Ranking,
    /// How many records the model of the last answer had learnt.
    pub version: u64,
}

impl Answers {
    pub fn add(&mut self, json: &[u8]) -> Result<()> {
        let Answer { predicted, actual, probabilities, model } = serde_json::from_slice(json)?;
        self.count += 1.0;
        self.right += f64::from(predicted.is_some() && predicted == actual);
        self.version = model.map_or(0, |model| model.version);
        if let Some((actual, probabilities)) = actual.zip(probabilities) {
            let ranked = self.ranked.get_or_insert_with(|| actual.clone());
            self.ranking.add(probabilities.get(ranked).copied().unwrap_or(0.0), *ranked == actual);
        }
        Ok(())
    }

    /// In per cent. A record without an answer counts as wrong.
    pub fn accuracy(&self) -> f64 {
        100.0 * self.right / self.count
    }

    /// The AUC of one label against all others.
    pub fn auc(&self) -> f64 {
        self.ranking.auc().unwrap_or(f64::NAN)
    }
}
