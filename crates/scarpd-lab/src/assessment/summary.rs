//! A report's findings in a few plain sentences, for readers who stop after the first page.

use indexmap::IndexMap;
use serde::Serialize;

use super::stability::{MODERATE_SHIFT, shift_in_words};
use super::{Assessment, Card, Estimates, Evidence, MIN_RECORDS, Privacy, Stability};
use crate::wording::{count, decimals, percent};

/// The most fields that one sentence names.
const MAX_NAMED: usize = 3;
/// Null decisions, or unfamiliar values, call for attention from this share of the records on.
const NOTABLE_SHARE: f64 = 0.01;
/// Of ten bands with true probabilities, more than this many miss their interval 1 % of the time.
const BANDS_OFF_BY_CHANCE: usize = 2;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub topic: &'static str,
    pub words: String,
    /// Whether a reviewer should look into it.
    pub attention: bool,
}

fn finding(topic: &'static str, attention: bool, words: String) -> Finding {
    Finding { topic, words, attention }
}

pub fn findings(model: &Card, privacy: &Privacy, evidence: Option<&Evidence>) -> Vec<Finding> {
    let mut findings = vec![approval(model)];
    if let Some(Evidence { data: source, assessment: data, .. }) = evidence {
        findings.extend(ranking(model, data));
        findings.extend(calibration(model, data));
        findings.extend(answers(model, data));
        findings
            .extend(data.costs.iter().map(|it| finding("Costs", it.is_useless(), it.in_words())));
        findings.extend(gaps(data, source.rejected));
        findings.extend(groups(model, data));
        findings.extend(data.stability.iter().map(stability));
    } else {
        let words =
            "No records were given, so this says what the model is, and not how well it does.";
        findings.push(finding("Data", true, words.into()));
    }
    findings.push(finding("Privacy", false, privacy.claim.clone()));
    findings
}

fn approval(model: &Card) -> Finding {
    let Some(pin) = &model.pin else {
        return finding(
            "Approval",
            false,
            "This report is not of a pin, so it names no approver.".into(),
        );
    };
    let Some((time, policy)) = pin.time.as_ref().zip(pin.policy.as_ref()) else {
        let words = "Pinned by an earlier release, which kept neither an approver nor a threshold.";
        return finding("Approval", true, words.into());
    };
    let by = pin.approver.as_ref().map_or("with no approver named".into(), |it| format!("by {it}"));
    let threshold = match policy.threshold {
        Some(threshold) => format!("with a threshold of {threshold}"),
        None => "with no threshold".into(),
    };
    let day = time.split('T').next().unwrap_or(time);
    let mut words = format!("Approved {by} on {day}, {threshold}.");
    if model.departs_from_pin() {
        words += " This report applies the model otherwise than it was approved.";
    }
    finding("Approval", pin.approver.is_none() || model.departs_from_pin(), words)
}

fn ranking(model: &Card, Assessment { counts, figures, .. }: &Assessment) -> Option<Finding> {
    let labelled = count(counts.labelled);
    let Some(accuracy) = figures.value("accuracy") else {
        let words = format!(
            "It cannot be told from this file, where {labelled} answered records have a label: that \
             takes {MIN_RECORDS}."
        );
        return Some(finding("Accuracy", true, words));
    };
    let Some((positive, auc)) = model.positive.as_deref().zip(figures.get("auc")) else {
        let why = match model.positive.as_deref() {
            Some(positive) => {
                format!("There is no AUC, as all or none of them are \"{positive}\".")
            }
            None => "Scores, plots and results by group need a label that they are about: name it \
                     with --positive."
                .into(),
        };
        let right = percent(Some(accuracy));
        let words = format!("It answers {right} of {labelled} labelled records rightly. {why}");
        return Some(finding("Accuracy", true, words));
    };
    let is_chance = auc.interval.map_or(auc.value, |[low, _]| low) <= 0.5;
    let [gini, ks] = ["gini", "ks"].map(|name| decimals(figures.value(name), 2));
    let words = format!(
        "On {labelled} labelled records, one that is \"{positive}\" scores above one that is not {} \
         of the time (AUC {:.3}, Gini {gini}, KS {ks}), which is too high if the model has learnt \
         from them.{}",
        percent(Some(auc.value)),
        auc.value,
        if is_chance { " That is no better than chance." } else { "" },
    );
    Some(finding("Ranking", is_chance, words))
}

fn calibration(model: &Card, data: &Assessment) -> Option<Finding> {
    // Whether the mean score lies below or above the interval of the actual rate.
    let fault = |figures: &Estimates| match (
        figures.value("mean_score")?,
        figures.get("rate")?.interval?,
    ) {
        (expected, [low, _]) if expected < low => Some("too low"),
        (expected, [_, high]) if expected > high => Some("too high"),
        _ => None,
    };
    let [expected, rate] = ["mean_score", "rate"].map(|name| data.figures.value(name));
    let mut words = format!(
        "The scores expect {} of the records to be \"{}\", and {} are",
        percent(Some(expected?)),
        model.positive.as_deref()?,
        percent(rate),
    );
    words +=
        &fault(&data.figures).map_or(".".into(), |it| format!(", so they are {it} on average."));
    let bands = data.calibration.len();
    let off = data.calibration.iter().filter(|band| fault(&band.figures).is_some()).count();
    if bands > 1 {
        words += &format!(
            " Taken band by band, where chance allows more, they match in {} of {bands}.",
            bands - off
        );
    }
    Some(finding("Calibration", fault(&data.figures).is_some() || off > BANDS_OFF_BY_CHANCE, words))
}

