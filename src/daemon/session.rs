//! One loop's thread: session after session, until it is told to stop or must.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Broker;
use crate::kafka::{Cluster, Inspector, KafkaLog, prepare};
use crate::observe::Telemetry;
use crate::runtime::{Duty, Event, Fault, Pulse, State, Stop, Worker};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Sessions {
    pub cluster: Cluster,
    pub broker: Broker,
    pub duty: Arc<dyn Duty>,
    pub transactional_id: String,
    pub kept_headers: Vec<String>,
    pub telemetry: Arc<Telemetry>,
    /// The loop's place in the telemetry's health.
    pub place: usize,
}

impl Sessions {
    pub fn run(self) -> Result<(), Stop> {
        let (telemetry, place) = (self.telemetry.clone(), self.place);
        let pulse = telemetry.health.loops[place].pulse.clone();
        let mut worker =
            Worker::new(self.duty.clone(), move |event| telemetry.observe(place, event));
        let mut pause = FIRST_PAUSE;
        let ended = loop {
            let began = Instant::now();
            match self.session(&mut worker, &pulse) {
                Ok(()) => break Ok(()),
                Err(Fault::Stop(stop)) => break Err(stop),
                Err(Fault::Passing(fault)) if pulse.is_stopping() => {
                    tracing::warn!("{fault}. The next start goes on from the last commit");
                    break Ok(());
                }
                Err(Fault::Passing(fault)) => {
                    self.telemetry.observe(place, Event::Interrupted(fault))
                }
            }
            pause = if began.elapsed() > LONGEST_PAUSE {
                FIRST_PAUSE
            } else {
                LONGEST_PAUSE.min(pause * 2)
            };
            let paused = Instant::now();
            while paused.elapsed() < pause && !pulse.is_stopping() {
                pulse.tick();
                std::thread::sleep(Duration::from_millis(50));
            }
            if pulse.is_stopping() {
                break Ok(());
            }
        };
        self.telemetry.observe(place, Event::Entered(State::Stopped));
        ended
    }

    fn session(&self, worker: &mut Worker, pulse: &Arc<Pulse>) -> Result<(), Fault> {
        let role = self.telemetry.health.loops[self.place].role;
        let inspector = Inspector::new(&self.cluster, role, pulse.clone())?;
        if self.broker == Broker::Real {
            prepare(&self.cluster, role, &inspector)?;
        }
        let (id, headers) = (&self.transactional_id, &self.kept_headers);
        let log =
            &mut KafkaLog::connect(&self.cluster, role, id, headers, inspector, pulse.clone())?;
        let mut work = || {
            while !pulse.is_stopping() {
                worker.step(log)?;
            }
            worker.close(log)
        };
        // Before the clients are dropped, which can take a while.
        work().inspect_err(|_| worker.release())
    }
}
