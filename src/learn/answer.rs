//! Writes a prediction as JSON, from text that was prepared once for each label and rule.

use serde::Serialize;

use crate::model::{Condition, LabelId, Prediction};
use crate::record::Text;

/// These two keep a prediction under 256 KiB, however long its labels and conditions are.
const PROBABILITY_BYTES: usize = 96 << 10;
const REASON_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct AnswerWriter {
    labels: Vec<Vec<u8>>,
    /// By a rule's place: the revision at which its reason was written, and that text.
    reasons: Vec<(Option<u64>, Vec<u8>)>,
}

impl AnswerWriter {
    /// Writes the members from `predicted` to `rule`.
    pub fn write_answer(
        &mut self,
        prediction: &Prediction,
        labels: &[Text],
        actual: Option<&str>,
        out: &mut Vec<u8>,
    ) {
        for label in &labels[self.labels.len()..] {
            let mut json = Vec::new();
            write_json(label, &mut json);
            self.labels.push(json);
        }
        out.extend_from_slice(b"\"predicted\":");
        match prediction.label {
            Some(label) => {
                out.extend_from_slice(&self.labels[label as usize]);
                out.extend_from_slice(b",\"confidence\":");
                write_probability(ten_thousandths(prediction.confidence), out);
                out.extend_from_slice(b",\"probabilities\":{");
                self.write_probabilities(label, prediction, out);
            }
            None => out.extend_from_slice(b"null,\"confidence\":null,\"probabilities\":{"),
        }
        out.extend_from_slice(b"},\"actual\":");
        write_json(&actual, out);
        match prediction.by.zip(prediction.rule) {
            Some((by, rule)) => {
                out.extend_from_slice(b",\"by\":\"");
                out.extend_from_slice(by.as_str().as_bytes());
                out.extend_from_slice(b"\",\"rule\":");
                out.extend_from_slice(itoa::Buffer::new().format(rule).as_bytes());
            }
            None => out.extend_from_slice(b",\"by\":null,\"rule\":null"),
        }
    }

    /// The predicted label comes first, so that it is never the one that does not fit.
    fn write_probabilities(&self, predicted: LabelId, prediction: &Prediction, out: &mut Vec<u8>) {
        let end = out.len() + PROBABILITY_BYTES;
        let write = |label: LabelId, probability: u32, out: &mut Vec<u8>| {
            out.extend_from_slice(&self.labels[label as usize]);
            out.push(b':');
            write_probability(probability, out);
        };
        write(predicted, ten_thousandths(prediction.confidence), out);
        for &(label, probability) in &prediction.probabilities {
            let probability = ten_thousandths(probability);
            if label != predicted && probability > 0 && out.len() < end {
                out.push(b',');
                write(label, probability, out);
            }
        }
    }

    /// Writes the member `reason`, after `conditions_left_out` if they do not all fit.
    pub fn write_reason(
        &mut self,
        place: Option<usize>,
        revision: u64,
        conditions: impl FnOnce(usize) -> Vec<Condition>,
        out: &mut Vec<u8>,
    ) {
        let Some(place) = place else { return out.extend_from_slice(b",\"reason\":[]") };
        if self.reasons.len() <= place {
            self.reasons.resize(place + 1, (None, Vec::new()));
        }
        let (written_at, reason) = &mut self.reasons[place];
        if written_at.replace(revision) != Some(revision) {
            *reason = reason_json(&conditions(place));
        }
        out.extend_from_slice(reason);
    }
}

fn reason_json(conditions: &[Condition]) -> Vec<u8> {
    let mut list = Vec::new();
    let mut left_out = 0;
    for condition in conditions {
        let before = list.len();
        list.extend((before > 0).then_some(b','));
        write_json(condition, &mut list);
        if list.len() > REASON_BYTES {
            list.truncate(before);
            left_out += 1;
        }
    }
    let note = (left_out > 0).then(|| format!(",\"conditions_left_out\":{left_out}"));
    [note.unwrap_or_default().as_bytes(), b",\"reason\":[", &list, b"]"].concat()
}

fn write_json(value: &impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("a Vec takes all that is written to it");
}

fn ten_thousandths(probability: f64) -> u32 {
    (probability * 1e4 + 0.5) as u32
}

/// Four places at most, without trailing zeros.
fn write_probability(ten_thousandths: u32, out: &mut Vec<u8>) {
    let digit = |unit: u32| b'0' + (ten_thousandths / unit % 10) as u8;
    let text = [digit(10_000), b'.', digit(1000), digit(100), digit(10), digit(1)];
    let zeros = text[3..].iter().rev().take_while(|&&digit| digit == b'0').count();
    out.extend_from_slice(&text[..text.len() - zeros]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_probability_is_written_as_the_shortest_json_number() {
        for probability in 0..=10_000 {
            let mut out = Vec::new();
            write_probability(probability, &mut out);
            assert_eq!(out, format!("{:?}", f64::from(probability) / 1e4).as_bytes());
        }
    }
}
