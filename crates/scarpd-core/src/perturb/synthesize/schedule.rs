//! Decides when a window is full and which measurement its privacy budget is spent on. Both depend
//! only on the number of records of each label and on earlier measurements.

use super::cells::Context;
use super::distribution::Pair;
use super::search::MAX_SPIKES;
use super::synthesizer::Synthesizer;

/// At an epsilon of 1, a label's first window has this many records.
const FIRST_RECORDS: f32 = 48.0;
/// A window that counts tables on a fixed schedule counts one for every this many records, at an
/// epsilon of 1.
const RECORDS_PER_TABLE: f32 = 600.0;
const RECORDS_PER_FIRST_TABLE: f32 = 64.0;
/// A field is sparse if one bin has more than this share. It is then measured twice as often.
const SPARSE: f32 = 0.7;
/// A survey (a measurement of a field's range or values) that is not urgent waits until its label
/// has had this many times the records that the survey needs.
const RECORDS_PER_SURVEYED: f32 = 5.0;
/// A label's first window compares the halves of up to `MAX_HALVED` fields, and has this many
/// records for each at an epsilon of 1. A category is halved only if it has at most `FEW_BINS` bins.
const RECORDS_PER_HALVED: f32 = 24.0;
const MAX_HALVED: usize = 4;
const FEW_BINS: usize = 5;
/// The turns that a label's windows take. The other labels mostly inherit how the fields depend on
/// other columns, so they spend more on their shares. So does the commonest, until a window's records
/// times epsilon reach `LARGE_POWER`.
const LARGE_POWER: f32 = 500.0;
const COMMONEST_TURNS: &[Turn] =
    &[Turn::Trends, Turn::Trends, Turn::Shares, Turn::Trends, Turn::Pick];
const OTHER_TURNS: &[Turn] = &[Turn::Shares, Turn::Trends, Turn::Shares, Turn::Pick];
/// A stream that has drifted once is likely to again, and a pick shows that soonest.
const WATCHFUL_TURNS: &[Turn] =
    &[Turn::Pick, Turn::Pick, Turn::Shares, Turn::Pick, Turn::Pick, Turn::Trends];
/// A label recovers from a drift for this many windows, all of which pick a table.
const RECOVERY_WINDOWS: u32 = 16;
/// A pick waits until its partner's window has this share of the records of its own.
const PARTNER_SHARE: f32 = 0.35;
/// If over this share of a label's records lie outside a field's known range or values, those are
/// measured again at once.
const URGENT_SHARE: f32 = 0.15;
/// A numeric field is searched for frequent values if its fullest bins hold `CROWDED` of the
/// records. A sparse field also needs `MIN_SPREAD` of its records in bins wider than one value.
const CROWDED: f32 = 0.8;
const MIN_SPREAD: f32 = 0.1;
/// Under this many records times epsilon, noise would decide which table is picked and would hide
/// the trends, so only the fields' shares are measured.
const MIN_POWER: f32 = 200.0;
/// The same for a pick after a drift, when errors are large and a partner adds its records.
const MIN_JOINT_POWER: f32 = 120.0;
/// A window that measures a field's range or values may grow to this many times `perturb.window`
/// records, to find rarer values.
const SURVEY_WINDOWS: usize = 4;
/// After `STEADY_RECORDS` records without a drift, a label that has had `STEADY_WINDOWS` windows
/// pauses after each. The pause grows by one record for every `RECORDS_PER_PAUSED` further ones, up
/// to `MAX_PAUSE`.
const STEADY_RECORDS: u64 = 50_000;
const STEADY_WINDOWS: u32 = 16;
const RECORDS_PER_PAUSED: u64 = 4;
const MAX_PAUSE: u64 = 8192;

/// What a window's privacy budget is spent on. Several fields get an equal share of epsilon each.
pub enum Spending {
    /// Finding the range or the values of these fields.
    Surveys(Vec<usize>),
    /// Finding the frequent values of this numeric field.
    Spikes(usize),
    /// Counting each of these fields by its context columns.
    Tables(Vec<Pair>),
    /// Comparing the upper and the lower half of each of these fields.
    Halves(Vec<usize>),
    /// Selecting and counting the table where the model's error is largest. The window of the
    /// `partner` label is counted in the same table.
    Pick { partner: Option<usize> },
    /// Summing probes of the fields' trends.
    Trends,
}

#[derive(Clone, Copy)]
enum Turn {
    Shares,
    Trends,
    Pick,
}

impl Synthesizer {
    pub(super) fn first_size(&self) -> usize {
        let size = FIRST_RECORDS / self.budget.epsilon as f32;
        (size as usize).max(FIRST_RECORDS as usize).min(self.budget.window)
    }

    pub(super) fn commonest(&self) -> usize {
        (0..self.labels.len()).rev().max_by_key(|&label| self.labels[label].records).unwrap_or(0)
    }

