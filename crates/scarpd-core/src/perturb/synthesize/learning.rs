//! Updates the model from a window's noisy counts. Nothing here reads a raw sensitive value.

use super::SpentWindow;
use super::calibrate::Fit;
use super::cells::Context;
use super::correction::{Comparison, Correction};
use super::distribution::Distribution;
use super::histogram::Histogram;
use super::measure::{Measurement, Table};
use super::search::{FieldView, Outside, Search};
use super::synthesizer::Synthesizer;

/// At most this many other labels are refitted after one window. If there are more, successive
/// windows rotate through them.
const FOLLOWERS: usize = 3;
/// A correction that moves more than this share of the records is followed by a second from the same
/// counts, as one step is limited in size.
const LARGE_MOVE: f32 = 0.04;
/// Sums whose mean square is over this many times their variance may be a sign of drift.
const SUSPICIOUS_SUMS: f32 = 12.0;
/// Under this, the sums have found little, and the trends rest for `TRENDS_REST` windows.
const QUIET_SUMS: f32 = 2.0;
const TRENDS_REST: u8 = 5;
/// After a drift the bins are known, so the first windows are this many times as large as at the start.
const RESTART_SIZE: usize = 3;

/// What was measured of one label's window.
struct Window<'a> {
    label: usize,
    measurements: Vec<&'a Measurement>,
    /// The records' bins in the public columns.
    public: &'a [u8],
    records: f32,
}

/// Signals drift: a measurement has shown that the stream's distribution has changed.
struct Changed;

impl Synthesizer {
    /// Updates the model from a window's noisy counts, or restarts learning if they show drift.
    /// `public` has the records' bins in the public columns, for the window and for its partner.
    pub(super) fn learn(&mut self, spent: &SpentWindow, public: &[Vec<u8>]) {
        let own = (spent.label, Vec::from_iter(&spent.measurements));
        let partner = spent.partner.iter().map(|(label, measurement)| (*label, vec![measurement]));
        let mut windows = Vec::new();
        for ((label, mut measurements), public) in [own].into_iter().chain(partner).zip(public) {
            measurements.retain(|measurement| self.distribution.fits(measurement));
            let records = (public.len() / self.columns.len()) as f32;
            windows.push(Window { label, measurements, public, records });
        }
        // The other labels' models build on the commonest label's, so it goes first.
        windows.sort_by_key(|window| window.label != self.commonest());
        if spent.has_sums() {
            self.update_trends(&windows[0]);
        } else if self.update(&windows).is_err() {
            self.start_over();
        }
        self.distribution.copy_to_unmeasured(self.commonest());
        self.settle();
        self.plan_pauses(spent.label);
    }

    fn update(&mut self, windows: &[Window]) -> Result<(), Changed> {
        let (commonest, domains) = (self.commonest(), self.domains());
        let fields = windows[0].measurements.iter().map(|it| it.field_and_variance().0);
        let (fields, has_commonest) = (Vec::from_iter(fields), windows[0].label == commonest);
        for Window { label, measurements, records, .. } in windows {
            measurements.iter().try_for_each(|it| self.observe(*label, *records, it))?;
        }
        if has_commonest {
            self.distribution.renew_levels(commonest, &fields);
            self.add_public_features();
        }
        windows.iter().for_each(|window| self.fit(window.label, &fields));
        let mut is_corrected = false;
        for nth in 0..fields.len() {
            let tables =
                Vec::from_iter(windows.iter().filter_map(
                    |window| match window.measurements.get(nth) {
                        Some(Measurement::Table(table)) if table.grid.context != Context::None => {
                            Some((window, table))
                        }
                        _ => None,
                    },
                ));
            if !tables.is_empty() {
                self.learn_table(&tables)?;
                is_corrected = true;
            }
        }
        let before_weighing = self.domains();
        for Window { label, measurements, records, .. } in windows {
            measurements.iter().for_each(|it| self.weigh(*label, *records, it));
        }
        let now = self.domains();
        if !has_commonest && now != domains {
            self.fit(commonest, &fields);
        }
        for &Window { label, .. } in windows.iter().filter(|_| is_corrected || now != domains) {
            self.fit(
                label,
                if now == before_weighing && label == commonest { &[] } else { &fields },
            );
        }
        // The other labels need refitting too: their models build on the commonest label's, and all
        // labels share the bins.
        if has_commonest || now != domains {
            let last = windows[windows.len() - 1].label;
            self.followers(last).into_iter().for_each(|follower| self.fit(follower, &fields));
        }
        Ok(())
    }

