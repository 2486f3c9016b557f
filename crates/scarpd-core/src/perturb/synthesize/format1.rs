//! Version 1 of the sealed state and of the journal. These types must never change.

use serde::Deserialize;

use super::bins::Bins;
use super::cells::{Context, Grid};
use super::columns::{Column, Domain, Row, category_code};
use super::distribution::Distribution;
use super::histogram::Histogram;
use super::measure::{self, Measurement};
use super::model::{self, LabelModel};
use super::persons::PersonCounts;
use super::search::Search;
use super::slots::LabelSlots;
use super::window::LabelState;
use super::{Budget, DEFAULT_DELTA};
use crate::record::Field;

#[derive(Deserialize)]
pub struct Synthesis {
    synthesizer: Option<Synthesizer>,
    persons: Option<PersonCounts>,
}

#[derive(Deserialize)]
struct Synthesizer {
    columns: Vec<Column>,
    /// Epsilon, the window size, and the most records that are measured for one person.
    budget: (f64, usize, u8),
    bins: Vec<Bins>,
    /// Indexed by field and then by label: each bin's share of the records, and the weight tables.
    fields: Vec<Vec<(Vec<f32>, Vec<Table>)>>,
    names: Vec<String>,
    labels: Vec<Label>,
    closed: u64,
    /// Not carried over, since the upgraded labels would count as recovering from a drift.
    _changes: u64,
}

#[derive(Deserialize)]
struct Table {
    context: Option<usize>,
    weights: Vec<Vec<f32>>,
    measurements: u32,
}

#[derive(Deserialize)]
struct Label {
    records: u64,
    window: Vec<Row>,
    size: usize,
    sample: Vec<Row>,
    picks: u32,
    usual_move: f32,
}

#[derive(Deserialize)]
pub struct SpentWindow {
    label: usize,
    tables: Vec<Counted>,
}

#[derive(Deserialize)]
struct Counted {
    field: usize,
    context: Option<usize>,
    rows: Vec<u8>,
    columns: Vec<u8>,
    counts: Vec<i64>,
    variance: f32,
}

impl From<SpentWindow> for super::SpentWindow {
    fn from(SpentWindow { label, tables }: SpentWindow) -> Self {
        let table = |Counted { field, context, rows, columns, counts, variance }| {
            let grid = Grid {
                field,
                context: context.map_or(Context::None, Context::One),
                rows,
                layers: 1,
                columns,
            };
            Measurement::Table(measure::Table { grid, counts, apart: Vec::new(), variance })
        };
        Self { label, partner: None, measurements: tables.into_iter().map(table).collect() }
    }
}

impl From<Synthesis> for super::Synthesis {
    fn from(old: Synthesis) -> Self {
        Self::holding(old.synthesizer.map(Synthesizer::upgrade), old.persons)
    }
}

impl Synthesizer {
    fn upgrade(mut self) -> super::synthesizer::Synthesizer {
        self.respell();
        let model = |(shares, tables): (Vec<f32>, Vec<Table>)| {
            let table = |Table { context, weights, measurements }| model::Table {
                context: context.map_or(Context::None, Context::One),
                stride: weights.len(),
                weights,
                measurements,
            };
            // Version 1 stored no counts, so its shares become a histogram of 1,000 records.
            let mut histogram = Histogram::new(shares.len(), 1000.0);
            shares
                .iter()
                .enumerate()
                .for_each(|(bin, share)| histogram.add([bin], share * 1000.0, 8.0));
            let is_measured = tables.first().is_some_and(|table| table.measurements > 0);
            let histograms = Vec::from_iter(is_measured.then_some(histogram));
            LabelModel {
                shares,
                tables: tables.into_iter().map(table).collect(),
                histograms,
                trend: Default::default(),
            }
        };
        let field = |labels: Vec<_>| model::FieldModel {
            labels: labels.into_iter().map(model).collect(),
            ..Default::default()
        };
        let fields = Vec::from_iter(self.fields.into_iter().map(field));
        let recent = self.labels.iter().map(|label| label.records.min(4096) as u32);
        let owners = self.names.iter().map(|name| Field::canonical(name).into_owned()).zip(recent);
        let state = |Label { records, window, size, sample, picks, usual_move }| LabelState {
            records,
            rows: window,
            size,
            sample,
            picks,
            usual_move,
            ..LabelState::default()
        };
        let (epsilon, window, records_per_person) = self.budget;
        super::synthesizer::Synthesizer {
            columns: self.columns,
            budget: Budget { epsilon, delta: DEFAULT_DELTA, window, records_per_person },
            searches: vec![Search::with_open_bins(); fields.len()],
            distribution: Distribution {
                bins: self.bins,
                is_whole: vec![false; fields.len()],
                fields,
                features: Default::default(),
            },
            propensity: Default::default(),
            slots: LabelSlots::holding(owners.collect()),
            labels: self.labels.into_iter().map(state).collect(),
            closed: self.closed,
            changes: 0,
            pending: None,
            bins: Vec::new(),
        }
    }

    /// Converts category values to their canonical spelling. Version 1 treated `True` and `true`,
    /// or `1.0` and `1`, as different values.
    fn respell(&mut self) {
        for (at, column) in self.columns.iter_mut().enumerate().filter(|(_, it)| it.is_category()) {
            let mut spellings = ["True", "TRUE", "False", "FALSE"].map(String::from).to_vec();
            if let Domain::ListedCategory { values } = &mut column.domain {
                spellings.clone_from(values);
                values.iter_mut().for_each(|value| *value = Field::canonical(value).into_owned());
            }
            let codes =
                spellings.iter().map(|old| [old, &*Field::canonical(old)].map(category_code));
            let codes: Vec<[f64; 2]> = codes.collect();
            let rows =
                self.labels.iter_mut().flat_map(|it| it.window.iter_mut().chain(&mut it.sample));
            let binned = match &mut self.bins[at] {
                Bins::Categories(binned) => &mut binned[..],
                _ => &mut [],
            };
            for code in rows.map(|row| &mut row[at]).chain(binned) {
                *code = codes.iter().find(|[old, _]| old == code).map_or(*code, |[_, new]| *new);
            }
        }
    }
}
