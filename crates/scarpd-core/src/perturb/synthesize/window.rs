//! One label's open window, and the statistics of its past measurements that detect drift.

use serde::{Deserialize, Serialize};

use super::columns::Row;
use crate::record::Text;

/// Drift is detected if a correction of the model moves more than `CHANGE_FACTOR` times the usual
/// share of the records, plus `CHANGE_MARGIN`. That is tested once a label has had `SETTLED`
/// corrections.
const CHANGE_FACTOR: f32 = 2.0;
const CHANGE_MARGIN: f32 = 0.11;
const SETTLED: u32 = 3;
/// The same, in windows, for the tests of histograms and sums.
const SETTLED_WINDOWS: u32 = 5;
/// A correction that moves more than this share of the records is followed by another pick.
const PICK_AGAIN: f32 = 0.15;
/// After `SETTLED` corrections, a new one enters the running average as at most this much above it.
/// A window that straddles a drift would otherwise raise the average and hide the drift from the
/// next window.
const MAX_EXCESS: f32 = 0.03;

/// The stream has also changed if a field's new histogram conflicts with the earlier ones, and more
/// than this share of the records have shifted.
const CHANGE_SHIFT: f32 = 0.12;
/// The most records in `LabelState::sample`.
const SAMPLE: usize = 256;

#[derive(Default, Serialize, Deserialize)]
pub struct LabelState {
    /// The records that were offered to a window since the last change of the stream.
    pub records: u64,
    /// How many records have had values drawn, by their bin of the propensity score.
    pub drawn: [u32; super::propensity::EDGES.len()],
    /// The open window. These are raw values.
    pub rows: Vec<Row>,
    /// For each of those rows, the raw text of each sensitive categorical field whose values the
    /// settings do not list.
    pub texts: Vec<Option<Text>>,
    /// The number of records at which the window is full, unless measuring a field's range or
    /// values needs more.
    pub size: usize,
    /// The public values of this label's latest records.
    pub sample: Vec<Row>,
    /// The number of this label's windows that have been closed since the last drift. `picks` is
    /// the number of corrections of its tables in that time.
    pub windows: u32,
    pub picks: u32,
    /// Whether the last measurement was so far from the model that the next window picks a table.
    pub is_suspect: bool,
    /// For this many windows, the trends' turns go to the fields' shares.
    pub trends_rest: u8,
    /// A running average of the share of the records that a correction moves.
    pub usual_move: f32,
    /// For this many more labelled records, none of this label's enters its window.
    pub pause: u32,
}

impl LabelState {
    /// Puts a record into the window, unless that pauses, and its public values, from `first_public`
    /// on, into the sample.
    pub fn hold(
        &mut self,
        row: Row,
        texts: impl Iterator<Item = Option<Text>>,
        first_public: usize,
    ) {
        let place = if self.sample.len() < SAMPLE {
            self.sample.len()
        } else {
            self.records as usize % SAMPLE
        };
        if place == self.sample.len() {
            self.sample.push(vec![f64::NAN; row.len()].into());
        }
        self.sample[place][first_public..].copy_from_slice(&row[first_public..]);
        self.records += 1;
        if self.pause == 0 {
            self.rows.push(row);
            self.texts.extend(texts);
        }
    }

    pub fn drop_window(&mut self) {
        self.rows.clear();
        self.texts.clear();
    }

    pub fn restart(&mut self, size: usize) {
        *self = Self { size, ..Self::default() };
    }

    /// Whether a histogram in which this share of the records has shifted counts as drift.
    pub fn is_shifted(&self, shift: f32) -> bool {
        shift > CHANGE_SHIFT && self.is_settled()
    }

    pub fn is_settled(&self) -> bool {
        self.windows > SETTLED_WINDOWS
    }

    /// Notes that a correction `moved` this share of the records. Returns true for drift: the share
    /// is far above the usual, and the table had been measured before (`was_known`).
    pub fn is_surprised(&mut self, moved: f32, was_known: bool) -> bool {
        let is_high = moved > CHANGE_FACTOR * self.usual_move + CHANGE_MARGIN;
        self.picks += 1;
        self.is_suspect = moved > PICK_AGAIN;
        if was_known || !is_high || self.picks <= SETTLED {
            let moved =
                if self.picks > SETTLED { moved.min(self.usual_move + MAX_EXCESS) } else { moved };
            self.usual_move += (moved - self.usual_move) * (1.0 / self.picks as f32).max(0.3);
        }
        is_high && was_known && self.picks > SETTLED
    }
}
