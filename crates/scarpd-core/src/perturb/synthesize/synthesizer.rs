//! Keeps one window for each label, measures each full window, and draws values from the model that
//! is fitted to the measurements.

use serde::{Deserialize, Serialize};

use super::bins::Bins;
use super::candidates::Planner;
use super::columns::{Column, Domain, Row};
use super::distribution::Distribution;
use super::measure::RawWindow;
use super::propensity::Propensity;
use super::schedule::Spending;
use super::search::Search;
use super::slots::LabelSlots;
use super::window::LabelState;
use super::{Budget, DrawKey, SpentWindow};
use crate::perturb::random::Bits;
use crate::record::{OTHER, Text};

/// Each window of a label is this many times as large as the previous one, up to `perturb.window`.
const GROWTH: f32 = 1.3;
/// The same after a drift, when the bins are known and large tables are wanted soon.
const REGROWTH: f32 = 1.5;
/// A public column is binned only once at least this many records have been sampled.
const MIN_PUBLIC_RECORDS: usize = 100;
/// About `REVIEWED_COLUMNS` public columns have their bins reviewed at each window. New bins
/// replace the old if they raise the values' entropy by more than `BETTER_BINS` nats.
const REVIEWED_COLUMNS: usize = 8;
const BETTER_BINS: f32 = 0.25;
/// Values are normally drawn only once two labels have been measured. One is enough for a label
/// that has had this many records.
const LONE_LABEL_RECORDS: u64 = 10_000;
/// A bin may be split only while its records in a window, times epsilon, exceed this.
const RECORDS_PER_BIN: f32 = 3.0;

/// The model and the open windows of one stream. The windows hold raw values.
#[derive(Serialize, Deserialize)]
pub struct Synthesizer {
    pub(super) columns: Vec<Column>,
    pub(super) budget: Budget,
    pub(super) distribution: Distribution,
    /// The search for each sensitive column's range or values.
    pub(super) searches: Vec<Search>,
    pub(super) propensity: Propensity,
    pub(super) slots: LabelSlots,
    /// Each label's open window and statistics, indexed as in `slots`.
    pub(super) labels: Vec<LabelState>,
    /// How many windows have been closed.
    pub(super) closed: u64,
    /// How often drift was detected and learning restarted.
    pub(super) changes: u64,
    pub(super) pending: Option<Pending>,
    #[serde(skip)]
    pub(super) bins: Vec<u8>,
}

/// A window that has been measured, and that the model has not learnt from yet. It waits for
/// [`Budget::batch`] records, by which time the daemon has committed it to the journal.
#[derive(Serialize, Deserialize)]
pub(super) struct Pending {
    spent: SpentWindow,
    /// The records' bins in the public columns: for the label's window, and then for its partner's.
    public: Vec<Vec<u8>>,
    records_to_wait: usize,
}

/// The raw contents of a window that has been closed: its rows, and its category texts.
type Closed = (Vec<Row>, Vec<Option<Text>>);

/// The index of a label's model and window in the synthesizer.
#[derive(Clone, Copy)]
pub struct Label(usize);

impl Synthesizer {
    /// The sensitive columns must come first in `columns`.
    pub fn new(columns: Vec<Column>, budget: Budget) -> Self {
        let distribution = Distribution::new(&columns);
        Self {
            searches: vec![Search::new(); distribution.fields.len()],
            columns,
            budget,
            distribution,
            propensity: Propensity::default(),
            slots: LabelSlots::default(),
            labels: Vec::new(),
            closed: 0,
            changes: 0,
            pending: None,
            bins: Vec::new(),
        }
    }

