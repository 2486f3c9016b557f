//! The results by group, for `groups.html`, which the pages of a model and of an evaluation share.

use minijinja::{Value, context};

use super::chart::{Axis, Chart};
use super::list;
use crate::assessment::{Cell, FieldGroups, Groups, group_notes};

/// More groups than this are shown in the table alone.
const MAX_GROUPS_DRAWN: usize = 20;

pub fn section(groups: &Groups, positive: &str) -> Value {
    let fields = groups.0.iter().map(|(name, field)| {
        let (verdict, _) = field.verdict(name, positive);
        context! { name, verdict, table => cells(field.table()), note => field.note(), chart => plot(field) }
    });
    context! { notes => group_notes(positive), fields => list(fields) }
}

/// A table for the macro `figures` of `tables.html`.
pub fn cells(table: impl IntoIterator<Item = Vec<Cell>>) -> Value {
    list(table.into_iter().map(|row| list(row.into_iter().map(list))))
}

/// Each group's flagged share as a dot, on a line that spans its interval.
fn plot(field: &FieldGroups) -> Option<Value> {
    let shares = field.groups.iter().rev().filter_map(|(name, group)| {
        let flagged = group.figures.get("flagged")?;
        Some((name.as_str(), 100.0 * flagged.value, flagged.interval?.map(|end| 100.0 * end)))
    });
    let shares =
        Some(Vec::from_iter(shares)).filter(|it| (2..=MAX_GROUPS_DRAWN).contains(&it.len()))?;
    let ends = shares.iter().map(|(.., [_, high])| *high).chain([0.0]);
    let names = Axis::bands("", shares.iter().map(|(name, ..)| *name));
    let size = [460.0, 76.0 + 22.0 * shares.len() as f64];
    let mut chart = Chart::new(size, Axis::coarse("flagged", ends, " %"), names);
    for (place, (_, share, interval)) in shares.into_iter().enumerate() {
        let height = place as f64 + 0.5;
        chart.line("c0", interval.map(|end| [end, height]));
        chart.dots("c0 large", [[share, height]]);
    }
    Some(chart.into())
}
