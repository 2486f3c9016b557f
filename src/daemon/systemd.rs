//! Tells systemd how the daemon stands. Without `NOTIFY_SOCKET` this does nothing.

use std::time::{Duration, Instant};

use sd_notify::NotifyState;

use crate::observe::Health;

pub struct Supervisor {
    interval: Duration,
    told: Instant,
}

impl Supervisor {
    /// Ready means started: a broker that is away must not fail the unit.
    pub fn ready() -> Self {
        notify(&[NotifyState::Ready]);
        let watchdog = sd_notify::watchdog_enabled().unwrap_or(Duration::MAX);
        Self { interval: Duration::from_secs(1).min(watchdog / 3), told: Instant::now() }
    }

    /// The watchdog is fed only while every loop ticks.
    pub fn report(&mut self, health: &Health) {
        if self.told.elapsed() < self.interval {
            return;
        }
        self.told = Instant::now();
        let status = health.readiness().err().unwrap_or_else(|| "running".into());
        notify(&[NotifyState::Status(&status.replace('\n', " "))]);
        if health.liveness().is_ok() {
            notify(&[NotifyState::Watchdog]);
        }
    }

    pub fn stopping(&self) {
        notify(&[NotifyState::Stopping]);
    }
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::debug!("cannot notify systemd: {error}");
    }
}
