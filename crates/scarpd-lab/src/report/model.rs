//! The page of `model report`.

use minijinja::{Value, context};
use scarp::{Direction, Snapshot};
use scarpd_core::record::FieldType;

use super::groups::{self, cells};
use super::{curves, effects, list, render, rows};
use crate::assessment::{
    Assessment, Card, Cell, DataSource, LARGE_SHIFT, MIN_RECORDS, MODERATE_SHIFT, ModelReport,
    Privacy, STANDS_IN, ShownRule, Stability, cell, shift_in_words, shown_rule_notes,
};
use crate::tables;
use crate::wording::{count, decimals, percent};

const MAX_LABELS_SHOWN: usize = 10;
/// Beside those that stand in for a protected field, the closest fields are shown up to this many.
const MIN_PROXIES_SHOWN: usize = 5;

/// `name` says where the model is from: its application, or its file.
pub fn model(name: &str, report: &ModelReport) -> String {
    let ModelReport { summary, model, privacy, data, baseline, assessment, rules } = report;
    let findings = summary
        .iter()
        .map(|it| context! { topic => it.topic, words => &it.words, attention => it.attention });
    let source = |it: &DataSource| context! { file => &it.file, hash => it.sha256.as_deref() };
    let assessed = assessment.as_ref();
    let page = context! {
        file => name,
        summary => introduction(model, data.as_ref()),
        findings => list(findings),
        facts => rows(facts(model)),
        fields => cells(fields(model, assessed)),
        positive => model.positive.as_deref(),
        performance => assessed.and_then(performance),
        costs => assessed.and_then(|it| it.costs.as_ref()).map(|it| it.in_words() + " " + &it.caution()),
        effects => assessed.and_then(|it| effects::plots(model, it)),
        groups => assessed.zip(model.positive.as_deref()).map(|(it, positive)| groups::section(&it.groups, positive)),
        proxies => list(assessed.into_iter().flat_map(proxies)),
        stands_in => STANDS_IN,
        stability => assessed.and_then(|it| it.stability.as_ref()).map(stability),
        privacy => claims(privacy),
        rules => rows(rule_table(model.snapshot, rules)),
        rule_notes => [tables::rule_notes(model.snapshot), shown_rule_notes(model.snapshot), label_note(model)].join(" "),
        rules_left_out => model.snapshot.rules_left_out,
        data => data.as_ref().map(source),
        baseline => baseline.as_ref().map(source),
        least => MIN_RECORDS,
        version => env!("CARGO_PKG_VERSION"),
    };
    // A line must not break between a figure and its percent sign.
    render("model.html", page).replace(" %", "\u{a0}%")
}

fn introduction(model: &Card, data: Option<&DataSource>) -> String {
    let task = match model.positive.as_deref() {
        Some(label) => format!("gives each record a score: the probability that it is \"{label}\""),
        None => format!("gives each record one of {} labels", model.labels.len()),
    };
    let (fields, records) = (model.fields.len(), count(model.id.version));
    let data =
        data.map(|it| format!(" This report applies it to {}.", it.file)).unwrap_or_default();
    format!("The model {task}. It reads {fields} fields, and learnt from {records} records.{data}")
}

fn facts(model: &Card) -> Vec<Vec<String>> {
    let Card { id, learner, snapshot, .. } = model;
    let shares = model.labels.iter().take(MAX_LABELS_SHOWN);
    let mut shares =
        Vec::from_iter(shares.map(|(label, &it)| format!("{label} {}", percent(Some(it)))));
    shares.extend((model.labels.len() > MAX_LABELS_SHOWN).then(|| "and others".to_owned()));
    let is_refined = snapshot.experts.is_some() || !snapshot.working_rules.is_empty();
    let scoring = match is_refined && !model.rules_only {
        true => "Finer models refine the rules' scores, and may overrule a rule",
        false => "The rules answer alone",
    };
    let answer = match model.positive.as_deref().zip(model.threshold) {
        Some((label, threshold)) => format!("{label}, from a score of {threshold} on"),
        None => "The likeliest label".into(),
    };
    let mut facts = vec![
        (
            "Identity",
            format!("Generation {}, shard {}, version {}", id.generation, id.shard, id.version),
        ),
        ("Learner", format!("{learner}, with {} rules. {scoring}", snapshot.rules.len())),
        ("Learnt from", format!("{} records", count(id.version))),
        ("Their labels", shares.join(", ")),
        ("Answer", answer),
    ];
    if let Some(pin) = &model.pin {
        facts.extend([
            ("Approved", pin.time.clone().unwrap_or_default()),
            ("Approver", pin.approver.clone().unwrap_or("None was named".into())),
            (
                "Pin's threshold",
                pin.policy
                    .as_ref()
                    .and_then(|it| it.threshold)
                    .map_or("None".into(), |it| it.to_string()),
            ),
        ]);
    }
    facts.retain(|(_, words)| !words.is_empty());
    facts.into_iter().map(|(name, words)| vec![name.into(), words]).collect()
}

fn plain(text: impl Into<String>) -> Cell {
    [text.into(), String::new()]
}

