//! The predictions topic's format. The JSON of each label and each rule is cached, and copied into
//! every prediction that needs it.

use std::borrow::Cow;

use scarp::Model;
use scarp::json::{write_float, write_text, write_value};
use scarp::online::{LabelId, Prediction, Workspace, stated};
use scarp::snapshot::Condition;

use crate::record::json::write_integer;
use crate::record::{FieldType, Record, Text};

/// Size limits on a prediction's probabilities and its reason, which keep the message small however
/// long the labels and conditions are.
const PROBABILITY_BYTES: usize = 96 << 10;
const REASON_BYTES: usize = 128 << 10;

pub struct PredictionWriter {
    /// The start of the JSON member `model`, up to where the version number goes.
    model_member: String,
    with_factors: bool,
    /// Each label and its JSON, indexed by label id.
    labels: Vec<(Text, Vec<u8>)>,
    /// Indexed by rule: the model's revision when the entry was cached, and the rule's reason.
    reasons: Vec<Option<(u64, Reason)>>,
}

enum Reason {
    /// The reason's JSON, which is the same for every record that the rule matches.
    Written(Vec<u8>),
    /// A condition has a long list of values, so each record's reason shows only the record's
    /// value.
    ForEachRecord(Vec<Condition>),
}

impl PredictionWriter {
    pub fn new(generation: u32, shard: i32, with_factors: bool) -> Self {
        let model_member =
            format!(r#","model":{{"generation":{generation},"shard":{shard},"version":"#);
        Self { model_member, with_factors, labels: Vec::new(), reasons: Vec::new() }
    }

    /// Writes the prediction in `work`. Call it before the model learns, which may change the rule.
    /// `origin` appends the members that a prediction copies from its record.
    pub fn write(
        &mut self,
        origin: impl FnOnce(&mut Vec<u8>),
        model: &Model,
        work: &mut Workspace,
        record: &Record,
        out: &mut Vec<u8>,
    ) {
        out.push(b'{');
        origin(out);
        self.write_answer(work.prediction(), model, record.label.as_deref(), out);
        self.write_reason(work.place(), model, record, out);
        if self.with_factors {
            let explanation = model.explain(work);
            out.extend_from_slice(b",\"base\":");
            write_value(out, &explanation.base);
            out.extend_from_slice(b",\"factors\":");
            write_value(out, &explanation.factors);
        }
        out.extend_from_slice(self.model_member.as_bytes());
        write_integer(out, model.version());
        out.extend_from_slice(b"}}");
    }

    /// Writes the members from `predicted` to `rule`.
    fn write_answer(
        &mut self,
        prediction: &Prediction,
        model: &Model,
        actual: Option<&str>,
        out: &mut Vec<u8>,
    ) {
        self.labels.resize(model.labels().len(), Default::default());
        // A new label can take the id of one that the model has dropped.
        for &(id, _) in &prediction.probabilities {
            let ((known, json), label) =
                (&mut self.labels[id as usize], &model.labels()[id as usize]);
            if known != label || json.is_empty() {
                known.clone_from(label);
                json.clear();
                write_value(json, label);
            }
        }
        out.extend_from_slice(b",\"predicted\":");
        match prediction.label {
            Some(label) => {
                out.extend_from_slice(&self.labels[label as usize].1);
                out.extend_from_slice(b",\"score\":");
                write_float(out, model.score(prediction).map(stated));
                out.extend_from_slice(b",\"confidence\":");
                write_probability(ten_thousandths(prediction.confidence), out);
                out.extend_from_slice(b",\"probabilities\":{");
                self.write_probabilities(label, prediction, out);
            }
            None => out
                .extend_from_slice(b"null,\"score\":null,\"confidence\":null,\"probabilities\":{"),
        }
        out.extend_from_slice(b"},\"actual\":");
        write_text(out, actual);
        match prediction.by.zip(prediction.rule) {
            Some((by, rule)) => {
                out.extend_from_slice(b",\"by\":\"");
                out.extend_from_slice(by.as_str().as_bytes());
                out.extend_from_slice(b"\",\"rule\":");
                write_integer(out, rule);
            }
            None => out.extend_from_slice(b",\"by\":null,\"rule\":null"),
        }
    }

    /// Writes the predicted label first, so that the size limit never cuts it off.
    fn write_probabilities(&self, predicted: LabelId, prediction: &Prediction, out: &mut Vec<u8>) {
        let end = out.len() + PROBABILITY_BYTES;
        let write = |label: LabelId, probability: u32, out: &mut Vec<u8>| {
            out.extend_from_slice(&self.labels[label as usize].1);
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

    /// Writes the JSON member `reason`, which lists the rule's conditions. If they do not all fit
    /// in the size limit, the member `conditions_left_out` comes before it.
    fn write_reason(
        &mut self,
        place: Option<usize>,
        model: &Model,
        record: &Record,
        out: &mut Vec<u8>,
    ) {
        let Some(place) = place else { return out.extend_from_slice(b",\"reason\":[]") };
        if self.reasons.len() <= place {
            self.reasons.resize_with(place + 1, || None);
        }
        self.reasons[place].take_if(|(revision, _)| *revision != model.revision());
        let (_, reason) = self.reasons[place].get_or_insert_with(|| {
            let conditions = model.conditions(place);
            let reason = match conditions.iter().any(Condition::has_long_list) {
                true => Reason::ForEachRecord(conditions),
                false => Reason::Written(reason_json(conditions.iter().map(Cow::Borrowed))),
            };
            (model.revision(), reason)
        });
        match reason {
            Reason::Written(json) => out.extend_from_slice(json),
            Reason::ForEachRecord(conditions) => {
                out.extend(reason_json(
                    conditions.iter().filter_map(|it| briefly(it, model, record)),
                ));
            }
        }
    }
}

/// The condition, with a long list of values cut to the record's own value. None if that value
/// fails the condition, which can happen when no rule matches and the nearest one is used.
fn briefly<'a>(
    condition: &'a Condition,
    model: &Model,
    record: &Record,
) -> Option<Cow<'a, Condition>> {
    match model.schema().find(&condition.field) {
        Some((field, slot)) if field.kind == FieldType::Category && condition.has_long_list() => {
            let value = record.values.categories[slot].as_ref();
            condition.passes_category(value).then(|| condition.briefly(value))
        }
        _ => Some(Cow::Borrowed(condition)),
    }
}

fn reason_json<'a>(conditions: impl Iterator<Item = Cow<'a, Condition>>) -> Vec<u8> {
    let mut list = Vec::new();
    let mut left_out = 0;
    for condition in conditions {
        let before = list.len();
        list.extend((before > 0).then_some(b','));
        write_value(&mut list, &condition);
        if list.len() > REASON_BYTES {
            list.truncate(before);
            left_out += 1;
        }
    }
    let note = (left_out > 0).then(|| format!(",\"conditions_left_out\":{left_out}"));
    [note.unwrap_or_default().as_bytes(), b",\"reason\":[", &list, b"]"].concat()
}

fn ten_thousandths(probability: f64) -> u32 {
    (probability * 1e4 + 0.5) as u32
}

/// Writes a probability with at most four decimal places, and without trailing zeros.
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
