//! The metrics of the decide role.
//!
//! They are served without authentication, so none may tell what a single decision was. Counts and
//! timings do not depend on the answer, and all other figures move only in batches.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use prometheus::{
    GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry,
};
use scarpd_core::roles::decide::{DecideFactory, GroupFigures};
use scarpd_core::runtime::Timestamp;

use super::metrics::{register, set};

const BUCKETS: [f64; 14] =
    [0.0001, 0.00025, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

type GroupReading = fn(&GroupFigures) -> Option<f64>;

const GROUP_GAUGES: [(&str, &str, GroupReading); 4] = [
    ("scarpd_decision_group_records", "Recent answers in the group", |it| Some(it.records as f64)),
    ("scarpd_decision_group_flagged_ratio", "Share answered with the positive label", |it| {
        Some(it.flagged)
    }),
    (
        "scarpd_decision_group_false_positive_ratio",
        "Share of the negative records that was flagged",
        |it| it.false_positive_rate,
    ),
    (
        "scarpd_decision_group_false_negative_ratio",
        "Share of the positive records that was not flagged",
        |it| it.false_negative_rate,
    ),
];

/// How a record reached the decide role.
#[derive(Clone, Copy)]
pub enum Via {
    Topic,
    Http,
}

pub struct DecisionMetrics {
    pub role: Arc<DecideFactory>,
    /// The count and the time of the decisions, by [`Via`].
    decisions: [(IntCounter, Histogram); 2],
    refusals: IntCounterVec,
    version: GaugeVec,
    age: GaugeVec,
    pinned: GaugeVec,
    accuracy: GaugeVec,
    auc: GaugeVec,
    missing: GaugeVec,
    unfamiliar: GaugeVec,
    score_shift: GaugeVec,
    /// The gauges by protected group, in the order of [`GROUP_GAUGES`].
    groups: [GaugeVec; 4],
}

impl DecisionMetrics {
    pub(super) fn new(registry: &Registry, role: Arc<DecideFactory>) -> Self {
        let gauge =
            |name, help, by: &[&str]| register(registry, GaugeVec::new(Opts::new(name, help), by));
        let counter =
            |name, help, by| register(registry, IntCounterVec::new(Opts::new(name, help), &[by]));
        let count = counter("scarpd_decisions_total", "Decisions", "via");
        let help = "Time from reading a record until its decision is committed or answered";
        let options = HistogramOpts::new("scarpd_decision_seconds", help).buckets(BUCKETS.into());
        let seconds = register(registry, HistogramVec::new(options, &["via"]));
        let series = |via| (count.with_label_values(&[via]), seconds.with_label_values(&[via]));
        let (shard, model) = (&["shard"], &["shard", "model"]);
        Self {
            role,
            decisions: ["topic", "http"].map(series),
            refusals: counter(
                "scarpd_decision_refusals_total",
                "Requests that were refused",
                "status",
            ),
            version: gauge("scarpd_decision_model_version", "Version of the model in use", shard),
            age: gauge(
                "scarpd_decision_model_age_seconds",
                "Time since the model in use was published",
                shard,
            ),
            pinned: gauge("scarpd_decision_model_pinned", "1 if the model in use is pinned", shard),
            accuracy: gauge(
                "scarpd_decision_accuracy_ratio",
                "Recent accuracy on raw records",
                model,
            ),
            auc: gauge(
                "scarpd_decision_auc",
                "Recent area under the ROC curve on raw records",
                model,
            ),
            missing: gauge(
                "scarpd_decision_missing_ratio",
                "Share of recent decisions that were null for lack of this required field",
                &["field"],
            ),
            unfamiliar: gauge(
                "scarpd_decision_unfamiliar_ratio",
                "Share of recent decisions with an unfamiliar value in this field",
                &["field"],
            ),
            score_shift: gauge(
                "scarpd_decision_score_shift",
                "Population stability index of the recent decisions' scores",
                &[],
            ),
            groups: GROUP_GAUGES.map(|(name, help, _)| gauge(name, help, &["field", "group"])),
        }
    }

    /// Counts decisions, given the time that each took.
    pub fn decided(&self, via: Via, times: impl ExactSizeIterator<Item = Duration>) {
        let (count, seconds) = &self.decisions[via as usize];
        count.inc_by(times.len() as u64);
        let seconds = seconds.local();
        times.for_each(|took| seconds.observe(took.as_secs_f64()));
    }

    pub fn refused(&self, status: &str) {
        self.refusals.with_label_values(&[status]).inc();
    }

    /// Sets the gauges, just before a scrape.
    pub(super) fn update(&self) {
        let now = Timestamp::from(SystemTime::now());
        for shard in self.role.models.shards() {
            let used = self.role.models.get(shard).and_then(|models| models.used.ok());
            let (used, name) = (used.as_deref(), &*shard.to_string());
            set(&self.version, &[name], used.map(|model| model.id.version as f64));
            set(&self.pinned, &[name], used.map(|model| model.pinned.into()));
            let published = used.and_then(|model| model.published);
            set(&self.age, &[name], published.map(|time| now.since(time).as_secs_f64()));
            let quality = self.role.quality(shard);
            for (model, quality) in [("used", quality.used), ("newest", quality.newest)] {
                set(&self.accuracy, &[name, model], quality.accuracy);
                set(&self.auc, &[name, model], quality.auc);
            }
        }
        let figures = self.role.figures();
        set(&self.score_shift, &[], figures.score_shift);
        for (gauge, shares) in
            [(&self.missing, figures.missing), (&self.unfamiliar, figures.unfamiliar)]
        {
            // A pinned model may require a field that the settings lack, whose sample must not stay.
            gauge.reset();
            shares.iter().for_each(|(field, &share)| set(gauge, &[field], Some(share)));
        }
        for ((field, group), figures) in &figures.groups {
            for (gauge, (.., reading)) in self.groups.iter().zip(GROUP_GAUGES) {
                set(gauge, &[field, group], reading(figures));
            }
        }
    }
}