    fn update_trends(&mut self, &Window { label, ref measurements, public, records }: &Window) {
        let (commonest, sample) = (self.commonest(), self.distribution.sample_of(label, public));
        let (mut fields, mut misfit) = (Vec::new(), 0_f32);
        for measurement in measurements {
            let Measurement::Sums { probes, sums, variance } = measurement else { continue };
            let (window, sums) = ((&sample[..], records as usize), (probes, &sums[..], *variance));
            misfit = misfit.max(self.distribution.observe_sums(label, window, sums));
            let steps = self.distribution.pool_trend(probes.field);
            if label == commonest {
                self.distribution.reshape(probes.field, &steps, label, &sample);
            }
            fields.push(probes.field);
        }
        if misfit > SUSPICIOUS_SUMS && self.labels[label].is_settled() {
            self.labels.iter_mut().for_each(|it| it.is_suspect = true);
        }
        self.labels[label].trends_rest = if misfit < QUIET_SUMS { TRENDS_REST } else { 0 };
        let mut labels = [vec![commonest, label], self.followers(label)].concat();
        labels.dedup();
        for label in labels {
            fields.iter().for_each(|&field| self.distribution.follow_trend(field, label));
            self.fit(label, &[]);
        }
    }

    /// The labels, other than this one and the commonest, whose turn it is to be refitted.
    fn followers(&self, label: usize) -> Vec<usize> {
        let commonest = self.commonest();
        let mut followers =
            Vec::from_iter((0..self.labels.len()).filter(|&it| it != label && it != commonest));
        let turn = self.labels[label].windows as usize * FOLLOWERS % followers.len().max(1);
        followers.rotate_left(turn);
        followers.truncate(FOLLOWERS);
        followers
    }

    /// For each sensitive field: its number of bins, and the bins from which nothing is drawn.
    fn domains(&self) -> Vec<(usize, Vec<usize>)> {
        let Distribution { bins, fields, .. } = &self.distribution;
        let of =
            |at: usize| (bins[at].count(), self.searches[at].undrawn_bins(&bins[at], &fields[at]));
        (0..fields.len()).map(of).collect()
    }

    /// Re-estimates the label's bin probabilities for the `measured` fields. Then calibrates every
    /// field, so that the drawn values follow the label's bin probabilities.
    fn fit(&mut self, label: usize, measured: &[usize]) {
        let mut sample = self.distribution.public_table(&self.labels[label].sample);
        let commonest = self.commonest();
        for (field, search) in self.searches.iter().enumerate() {
            let fit = Fit { label, commonest, search, has_news: measured.contains(&field) };
            self.distribution.fit(field, fit, &mut sample);
        }
    }

    /// Updates the field's domain and histograms from a measurement. Fails if the measurement shows
    /// that the stream has changed.
    fn observe(
        &mut self,
        label: usize,
        records: f32,
        measurement: &Measurement,
    ) -> Result<(), Changed> {
        let (field, variance) = measurement.field_and_variance();
        let search = &mut self.searches[field];
        let view = &mut FieldView {
            distribution: &mut self.distribution,
            field,
            label,
            records,
            variance,
            windows: self.closed,
        };
        let (mut histogram, missing) = match measurement {
            Measurement::Table(Table { grid, counts, apart, .. }) => {
                let mut histogram = Histogram::of_table(grid, counts, variance, records);
                for (_, bins, count) in apart {
                    histogram.add(bins.iter().copied(), *count as f32, variance);
                }
                let model = &mut view.distribution.fields[field].labels[label];
                model.tables[0].measurements += u32::from(grid.context == Context::None);
                (histogram, None)
            }
            Measurement::Magnitudes { counts, missing, .. } => {
                (search.take_magnitudes(view, counts), Some(missing))
            }
            Measurement::Values { known, found, missing, .. } => {
                (search.take_values(view, known, found, *missing), Some(missing))
            }
            Measurement::Spikes { found, .. } => (search.take_spikes(view, found), None),
            Measurement::Halves { is_upper, surplus, .. } => {
                view.distribution.fields[field].labels[label].tables[0].measurements += 1;
                (Histogram::of_halves(is_upper, *surplus, variance, records), None)
            }
            Measurement::Sums { .. } => return Ok(()),
        };
        if let Some(&missing) = missing {
            histogram.add([histogram.cell_of.len() - 1], missing as f32, variance);
        }
        let shift = self.distribution.observe(
            field,
            label,
            histogram,
            !matches!(measurement, Measurement::Table(_)),
        );
        if shift > 0.0 && self.labels[label].is_settled() {
            self.labels.iter_mut().for_each(|it| it.is_suspect = true);
        }
        if self.labels[label].is_shifted(shift) { Err(Changed) } else { Ok(()) }
    }