    /// Carries on under other settings. What was learnt is kept, unless a sensitive column differs.
    /// New public columns are added at the end, and those that are gone stay as missing values.
    pub fn adopt(&mut self, columns: &[Column], budget: Budget) {
        let sensitive = |columns: &[Column]| {
            Vec::from_iter(columns.iter().filter(|it| it.is_sensitive()).cloned())
        };
        if sensitive(columns) != sensitive(&self.columns) {
            *self = Self { closed: self.closed, ..Self::new(columns.to_vec(), budget) };
        }
        let added = Vec::from_iter(columns.iter().filter(|it| !self.columns.contains(it)).cloned());
        if !added.is_empty() {
            // A pending measurement is laid out for the old columns, so it is learnt now. That is
            // safe: settings change only between batches, so it has been committed.
            self.learn_pending();
        }
        self.distribution.bins.extend(added.iter().map(Bins::declared));
        self.columns.extend(added);
        self.budget = budget;
        for LabelState { rows, sample, .. } in &mut self.labels {
            for row in rows.iter_mut().chain(sample).filter(|row| row.len() != self.columns.len()) {
                *row = row
                    .iter()
                    .copied()
                    .chain(std::iter::repeat(f64::NAN))
                    .take(self.columns.len())
                    .collect();
            }
        }
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The number of windows that were closed, and the number of times that drift was detected.
    pub fn progress(&self) -> (u64, u64) {
        (self.closed, self.changes)
    }

    /// Counts a labelled record, and returns its label's index. It must be called once for each
    /// such record, before `draw`.
    pub fn next_record(&mut self, label: &str) -> Label {
        if let Some(pending) = &mut self.pending {
            pending.records_to_wait -= 1;
            if pending.records_to_wait == 0 {
                self.learn_pending();
            }
        }
        self.labels.iter_mut().for_each(|label| label.pause = label.pause.saturating_sub(1));
        let spent = self.pending.as_ref().map(|it| &it.spent);
        let busy = [spent.map(|it| it.label), spent.and_then(|it| Some(it.partner.as_ref()?.0))];
        let (slot, is_handed_over) = self.slots.count(label, busy);
        if is_handed_over || slot == self.labels.len() {
            self.distribution.start_label(slot, self.commonest());
            self.labels.resize_with(self.labels.len().max(slot + 1), LabelState::default);
            self.labels[slot] = LabelState { size: self.first_size(), ..LabelState::default() };
            self.settle();
        }
        Label(slot)
    }

    /// Fills `out` with a value for each sensitive column: a number, a categorical field's bin, or
    /// NaN. Only the public values of `row` are read, and its propensity score is filled in.
    ///
    /// A field is NaN until two labels have been measured, since until then its drawn values would
    /// suggest that it is unrelated to the label. `is_alone` says that there will be no second
    /// label.
    pub fn draw(
        &mut self,
        (Label(label), is_alone): (Label, bool),
        row: &mut [f64],
        bits: &mut Bits,
        out: &mut Vec<f64>,
    ) {
        self.bins.clear();
        self.distribution.public_bins(row, &mut self.bins);
        let mut stratum = 0;
        if let Some(column) = self.propensity_column() {
            let public = self.bins.iter().copied().enumerate().skip(self.searches.len());
            let known =
                public.filter(|&(at, _)| at != column && !self.distribution.bins[at].is_empty());
            row[column] = self.propensity.score_and_learn(known, label).into();
            self.bins[column] = self.distribution.bins[column].of(row[column]);
            stratum = self.bins[column] as usize;
        }
        // Each bin of the score has its own even sequence of draws, which starts elsewhere.
        let drawn = &mut self.labels[label].drawn[stratum];
        *drawn = drawn.wrapping_add(1);
        out.clear();
        self.distribution.draw(
            (label, *drawn as usize + 1000 * stratum),
            &mut self.bins,
            bits,
            out,
        );
        let is_alone = is_alone || self.labels[label].records >= LONE_LABEL_RECORDS;
        for (value, field) in out.iter_mut().zip(&self.distribution.fields) {
            let mut measured = field.labels.iter().filter(|it| it.is_measured());
            if measured.nth(usize::from(!is_alone)).is_none() {
                *value = f64::NAN;
            }
        }
    }

    pub(super) fn propensity_column(&self) -> Option<usize> {
        self.columns.iter().rposition(|column| column.domain == Domain::Propensity)
    }

    /// The public columns that have bins, the most predictive of the label first.
    fn ranked_columns(&self) -> Vec<usize> {
        let public = (self.searches.len()..self.columns.len())
            .filter(|&at| !self.distribution.bins[at].is_empty());
        let importance = |at| {
            if Some(at) == self.propensity_column() {
                f32::MAX
            } else {
                self.propensity.importance(at)
            }
        };
        let mut ranked = Vec::from_iter(public.map(|at| (importance(at), at)));
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.into_iter().map(|(_, at)| at).collect()
    }

    /// The value that a bin of a sensitive categorical field stands for.
    pub fn category(&self, field: usize, bin: usize) -> &str {
        let value = match &self.columns[field].domain {
            Domain::ListedCategory { values } => values.get(bin).map(String::as_str),
            _ => self.searches[field].values.get(bin).map(Text::as_str),
        };
        value.unwrap_or(OTHER)
    }

    /// The sensitive fields that the measurements show to be almost always missing.
    pub fn always_missing(&self) -> impl Iterator<Item = &str> {
        let is_missing = |field: &usize| {
            let shares = self.distribution.fields[*field].labels.get(self.commonest());
            shares.and_then(|it| it.shares.last()).is_some_and(|&share| share > 0.95)
        };
        (0..self.searches.len()).filter(is_missing).map(|field| self.columns[field].name.as_str())
    }

    /// Offers a record to its label's window. No record may be held twice.
    pub fn hold(
        &mut self,
        Label(label): Label,
        row: Row,
        texts: impl Iterator<Item = Option<Text>>,
    ) {
        self.labels[label].hold(row, texts, self.searches.len());
    }

    pub fn drop_windows(&mut self) {
        self.labels.iter_mut().for_each(LabelState::drop_window);
    }

    /// Takes noisy counts of this label's window, if it is full and no earlier measurement is still
    /// waiting to be learnt.
    pub fn measure(&mut self, Label(label): Label, key: &DrawKey) -> Option<SpentWindow> {
        let spending = self.pending.is_none().then(|| self.spending(label))??;
        let partner = if let Spending::Pick { partner } = spending { partner } else { None };
        let (is_recovering, first) = (self.is_recovering(label), self.closed + 1);
        let (windows, public) = self.close(label, partner, !matches!(spending, Spending::Trends));
        let distribution @ Distribution { bins, .. } = &self.distribution;
        let mut raws = windows.iter().zip(first..).map(|((rows, texts), number)| {
            let closed = self.searches.iter().zip(bins).map(|(it, bins)| it.closed_bins(bins));
            let columns = (&self.columns[..], &bins[..], closed.collect());
            RawWindow::new((rows, texts), columns, self.budget, key.noise(number))
        });
        let (raw, epsilon) =
            (raws.next().expect("a window was closed"), self.budget.epsilon as f32);
        let planner = Planner {
            distribution,
            label,
            public: &public[0],
            partner: partner.map(|partner| (partner, &public[1][..])),
            ranked: self.ranked_columns(),
            epsilon,
            is_recovering,
            turn: self.closed as usize,
        };
        let mut theirs = None;
        let measurements = match spending {
            Spending::Surveys(fields) => raw.survey(&fields),
            Spending::Spikes(field) => vec![raw.count_spikes(field)],
            Spending::Tables(pairs) => raw.count_all(planner.tables(&pairs)),
            Spending::Halves(fields) => {
                raw.compare_halves(fields.iter().map(|&it| (it, planner.upper_half(it))).collect())
            }
            Spending::Pick { .. } => {
                let own;
                (own, theirs) = raw.count_worst(raws.next(), planner.candidates());
                vec![own]
            }
            Spending::Trends => {
                let window = (&distribution.sample_of(label, &public[0])[..], windows[0].0.len());
                let probes = distribution.plan_probes(label, window, epsilon, planner.turn);
                raw.sum_probes(probes, |probes, bins, out| {
                    distribution.addends(label, probes, bins, out)
                })
            }
        };
        let spent = SpentWindow { label, measurements, partner: partner.zip(theirs) };
        self.await_commit(&spent, public);
        Some(spent)
    }

    /// Repeats the effect of [`measure`](Self::measure) from its result, and reads no raw sensitive
    /// value.
    pub fn replay(&mut self, spent: &SpentWindow) {
        self.learn_pending();
        let partner = spent.partner.as_ref().map(|(partner, _)| *partner);
        let has_rows = |label: usize| self.labels.get(label).is_some_and(|it| !it.rows.is_empty());
        if has_rows(spent.label) && partner.is_none_or(has_rows) {
            let (_, public) = self.close(spent.label, partner, !spent.has_sums());
            self.await_commit(spent, public);
        } else {
            // No record may be measured twice, even if the counts cannot be learnt from.
            for label in [spent.label].into_iter().chain(partner) {
                self.labels.get_mut(label).into_iter().for_each(LabelState::drop_window);
            }
        }
    }

    fn await_commit(&mut self, spent: &SpentWindow, public: Vec<Vec<u8>>) {
        let records_to_wait = self.budget.batch();
        self.pending = Some(Pending { spent: spent.clone(), public, records_to_wait });
    }

    /// Empties the windows of the label and its partner. If they will be counted by bin, the bins
    /// are adjusted for that. Returns each window's contents, and its bins in the public columns.
    fn close(
        &mut self,
        label: usize,
        partner: Option<usize>,
        is_by_bin: bool,
    ) -> (Vec<Closed>, Vec<Vec<u8>>) {
        let [commonest, reference] = [self.commonest(), self.propensity.reference];
        let (growth, mut windows) = (if self.changes > 0 { REGROWTH } else { GROWTH }, Vec::new());
        for label in [label].into_iter().chain(partner) {
            self.make_public_bins(label);
            let (state, sensitive) = (&mut self.labels[label], self.distribution.fields.len());
            let (rows, texts) = (std::mem::take(&mut state.rows), std::mem::take(&mut state.texts));
            state.size =
                ((state.size.max(rows.len() / 2) as f32 * growth) as usize).min(self.budget.window);
            state.windows += 1;
            state.is_suspect = false;
            state.trends_rest = state.trends_rest.saturating_sub(1);
            self.closed += 1;
            let share =
                (RECORDS_PER_BIN / (rows.len() as f32 * self.budget.epsilon as f32)).min(0.25);
            if is_by_bin {
                (0..sensitive).for_each(|field| self.distribution.refine(field, label, share));
            }
            windows.push((rows, texts));
        }
        if self.labels[commonest].records > 2 * self.labels[reference].records + 20 {
            self.propensity = Propensity::against(commonest);
        }
        let public = windows.iter().map(|(rows, _)| self.distribution.public_table(rows)).collect();
        (windows, public)
    }

    /// Bins the public columns that have no bins yet. At a large window of the commonest label, a
    /// few other public columns are rebinned in rotation, if new bins would hold the records much
    /// more evenly.
    fn make_public_bins(&mut self, label: usize) {
        let rows = || self.labels.iter().flat_map(|label| &label.sample);
        let may_replace =
            label == self.commonest() && self.labels[label].rows.len() >= MIN_PUBLIC_RECORDS;
        let turns = (self.columns.len() / REVIEWED_COLUMNS + 1) as u64;
        for (at, column) in self.columns.iter().enumerate() {
            let old = &self.distribution.bins[at];
            let is_due = old.is_empty()
                || may_replace
                    && (self.labels[label].windows as u64 + at as u64).is_multiple_of(turns);
            let is_public = matches!(column.domain, Domain::PublicNumber | Domain::PublicCategory);
            if !is_public || !is_due || rows().count() < MIN_PUBLIC_RECORDS {
                continue;
            }
            let values = Vec::from_iter(rows().map(|row| row[at]));
            let new = Bins::of_public(column, values.clone());
            if old.is_empty() || new.entropy(&values) > old.entropy(&values) + BETTER_BINS {
                let sources = new.sources(old);
                self.distribution.bins[at] = new;
                self.distribution.rebin_context(at, &sources);
                self.propensity.rebin(at, &sources);
                let Distribution { bins, features, .. } = &mut self.distribution;
                if !column.is_category() && features.levels(at).is_some() {
                    features.set_number(at, &bins[at].shares(&values));
                }
            }
        }
    }

    /// Gives features to the public columns that have bins, as far as there is room.
    pub(super) fn add_public_features(&mut self) {
        let ranked = self.ranked_columns();
        let Distribution { bins, features, fields, .. } = &mut self.distribution;
        for column in ranked {
            if features.has_room_for(column, fields.len()) {
                let rows = self.labels.iter().flat_map(|label| &label.sample);
                let shares = bins[column].shares(&Vec::from_iter(rows.map(|row| row[column])));
                match bins[column].is_ordered() {
                    true => features.set_number(column, &shares),
                    false => features.add_values(column, &shares),
                }
            }
        }
    }

    fn learn_pending(&mut self) {
        if let Some(Pending { spent, public, .. }) = self.pending.take() {
            self.learn(&spent, &public);
        }
    }
}