    /// What to measure with the label's window, or None until that window is full.
    pub(super) fn spending(&self, label: usize) -> Option<Spending> {
        let (records, size) = (self.labels[label].rows.len(), self.labels[label].size);
        if records < size {
            return None;
        }
        let power = records as f32 * self.budget.epsilon as f32;
        let is_at_limit = records >= SURVEY_WINDOWS * self.budget.window;
        let due = self.surveys_due(label, is_at_limit);
        if let Some(&(_, least)) = due.first() {
            // Fields that need about as many records are surveyed in one window, up to the number
            // that `perturb.window` has records for.
            let alike = due.iter().take_while(|(_, needed)| *needed <= 2.0 * least);
            let most = (self.budget.window as f32 * self.budget.epsilon as f32 / least).max(1.0);
            let (fields, needed): (Vec<usize>, Vec<f32>) =
                alike.take(most as usize).copied().unzip();
            let is_full = is_at_limit || power >= needed.iter().sum();
            return is_full.then_some(Spending::Surveys(fields));
        }
        if self.distribution.is_empty() {
            return None;
        }
        let halved = self.halves_due(label);
        if halved.len() > 1 {
            let is_full = is_at_limit || power >= RECORDS_PER_HALVED * halved.len() as f32;
            return is_full.then_some(Spending::Halves(halved));
        }
        let due = self.first_tables(label, power);
        if !due.is_empty() {
            return Some(Spending::Tables(due));
        }
        if let Some((field, needed)) = self.spikes_due(label) {
            return (is_at_limit || power >= needed).then_some(Spending::Spikes(field));
        }
        let turns = match label == self.commonest() && power >= LARGE_POWER {
            _ if self.changes > 0 => WATCHFUL_TURNS,
            true => COMMONEST_TURNS,
            false => OTHER_TURNS,
        };
        let state = &self.labels[label];
        let turn =
            if state.is_suspect { Turn::Pick } else { turns[state.windows as usize % turns.len()] };
        match turn {
            _ if power >= MIN_JOINT_POWER && self.is_recovering(label) => {
                self.pick_with_partner(label)
            }
            Turn::Trends if state.trends_rest > 0 => {
                Some(Spending::Tables(self.shares_in_rotation(label, power)))
            }
            Turn::Trends if power >= MIN_POWER && self.distribution.trending().next().is_some() => {
                Some(Spending::Trends)
            }
            Turn::Trends | Turn::Pick if power >= MIN_POWER => {
                Some(Spending::Pick { partner: None })
            }
            _ => Some(Spending::Tables(self.shares_in_rotation(label, power))),
        }
    }

    /// Lets the label that was just measured pause, if the stream has long been steady: its model is
    /// known by then, and further windows mostly watch for a drift. Ends the pause of every label
    /// that has a suspicion to follow up, or a survey due.
    pub(super) fn plan_pauses(&mut self, measured: usize) {
        let steady_for: u64 = self.labels.iter().map(|label| label.records).sum();
        let pause = (steady_for.saturating_sub(STEADY_RECORDS) / RECORDS_PER_PAUSED).min(MAX_PAUSE);
        if self.labels[measured].windows >= STEADY_WINDOWS {
            self.labels[measured].pause = pause as u32;
        }
        for label in 0..self.labels.len() {
            let state = &self.labels[label];
            if state.pause > 0 && (state.is_suspect || !self.surveys_due(label, false).is_empty()) {
                self.labels[label].pause = 0;
            }
        }
    }

    pub(super) fn is_recovering(&self, label: usize) -> bool {
        self.changes > 0 && self.labels[label].windows < RECOVERY_WINDOWS
    }

    /// A pick with the commonest other label as its partner, or None while that label's window has
    /// too few records. A rare label is no partner, and nor is one with a more urgent measurement.
    fn pick_with_partner(&self, label: usize) -> Option<Spending> {
        let (own, others) = (&self.labels[label], (0..self.labels.len()).filter(|&it| it != label));
        let is_free = |&other: &usize| {
            self.labels[other].records as f32 > PARTNER_SHARE * own.records as f32
                && self.surveys_due(other, false).is_empty()
                && self.first_tables(other, 0.0).is_empty()
                && self.spikes_due(other).is_none()
        };
        let is_ready = |&other: &usize| {
            self.labels[other].rows.len() as f32 >= PARTNER_SHARE * own.size as f32
        };
        match others.max_by_key(|&it| self.labels[it].records).filter(is_free) {
            Some(other) if !is_ready(&other) && own.rows.len() < 2 * own.size => None,
            partner => Some(Spending::Pick { partner: partner.filter(is_ready) }),
        }
    }

    /// The fields that this label has no measurement of, and of which a comparison of two halves
    /// says much. One small window can then give a rare label a rough model of all of them.
    fn halves_due(&self, label: usize) -> Vec<usize> {
        let is_due = |&field: &usize| {
            let (bins, labels) =
                (&self.distribution.bins[field], &self.distribution.fields[field].labels);
            !labels[label].is_measured()
                && labels[self.commonest()].is_measured()
                && (bins.is_ordered() || bins.count() <= FEW_BINS)
        };
        self.distribution.drawable().filter(is_due).take(MAX_HALVED).collect()
    }