fn answers(model: &Card, Assessment { figures, .. }: &Assessment) -> Option<Finding> {
    let (positive, flagged) = (model.positive.as_deref()?, figures.value("flagged")?);
    let policy = match model.threshold {
        Some(threshold) => format!("At the threshold of {threshold}"),
        None => "With no threshold set".into(),
    };
    let mut words = format!(
        "{policy}, it answers \"{positive}\" for {} of the records.",
        percent(Some(flagged))
    );
    let rates = figures.value("false_negative_rate").zip(figures.value("false_positive_rate"));
    if let Some((missed, mistaken)) = rates {
        let [found, mistaken] = [1.0 - missed, mistaken].map(|share| percent(Some(share)));
        words +=
            &format!(" That takes in {found} of those that are, and {mistaken} of the others.");
    }
    Some(finding("Answers", flagged == 0.0 || flagged == 1.0, words))
}

/// The first few names, and how many more there are.
fn listed(names: impl Iterator<Item = String>) -> String {
    let mut names = Vec::from_iter(names);
    let more = names.len().saturating_sub(MAX_NAMED);
    names.truncate(MAX_NAMED);
    names.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

/// What the model could not answer, or answered without having met its like.
fn gaps(Assessment { counts, .. }: &Assessment, rejected: u64) -> Vec<Finding> {
    let commonest = |by_field: &IndexMap<String, u64>| {
        let mut fields = Vec::from_iter(by_field);
        fields.sort_by_key(|&(_, records)| std::cmp::Reverse(records));
        listed(fields.into_iter().map(|(name, _)| name.clone()))
    };
    let records = count(counts.records);
    let mut words = match counts.unanswered {
        0 => format!("All {records} records got a decision."),
        some if counts.missing_by_field.is_empty() => {
            format!("{} of {records} records got no decision.", count(some))
        }
        some => format!(
            "{} of {records} records got no decision, for lack of a required field ({}).",
            count(some),
            commonest(&counts.missing_by_field)
        ),
    };
    words += &match counts.unfamiliar {
        0 => " None was marked as unlike what the model learnt from.".into(),
        some => format!(
            " {} had a value unlike all that the model learnt from ({}).",
            count(some),
            commonest(&counts.unfamiliar_by_field)
        ),
    };
    if rejected > 0 {
        words += &format!(" {} more could not be read.", count(rejected));
    }
    let most = counts.unanswered.max(counts.unfamiliar).max(rejected);
    let coverage = finding("Coverage", most as f64 >= NOTABLE_SHARE * counts.records as f64, words);
    let unknown = (counts.unknown_labels > 0).then(|| {
        let words = format!(
            "{} records have a label that the model never learnt, and count as unlabelled. Check \
             its spelling and letter case.",
            count(counts.unknown_labels)
        );
        finding("Labels", true, words)
    });
    [coverage].into_iter().chain(unknown).collect()
}

fn groups(model: &Card, data: &Assessment) -> Vec<Finding> {
    let Some(positive) = model.positive.as_deref() else { return Vec::new() };
    if data.groups.0.is_empty() {
        let words = "No protected field was read, so no groups are compared.".into();
        return vec![finding("Groups", false, words)];
    }
    let mut findings = Vec::new();
    for (field, groups) in &data.groups.0 {
        let (mut words, mut attention) = groups.verdict(field, positive);
        if model.fields.iter().any(|it| it.name == field) {
            words += &format!(" The model learnt from {field} itself.");
            attention = true;
        }
        let proxies = data.proxies[field].iter().filter(|it| it.stands_in && it.field != *field);
        let proxies = listed(proxies.map(|it| it.field.clone()));
        if !proxies.is_empty() {
            words += &format!(" Fields that stand in for {field}: {proxies}.");
            attention = true;
        }
        findings.push(finding("Groups", attention, words));
    }
    findings
}

fn stability(Stability { score, fields, .. }: &Stability) -> Finding {
    let of_score = score.map(|index| {
        format!("The scores against the baseline: {} (PSI {index:.3}). ", shift_in_words(index))
    });
    let shifted = fields.iter().filter(|(_, index)| **index >= MODERATE_SHIFT);
    let shifted = listed(shifted.map(|(name, index)| format!("{name} (PSI {index:.2})")));
    let attention = !shifted.is_empty() || score.is_some_and(|index| index >= MODERATE_SHIFT);
    let of_fields = match shifted.is_empty() {
        true => "No field has shifted.".into(),
        false => format!("Fields that have shifted: {shifted}."),
    };
    finding("Stability", attention, of_score.unwrap_or_default() + &of_fields)
}
