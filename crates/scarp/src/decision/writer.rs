//! Writes a decision's JSON for the daemon. The bytes are those of its `Serialize`, which takes
//! several times as long.

use super::members::{Decision, NamedModel};
use crate::json::{write_float, write_integer, write_text, write_value};
use crate::learn::{Answer, Factor, PrincipalReason};
use crate::model::Condition;

/// Appends literal JSON, and returns the buffer for the value that follows.
#[inline(always)]
fn after<'a>(out: &'a mut Vec<u8>, json: &str) -> &'a mut Vec<u8> {
    out.extend_from_slice(json.as_bytes());
    out
}

fn write_each<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut Vec<u8>, T),
) {
    for (nth, item) in items.into_iter().enumerate() {
        if nth > 0 {
            out.push(b',');
        }
        write(out, item);
    }
}

fn write_texts(out: &mut Vec<u8>, texts: &[impl AsRef<str>]) {
    write_each(after(out, "["), texts, |out, text| write_text(out, Some(text.as_ref())));
    out.push(b']');
}

impl Decision<'_> {
    /// Appends the members to a JSON object that the caller has opened in `out`, and will close. A
    /// comma comes first, unless they are the object's first members.
    pub fn write_members(&self, out: &mut Vec<u8>) {
        let Self { answer, actual, model, shadow, why } = self;
        if out.last() != Some(&b'{') {
            out.push(b',');
        }
        write_answer(out, answer);
        write_text(after(out, r#","actual":"#), *actual);
        match model {
            Some(model) => write_model(after(out, r#","model":"#), model),
            None => _ = after(out, r#","model":null"#),
        }
        shadow.iter().for_each(|shadow| write_value(after(out, r#","shadow":"#), shadow));
        why.iter().for_each(|why| write_value(after(out, r#","why":"#), why));
    }
}

fn write_model(out: &mut Vec<u8>, NamedModel { id, pinned }: &NamedModel) {
    write_integer(after(out, r#"{"generation":"#), id.generation);
    write_integer(after(out, r#","shard":"#), id.shard);
    write_integer(after(out, r#","version":"#), id.version);
    pinned.iter().for_each(|pinned| write_value(after(out, r#","pinned":"#), pinned));
    out.push(b'}');
}

fn write_answer(out: &mut Vec<u8>, answer: &Answer) {
    // Naming every member makes a new one a compile error here.
    let Answer {
        label,
        score,
        threshold,
        confidence,
        probabilities,
        by,
        rule,
        reason,
        principal_reasons,
        explanation,
        unfamiliar,
        missing,
    } = answer;
    write_text(after(out, r#""predicted":"#), *label);
    write_float(after(out, r#","score":"#), *score);
    if threshold.is_some() {
        write_float(after(out, r#","threshold":"#), *threshold);
    }
    write_float(after(out, r#","confidence":"#), *confidence);
    write_each(after(out, r#","probabilities":{"#), probabilities, |out, (label, &it)| {
        write_text(out, Some(label));
        write_float(after(out, ":"), Some(it));
    });
    write_text(after(out, r#"},"by":"#), by.map(|by| by.as_str()));
    write_value(after(out, r#","rule":"#), rule);
    write_each(after(out, r#","reason":["#), reason, |out, it| write_condition(out, it));
    write_each(after(out, r#"],"principal_reasons":["#), principal_reasons, write_effect);
    write_float(after(out, r#"],"base":"#), explanation.base);
    write_each(
        after(out, r#","factors":["#),
        &explanation.factors,
        |out, &Factor { field, effect }| {
            write_effect(out, &PrincipalReason { field, code: None, effect });
        },
    );
    out.push(b']');
    for (key, fields) in [(r#","unfamiliar":"#, unfamiliar), (r#","missing":"#, missing)] {
        if !fields.is_empty() {
            write_texts(after(out, key), fields);
        }
    }
}

fn write_effect(out: &mut Vec<u8>, &PrincipalReason { field, code, effect }: &PrincipalReason) {
    write_text(after(out, r#"{"field":"#), Some(field));
    if code.is_some() {
        write_text(after(out, r#","code":"#), code);
    }
    write_float(after(out, r#","effect":"#), Some(effect));
    out.push(b'}');
}

fn write_condition(out: &mut Vec<u8>, condition: &Condition) {
    let Condition { field, above, at_least, at_most, one_of, not_in, or_missing } = condition;
    write_text(after(out, r#"{"field":"#), Some(field));
    let bounds =
        [(r#","above":"#, above), (r#","at_least":"#, at_least), (r#","at_most":"#, at_most)];
    for (key, bound) in bounds.into_iter().filter(|(_, bound)| bound.is_some()) {
        write_float(after(out, key), *bound);
    }
    for (key, values) in [(r#","in":"#, one_of), (r#","not_in":"#, not_in)] {
        values.iter().for_each(|values| write_texts(after(out, key), values));
    }
    after(out, if *or_missing { r#","or_missing":true}"# } else { "}" });
}

#[cfg(test)]
mod tests {
    use std::borrow::Cow;

    use super::super::members::{NoModel, Shadow, Why};
    use super::*;
    use crate::learn::Explanation;
    use crate::model::{By, ModelId};

    #[test]
    fn the_members_are_those_that_serde_writes() {
        let (field, id) = ("a \"b\"", ModelId { generation: 2, shard: 3, version: 4 });
        let bounded = Condition {
            field: field.into(),
            above: Some(-1.0),
            at_least: Some(0.0),
            at_most: Some(1e21),
            ..Condition::default()
        };
        let listed = Condition {
            one_of: Some(vec!["x".into(), "\n".into()]),
            not_in: Some(Vec::new()),
            or_missing: true,
            ..Condition::default()
        };
        let full = Answer {
            label: Some("yes"),
            score: Some(0.000_001),
            threshold: Some(0.25),
            confidence: Some(0.999_999),
            probabilities: [("yes", 0.75), (field, 0.25)].into_iter().collect(),
            by: Some(By::Nearest),
            rule: Some(7),
            reason: vec![Cow::Borrowed(&bounded), Cow::Owned(listed)],
            principal_reasons: [None, Some("R1")]
                .map(|code| PrincipalReason { field, code, effect: 2.0 })
                .into(),
            explanation: Explanation {
                base: Some(-0.5),
                factors: vec![Factor { field, effect: -0.012 }; 2],
            },
            unfamiliar: vec![field, "c"],
            missing: vec!["d"],
        };
        let empty = Answer::default();
        let decisions = [
            Decision::new(&full, None, id),
            Decision { model: None, shadow: Some(None), ..Decision::new(&empty, None, id) },
            Decision {
                answer: &full,
                actual: Some(field),
                model: Some(NamedModel { id, pinned: Some(true) }),
                shadow: Some(Some(Shadow { score: Some(0.5), model: id })),
                why: Some(Why::NoModel(NoModel::NotPinned)),
            },
        ];
        for decision in decisions {
            let expected = serde_json::to_string(&decision).unwrap();
            for (start, comma) in [("{", ""), (r#"{"time":1"#, ",")] {
                let mut out = start.as_bytes().to_vec();
                decision.write_members(&mut out);
                out.push(b'}');
                assert_eq!(
                    String::from_utf8(out).unwrap(),
                    format!("{start}{comma}{}", &expected[1..])
                );
            }
        }
    }
}
