//! Turns each of a worker's events into its log line, its metrics and its health.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use scarpd_core::record::Skip;
use scarpd_core::roles::decide::DecideFactory;
use scarpd_core::roles::decide::DecideReport;
use scarpd_core::roles::learn::LearnReport;
use scarpd_core::roles::perturb::IntakeReport;
use scarpd_core::roles::synthesize::SynthesisReport;
use scarpd_core::runtime::{Event, Partition, Report, Role, Topic};

use super::Health;
use super::advice::Advice;
use super::decision_metrics::{DecisionMetrics, Via};
use super::metrics::Metrics;
use super::model_metrics::ModelMetrics;
use super::synthesis_metrics::SynthesisMetrics;

pub struct Telemetry {
    pub health: Health,
    metrics: Metrics,
    models: ModelMetrics,
    synthesis: SynthesisMetrics,
    /// Only an instance with the decide role has these.
    pub decisions: Option<Arc<DecisionMetrics>>,
    advice: Mutex<Advice>,
    snapshots: Mutex<BTreeMap<i32, Arc<[u8]>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Telemetry {
    /// `roles` has one entry for each worker.
    pub fn new(roles: &[Role], decide: Option<Arc<DecideFactory>>) -> Self {
        let metrics = Metrics::new(roles);
        Self {
            decisions: decide.map(|role| Arc::new(DecisionMetrics::new(&metrics.registry, role))),
            models: ModelMetrics::new(&metrics.registry),
            synthesis: SynthesisMetrics::new(&metrics.registry),
            health: Health::new(roles),
            metrics,
            advice: Mutex::default(),
            snapshots: Mutex::default(),
        }
    }

    pub fn metrics(&self) -> String {
        self.decisions.iter().for_each(|decisions| decisions.update());
        self.metrics.text()
    }

    /// The newest snapshot of a shard that this instance owns. The default is its lowest-numbered
    /// shard.
    pub fn snapshot(&self, shard: Option<i32>) -> Option<Arc<[u8]>> {
        let snapshots = lock(&self.snapshots);
        shard.map_or_else(|| snapshots.values().next(), |shard| snapshots.get(&shard)).cloned()
    }

    /// `source` is the worker's index in [`Health::loops`].
    pub fn observe(&self, source: usize, event: Event) {
        let health = &self.health.loops[source];
        let stage = health.role.name;
        match event {
            Event::Entered(state) => {
                health.enter(state);
                self.metrics.enter(health.role, self.health.state_of(health.role).unwrap_or(state));
                tracing::info!(stage, "{}", state.as_str());
            }
            Event::Assigned(partitions) => {
                self.metrics.rebalances.with_label_values(&[stage]).inc();
                let names = partitions.iter().map(|at| format!("{}/{}", at.topic, at.index));
                tracing::info!(stage, "assigned [{}]", names.collect::<Vec<_>>().join(", "));
            }
            Event::Released(partition) => {
                self.metrics.release(health.role, partition);
                if partition.topic == Topic::Privacy {
                    self.models.release(partition.index);
                    lock(&self.snapshots).remove(&partition.index);
                } else if partition.topic == Topic::Sealed {
                    self.synthesis.set(partition.index, None);
                }
            }
            Event::Committed(took) => {
                self.metrics.commit_seconds.with_label_values(&[stage]).observe(took.as_secs_f64());
                tracing::trace!(stage, millis = took.as_millis() as u64, "committed");
            }
            Event::Delivered(ages) => self.metrics.delivered(health.role, &ages),
            Event::Report(partition, report) => self.report(stage, partition, &report),
            Event::Notice(notice) => tracing::info!(stage, "{notice}"),
            Event::Lag(partition, lag) => self.metrics.lag(health.role, partition, Some(lag)),
            Event::Interrupted(fault) => {
                self.metrics.recoveries.with_label_values(&[stage]).inc();
                if health.fail(&fault) {
                    tracing::warn!(stage, "{fault}. Trying again");
                }
            }
            Event::HeldUp(why) => {
                if health.fail(&why) {
                    tracing::warn!(stage, "{why}");
                }
            }
            Event::Warning(warning) => tracing::warn!(stage, "{warning}"),
        }
    }

    fn report(&self, stage: &str, partition: Partition, report: &Report) {
        if let Some(report) = report.downcast_ref::<IntakeReport>() {
            self.metrics.intake(partition, report);
            if let Some(notice) = lock(&self.advice).on_window(partition, report) {
                tracing::info!(stage, "{notice}");
            }
            for advice in lock(&self.advice).on_intake(partition, report) {
                tracing::warn!(stage, "{advice}");
            }
        } else if let Some(report) = report.downcast_ref::<SynthesisReport>() {
            self.metrics.records.with_label_values(&[stage]).inc_by(report.published);
            self.metrics
                .skipped
                .with_label_values(&[Skip::Foreign.as_str()])
                .inc_by(report.foreign);
            self.synthesis.set(partition.index, Some(&report.progress));
            if let Some(advice) = lock(&self.advice).on_synthesis(partition.index, report) {
                tracing::warn!(stage, "{advice}");
            }
        } else if let Some(report) = report.downcast_ref::<LearnReport>() {
            self.metrics.learn(partition.index, report);
            self.models.learn(partition.index, report);
            for advice in lock(&self.advice).on_learning(report) {
                tracing::warn!(stage, "{advice}");
            }
            if let Some(snapshot) = report.snapshot.clone() {
                lock(&self.snapshots).insert(partition.index, snapshot);
            }
        } else if let Some(DecideReport { latencies }) = report.downcast_ref() {
            self.metrics.records.with_label_values(&[stage]).inc_by(latencies.len() as u64);
            if let Some(decisions) = &self.decisions {
                decisions.decided(Via::Topic, latencies.iter().copied());
            }
        }
    }
}
