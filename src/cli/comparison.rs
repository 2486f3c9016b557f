//! Prints what `evaluate` found.

use std::io::{self, Write};

use scarpd_lab::assessment::{Cell, Groups, group_notes};
use scarpd_lab::wording::{count, percent};
use scarpd_lab::{Comparison, Confusion, tables};

use super::terminal::{heading, paragraph, table};

/// A wider confusion matrix would not fit a terminal.
const MAX_LABELS_SHOWN: usize = 10;
const MAX_ROWS_SHOWN: usize = 10;
const MAX_GROUP_COLUMNS: usize = 5;

pub fn print(
    out: &mut impl Write,
    name: &str,
    summary: &str,
    comparison: &Comparison,
) -> io::Result<()> {
    let in_use = comparison.in_use();
    let verdict = paragraph(tables::verdict(in_use));
    writeln!(out, "{}\n{verdict}\n\n{}\n", heading(name), paragraph(summary))?;
    let names = tables::measures(in_use).into_iter().map(|(measure, _)| measure);
    let mut rows: Vec<_> =
        [""].into_iter().chain(names).map(|name| vec![name.to_owned()]).collect();
    for (name, outcome) in comparison.columns() {
        let values = tables::measures(outcome).into_iter().map(|(_, value)| value);
        rows.iter_mut()
            .zip([name.to_owned()].into_iter().chain(values))
            .for_each(|(row, value)| row.push(value));
    }
    writeln!(out, "{}", table(rows, 1..5))?;
    comparison
        .recommendation
        .iter()
        .try_for_each(|words| writeln!(out, "\n{}", paragraph(words)))?;
    if let Some(label) = in_use.positive.as_ref().filter(|_| !in_use.thresholds.is_empty()) {
        let stream = if comparison.decided.is_some() { ", decided" } else { ", published" };
        let title = format!("Answering {label} from a threshold on{stream}");
        writeln!(out, "\n{}\n{}", heading(&title), table(tables::thresholds(in_use), 0..4))?;
    }
    if let Some(costs) = &comparison.costs {
        let words = paragraph(costs.in_words() + " " + &costs.caution());
        writeln!(out, "\n{}\n{words}", heading("The cheapest threshold"))?;
    }
    if let Some((groups, positive)) = comparison.groups.as_ref().zip(in_use.positive.as_ref()) {
        print_groups(out, groups, positive)?;
    }
    for (name, outcome) in comparison.outcomes() {
        print_confusion(out, name, &outcome.confusion)?;
    }
    print_rules(out, comparison)
}

fn print_groups(out: &mut impl Write, groups: &Groups, positive: &str) -> io::Result<()> {
    for (name, field) in &groups.0 {
        let (verdict, _) = field.verdict(name, positive);
        writeln!(out, "\n{}\n{}\n", heading(&format!("Results by {name}")), paragraph(verdict))?;
        // Each group has a line of figures, and one of their intervals below it.
        let lines = |row: Vec<Cell>| {
            [0, 1].map(|line| Vec::from_iter(row.iter().map(|cell| cell[line].clone())))
        };
        let rows = Vec::from_iter(field.table().into_iter().flat_map(lines));
        // All the columns would not fit a terminal, so they go into two tables.
        let columns = Vec::from_iter(1..rows[0].len());
        for columns in columns.chunks(MAX_GROUP_COLUMNS) {
            let part = |row: &Vec<String>| {
                Vec::from_iter([0].iter().chain(columns).map(|&at| row[at].clone()))
            };
            let rows = rows.iter().map(part).filter(|row| !row.concat().is_empty());
            writeln!(out, "{}\n", table(rows, 1..usize::MAX))?;
        }
        field.note().into_iter().try_for_each(|note| writeln!(out, "{}", paragraph(note)))?;
    }
    writeln!(out, "{}", paragraph(group_notes(positive)))
}

fn print_confusion(out: &mut impl Write, name: &str, confusion: &Confusion) -> io::Result<()> {
    let labels = confusion.labels.iter().map(ToString::to_string);
    if labels.len() > MAX_LABELS_SHOWN {
        let mistakes = confusion.commonest_mistakes(MAX_ROWS_SHOWN).into_iter();
        let rows =
            mistakes.map(|(actual, said, times)| vec![actual.into(), said.into(), count(times)]);
        let header = ["actual", "predicted", "records"].map(String::from).to_vec();
        let title = format!("Commonest mistakes, {name}");
        return writeln!(
            out,
            "\n{}\n{}",
            heading(&title),
            table([header].into_iter().chain(rows), 2..3)
        );
    }
    let header = ["actual \\ predicted".to_owned()]
        .into_iter()
        .chain(labels.clone())
        .chain(["no answer".into(), "recall".into()]);
    let rows = labels.enumerate().map(|(place, label)| {
        let counts = confusion.row(place).map(count);
        [label].into_iter().chain(counts).chain([percent(confusion.recall(place))]).collect()
    });
    let matrix = table([header.collect()].into_iter().chain(rows), 1..usize::MAX);
    writeln!(out, "\n{}\n{matrix}", heading(&format!("Confusion, {name}")))
}

fn print_rules(out: &mut impl Write, comparison: &Comparison) -> io::Result<()> {
    let snapshot = &comparison.publishable().snapshot;
    let stream = if comparison.perturbed.is_some() { ", perturbed" } else { "" };
    let first = tables::first_rules(snapshot);
    let title = match snapshot.rules.len() {
        ..=MAX_ROWS_SHOWN => format!("Rules{stream}"),
        all => format!("Rules{stream}: the {MAX_ROWS_SHOWN} {first} of {all} (--report has all)"),
    };
    let rows = tables::rules(snapshot);
    let figures = 0..rows[0].len() - 2;
    let rules = table(rows.into_iter().take(1 + MAX_ROWS_SHOWN), figures);
    writeln!(out, "\n{}\n{rules}\n\n{}", heading(&title), paragraph(tables::rule_notes(snapshot)))
}