/// The model's fields, the most important first. A column in which nothing is to be said is left out.
fn fields(model: &Card, data: Option<&Assessment>) -> Vec<Vec<Cell>> {
    const HEADER: [&str; 9] = [
        "Field",
        "Type",
        "As it rises, it",
        "Required",
        "Reason code",
        "Importance",
        "First reason",
        "No decision",
        "Unfamiliar",
    ];
    let effect = |name: &str| data?.effects.iter().enumerate().find(|(_, it)| it.field == name);
    let mut fields = Vec::from_iter(&model.fields);
    fields.sort_by_key(|field| effect(field.name).map_or(usize::MAX, |(place, _)| place));
    let rows = Vec::from_iter(fields.into_iter().map(|field| {
        let counts = data.map(|it| &it.counts);
        let [reasons, missing, unfamiliar] = [
            counts.map(|it| &it.first_reasons),
            counts.map(|it| &it.missing_by_field),
            counts.map(|it| &it.unfamiliar_by_field),
        ]
        .map(|by_field| by_field.and_then(|it| it.get(field.name)).map(|&records| count(records)));
        [
            Some(field.name.to_owned()),
            Some(if field.kind == FieldType::Number { "number" } else { "category" }.into()),
            field.monotone.map(|direction| match direction {
                Direction::Increasing => "never lowers the score".into(),
                Direction::Decreasing => "never raises the score".into(),
            }),
            field.required.then(|| "yes".into()),
            field.reason_code.as_ref().map(ToString::to_string),
            effect(field.name).map(|(_, it)| percent(Some(it.importance))),
            reasons,
            missing,
            unfamiliar,
        ]
    }));
    let used =
        Vec::from_iter((0..HEADER.len()).filter(|&at| rows.iter().any(|row| row[at].is_some())));
    let body =
        rows.iter().map(|row| used.iter().map(|&at| plain(row[at].clone().unwrap_or_default())));
    [used.iter().map(|&at| plain(HEADER[at])).collect()]
        .into_iter()
        .chain(body.map(Vec::from_iter))
        .collect()
}

fn performance(data: &Assessment) -> Option<Value> {
    const MEASURES: [(&str, &str, Option<usize>); 7] = [
        ("AUC", "auc", Some(3)),
        ("Gini", "gini", Some(3)),
        ("KS", "ks", Some(3)),
        ("Flagged", "flagged", None),
        ("False positives", "false_positive_rate", None),
        ("False negatives", "false_negative_rate", None),
        ("Accuracy", "accuracy", None),
    ];
    data.figures.get("auc")?;
    let measures = MEASURES.map(|(title, name, places)| {
        let [value, interval] = cell(&data.figures, name, places);
        context! { title, value, interval }
    });
    let header = ["Band", "Records", "Mean score", "Actual rate"];
    let bands = data.calibration.iter().enumerate().map(|(place, band)| {
        let expected = percent(band.figures.value("mean_score"));
        let cells = [(place + 1).to_string(), count(band.records), expected].map(plain);
        cells.into_iter().chain([cell(&band.figures, "rate", None)]).collect()
    });
    let points = data.calibration.iter().filter_map(|band| {
        Some([band.figures.value("mean_score")?, band.figures.value("rate")?].map(|it| 100.0 * it))
    });
    Some(context! {
        measures => list(measures),
        curves => curves::of_model(&data.ranking, points.collect()),
        bands => cells([header.map(plain).to_vec()].into_iter().chain(bands)),
    })
}

/// For each protected field, a table of the fields that are closest to it.
fn proxies(data: &Assessment) -> impl Iterator<Item = Value> {
    let compared = data.proxies.iter().filter(|(name, _)| data.groups.0[*name].groups.len() > 1);
    compared.map(|(name, proxies)| {
        let shown = proxies.iter().enumerate();
        let shown = shown.filter(|(place, proxy)| proxy.stands_in || *place < MIN_PROXIES_SHOWN);
        let rows = shown.map(|(_, proxy)| {
            let effect = data.effects.iter().find(|effect| effect.field == proxy.field);
            [
                proxy.field.clone(),
                decimals(Some(proxy.association), 2),
                percent(effect.map(|it| it.importance)),
                if proxy.stands_in { "yes" } else { "no" }.into(),
            ]
        });
        let header = ["Field", "Association", "Importance", "Stands in"].map(String::from);
        let table = [header].into_iter().chain(rows).map(|row| row.map(plain).to_vec());
        context! { name, table => cells(table) }
    })
}

fn stability(Stability { records, score, fields }: &Stability) -> Value {
    let fields = fields.iter().map(|(name, &index)| (name.as_str(), index));
    let rows = score.map(|index| ("The score", index)).into_iter().chain(fields).map(|(name, index)| {
        let class = match index {
            ..MODERATE_SHIFT => "good",
            MODERATE_SHIFT..LARGE_SHIFT => "doubtful",
            _ => "bad",
        };
        context! { name, index => decimals(Some(index), 3), verdict => shift_in_words(index), class }
    });
    context! { records => count(*records), rows => list(rows), moderate => MODERATE_SHIFT, large => LARGE_SHIFT }
}

fn claims(Privacy { claim, statement, perturbation }: &Privacy) -> Value {
    let statement = statement.as_ref().map(|it| {
        context! { record => &it.record.words, person => &it.person.words, not_protected => list(&it.not_protected) }
    });
    context! { claim, statement, hides => !perturbation.is_null() }
}

/// Says why a decision can differ from the label of its rule.
fn label_note(model: &Card) -> String {
    let (Some(threshold), Some(positive)) = (model.threshold, &model.positive) else {
        return "A record's score can differ from its rule's rate.".into();
    };
    format!(
        "A rule's label is only its likeliest one. The decision is \"{positive}\" wherever the \
         record's own score, which can differ from its rule's rate, reaches {threshold}."
    )
}

fn rule_table(snapshot: &Snapshot, rules: &[ShownRule]) -> Vec<Vec<String>> {
    let mut table = tables::rules(snapshot);
    for (when, rule) in table.iter_mut().skip(1).flat_map(|row| row.last_mut()).zip(rules) {
        when.clone_from(&rule.when);
    }
    table
}