    /// Passes the noisy counts of values outside a field's known domain to its `Search`, which may
    /// start drawing such values or extend the range.
    fn weigh(&mut self, label: usize, records: f32, measurement: &Measurement) {
        let (field, variance) = measurement.field_and_variance();
        let view = &mut FieldView {
            distribution: &mut self.distribution,
            field,
            label,
            records,
            variance,
            windows: self.closed,
        };
        let mut weigh = |side, count: i64| self.searches[field].weigh(view, side, count as f32);
        match measurement {
            Measurement::Table(table) => {
                table.apart.iter().for_each(|(side, _, count)| weigh(*side, *count))
            }
            Measurement::Magnitudes { missing, .. } | Measurement::Values { missing, .. } => {
                weigh(Outside::Missing, *missing)
            }
            Measurement::Spikes { .. } | Measurement::Halves { .. } | Measurement::Sums { .. } => {}
        }
    }

    /// Learns from one table with a context, as counted in one or two windows. Fails if the model's
    /// error in it shows that the stream has changed.
    fn learn_table(&mut self, tables: &[(&Window, &Table)]) -> Result<(), Changed> {
        let (field, context) = (tables[0].1.grid.field, tables[0].1.grid.context);
        let mut correction = self.correction(tables);
        for ((window, _), (_, moved)) in tables.iter().zip(&correction.own) {
            let was_known =
                self.distribution.fields[field].labels[window.label].measurements(context) > 0;
            // Large errors are to be expected while a label recovers from the last drift.
            if self.labels[window.label].is_surprised(*moved, was_known)
                && !self.is_recovering(window.label)
            {
                return Err(Changed);
            }
        }
        let model = &mut self.distribution.fields[field];
        model.make_table(context, context.sizes(&self.distribution.bins));
        for (window, _) in tables {
            model.labels[window.label]
                .table_mut(context)
                .into_iter()
                .for_each(|it| it.measurements += 1);
        }
        if correction.own.iter().any(|(_, moved)| *moved > LARGE_MOVE) {
            self.correct(tables, &correction);
            tables.iter().for_each(|(window, _)| self.fit(window.label, &[]));
            correction = self.correction(tables);
        }
        self.correct(tables, &correction);
        Ok(())
    }

    fn correction(&self, tables: &[(&Window, &Table)]) -> Correction {
        let compare = |&(window, Table { grid, counts, variance, .. }): &(&Window, &'_ Table)| {
            let pair = [((grid.field, grid.context), None)];
            (
                counts.iter().map(|&count| count as f32).collect(),
                self.distribution.expect(window.label, window.public, &pair).swap_remove(0),
                *variance,
            )
        };
        let grid = &tables[0].1.grid;
        let measured = tables.iter().map(compare).map(|(counts, expected, variance)| Comparison {
            grid,
            counts,
            expected,
            variance,
        });
        self.distribution.correction(&Vec::from_iter(measured))
    }

    /// What the commonest label shares is applied to all labels, so that a rare label differs from
    /// it only where its own measurements say so.
    fn correct(&mut self, tables: &[(&Window, &Table)], Correction { shared, own }: &Correction) {
        let (grid, is_for_all) = (&tables[0].1.grid, tables[0].0.label == self.commonest());
        for (label, model) in self.distribution.fields[grid.field].labels.iter_mut().enumerate() {
            let nth = tables.iter().position(|(window, _)| window.label == label);
            if is_for_all || nth.is_some() {
                model.scale(grid.context, shared);
            }
            nth.into_iter().for_each(|nth| model.scale(grid.context, &own[nth].0));
        }
    }

    pub(super) fn settle(&mut self) {
        for (field, search) in self.searches.iter_mut().enumerate() {
            search.settle(&mut self.distribution, field);
        }
    }

    /// Restarts learning after the stream has changed. The open windows mix records from before and
    /// after the change, so they are dropped unmeasured.
    fn start_over(&mut self) {
        let size = (RESTART_SIZE * self.first_size()).min(self.budget.window);
        self.labels.iter_mut().for_each(|label| label.restart(size));
        self.distribution.forget();
        self.searches.iter_mut().for_each(Search::restart);
        self.changes += 1;
    }
}
