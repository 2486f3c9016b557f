//! The page of `evaluate --report`.

use minijinja::{Value, context};
use scarpd_core::record::Schema;

use super::chart::{Axis, Chart, colour};
use super::{curves, groups, list, render, rows, surface};
use crate::tables::{self, measures};
use crate::timeline::Stretch;
use crate::wording::{count, percent};
use crate::{Comparison, Confusion};

const MAX_FIELDS_SHOWN: usize = 20;
const MAX_LABELS_SHOWN: usize = 20;
const MAX_MISTAKES_SHOWN: usize = 20;

/// What a report was made from.
pub struct Provenance<'a> {
    pub file: &'a str,
    /// The SHA-256 of the file, unless it was a stream that cannot be read twice.
    pub hash: Option<String>,
    pub summary: &'a str,
}

/// The rules and dots are those of [`Comparison::publishable`], so the page has no raw sensitive value.
pub fn evaluation(
    Provenance { file, hash, summary }: Provenance,
    schema: &Schema,
    comparison: &Comparison,
) -> String {
    let shown = comparison.publishable();
    let labels = &shown.confusion.labels;
    let columns = comparison.columns().map(|(name, outcome)| {
        context! { name, values => list(measures(outcome).into_iter().map(|(_, value)| value)) }
    });
    let outcomes = comparison
        .outcomes()
        .map(|(name, outcome)| context! { name, confusion => confusion(&outcome.confusion) });
    let highest = shown.fields.first().map_or(1.0, |field| field.importance.max(1e-9));
    let fields = shown.fields.iter().take(MAX_FIELDS_SHOWN).map(|field| {
        context! { name => &field.name, importance => percent(Some(field.importance)), width => (100.0 * field.importance / highest).round(), missing => percent(Some(field.missing)) }
    });
    let legend = labels.iter().take(MAX_LABELS_SHOWN);
    let accuracy = |stretch: &Stretch| 100.0 * stretch.correct as f64 / stretch.length as f64;
    let majority = shown.majority_accuracy.map(|share| share * 100.0);
    let page = context! {
        file,
        summary,
        perturbed => comparison.perturbed.is_some(),
        measures => list(measures(shown).into_iter().map(|(name, _)| name)),
        columns => list(columns),
        outcomes => list(outcomes),
        accuracy => over_time(comparison, ("accuracy", " %"), accuracy, majority),
        size => over_time(comparison, ("working rules", ""), |stretch| stretch.rules as f64, None),
        hash,
        version => env!("CARGO_PKG_VERSION"),
        verdict => tables::verdict(comparison.in_use()),
        recommendation => comparison.recommendation.as_deref(),
        positive => shown.positive.as_deref(),
        curves => curves::plots(comparison),
        thresholds => rows(tables::thresholds(comparison.in_use())),
        costs => comparison.costs.as_ref().map(|it| it.in_words() + " " + &it.caution()),
        groups => comparison.groups.as_ref().zip(shown.positive.as_ref()).map(|(it, positive)| groups::section(it, positive)),
        fields => list(fields),
        surface => surface::plot(schema, shown),
        labels => list(legend.map(|label| context! { name => label.as_str(), colour => colour(labels, label) })),
        rules => rows(tables::rules(&shown.snapshot)),
        rule_columns => tables::rule_notes(&shown.snapshot),
    };
    render("evaluation.html", page)
}

/// Without a baseline, the axis starts at 0.
fn over_time(
    comparison: &Comparison,
    (title, unit): (&str, &str),
    value: impl Fn(&Stretch) -> f64,
    baseline: Option<f64>,
) -> Chart {
    let stretches = comparison.outcomes().flat_map(|(_, outcome)| &outcome.timeline);
    let ends = stretches.clone().map(|stretch| stretch.end as f64).chain([0.0]);
    let x = Axis::numbers("labelled records", ends, "");
    let floor = baseline.map_or([0.0, 5.0], |baseline| [baseline; 2]);
    let y = Axis::numbers(title, stretches.map(&value).chain(floor), unit);
    let mut chart = Chart::new([460.0, 280.0], x.clone(), y);
    if let Some(baseline) = baseline {
        chart.line("guide", x.ends.map(|end| [end, baseline]));
    }
    for (name, outcome) in comparison.outcomes() {
        chart.line(
            name,
            outcome.timeline.iter().map(|stretch| [stretch.end as f64, value(stretch)]),
        );
    }
    chart
}

fn confusion(confusion: &Confusion) -> Value {
    let labels = &confusion.labels;
    if labels.len() > MAX_LABELS_SHOWN {
        let mistakes = confusion.commonest_mistakes(MAX_MISTAKES_SHOWN).into_iter();
        let mistakes =
            mistakes.map(|(actual, said, times)| context! { actual, said, count => count(times) });
        return context! { mistakes => list(mistakes) };
    }
    let rows = (0..labels.len()).map(|actual| {
        let counts = confusion.row(actual);
        let all = counts.clone().sum::<u64>().max(1);
        let cells = counts.enumerate().map(|(said, times)| {
            let class = if said == actual { "right" } else { "wrong" };
            context! { class, count => count(times), strength => times * 55 / all }
        });
        let (label, recall) = (labels[actual].as_str(), percent(confusion.recall(actual)));
        context! { label, recall, precision => percent(confusion.precision(actual)), cells => list(cells) }
    });
    context! { rows => list(rows) }
}