    fn rounds(&self, label: usize, (field, context): Pair) -> u32 {
        self.distribution.fields[field].labels[label].measurements(context)
    }

    /// The tables to count before all others. First each field is counted by itself. Then, if there
    /// are just two fields, the commonest label counts one by the other. With more fields, table
    /// selection finds the pairs that matter.
    fn first_tables(&self, label: usize, power: f32) -> Vec<Pair> {
        let fields = Vec::from_iter(self.distribution.drawable());
        let (mut due, mut per_table) = (
            Vec::from_iter(fields.iter().map(|&field| (field, Context::None))),
            RECORDS_PER_FIRST_TABLE,
        );
        due.retain(|&pair| self.rounds(label, pair) == 0);
        if due.is_empty() && label == self.commonest() && fields.len() <= 2 {
            let earlier = |nth: usize| fields[..nth].iter().map(|&it| Context::One(it));
            due.extend(
                fields
                    .iter()
                    .enumerate()
                    .flat_map(|(nth, &field)| earlier(nth).map(move |it| (field, it))),
            );
            due.retain(|&pair| self.rounds(label, pair) == 0);
            per_table = RECORDS_PER_TABLE;
        }
        due.truncate(((power / per_table + 0.01) as usize).max(1));
        due
    }

    /// Tables of the fields whose shares have been measured least, each by itself.
    fn shares_in_rotation(&self, label: usize, power: f32) -> Vec<Pair> {
        let table = |field: usize| {
            // In a sparse field only a few records show the rarer values, so it gets more turns. A
            // field with few bins is soon known, and gets fewer.
            let shares = &self.distribution.fields[field].labels[label].shares;
            let is_sparse = shares.iter().any(|&share| share > SPARSE);
            let pair = (field, Context::None);
            let pause = if shares.len() <= FEW_BINS {
                6
            } else if is_sparse {
                1
            } else {
                2
            };
            (self.rounds(label, pair) * pause, pair)
        };
        let mut due = Vec::from_iter(self.distribution.drawable().map(table));
        due.sort_unstable();
        due.truncate(((power / RECORDS_PER_TABLE) as usize).max(1));
        let mut due = Vec::from_iter(due.into_iter().map(|(_, pair)| pair));
        due.sort_unstable();
        due
    }

    /// The next numeric field to search for frequent values, and the records that this needs at an
    /// epsilon of 1. A field whose records crowd into a few wide bins may be a numeric code, with
    /// few distinct values.
    fn spikes_due(&self, label: usize) -> Option<(usize, f32)> {
        let due = |field: usize| {
            let needed =
                self.searches[field].spike_records.filter(|&it| self.can_afford(label, it))?;
            let mut shares = self.distribution.fields[field].labels[label].shares.clone();
            shares.sort_by(|a, b| b.total_cmp(a));
            let is_crowded = shares.iter().take(MAX_SPIKES).sum::<f32>() > CROWDED;
            // If most records have one value, the other values may be too rare to be found.
            let least = if shares[0] > SPARSE { MIN_SPREAD } else { 0.0 };
            (is_crowded && self.distribution.spread_share(field, label) > least)
                .then_some((field, needed))
        };
        self.distribution.drawable().filter(|_| label == self.commonest()).find_map(due)
    }

    /// Whether a survey that needs `needed` records at an epsilon of 1 may run now. It may once
    /// those are a small part of the label's records so far, or the windows have grown near that
    /// size.
    fn can_afford(&self, label: usize, needed: f32) -> bool {
        let (state, epsilon) = (&self.labels[label], self.budget.epsilon as f32);
        let needed = (needed / epsilon).min((SURVEY_WINDOWS * self.budget.window) as f32);
        // The open window's records are left out, so that filling it does not change the answer.
        let earlier = state.records.saturating_sub(state.rows.len() as u64) as f32;
        needed <= (1.5 * state.size as f32).max(earlier / RECORDS_PER_SURVEYED)
    }

    /// The fields whose range or values should be measured on this label's records. Each comes with
    /// the records that it needs at an epsilon of 1, the fewest first. A field is assigned to the
    /// label with the most records outside the field's known domain, or to any label whose window
    /// has reached its size limit.
    fn surveys_due(&self, label: usize, is_at_limit: bool) -> Vec<(usize, f32)> {
        let mut due = Vec::new();
        for (field, search) in self.searches.iter().enumerate() {
            let (bins, models) =
                (&self.distribution.bins[field], &self.distribution.fields[field].labels);
            let unplaced = |label: usize| search.unplaced(bins, &models[label].shares);
            let Some(needed) =
                search.records_due(&self.columns[field], unplaced(label), self.closed)
            else {
                continue;
            };
            let outside =
                |label: usize| (unplaced(label) + 1e-6) * self.labels[label].records as f32;
            let is_urgent = unplaced(label) > URGENT_SHARE;
            let has_most = (0..models.len()).all(|other| outside(other) <= outside(label));
            if (is_at_limit || has_most) && (is_urgent || self.can_afford(label, needed)) {
                due.push((field, needed));
            }
        }
        due.sort_by(|a, b| a.1.total_cmp(&b.1));
        due
    }
}
