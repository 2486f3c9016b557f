//! One worker's thread. A session is one set of Kafka clients, and a new one follows each
//! transient error, until a shutdown or a fatal error.

use std::sync::Arc;
use std::time::{Duration, Instant};

use scarpd_core::runtime::{Event, Fatal, Fault, Heartbeat, Shutdown, State, TaskFactory, Worker};
use scarpd_core::stage::Plan;
use scarpd_kafka::{Cluster, Inspector, KafkaTransport, prepare};

use crate::observe::Telemetry;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// How often the thread that reads the models and pins topics checks for a new model or pin.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Broker {
    Real,
    /// The demo's mock cluster, which cannot create topics or describe their settings.
    Embedded,
}

/// What a thread does for its role.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Job {
    /// The thread runs the role's worker with this number.
    Work(u32),
    /// The thread keeps reading the role's side topics, such as the models and the pins.
    Follow,
}

pub struct Sessions {
    pub job: Job,
    pub cluster: Cluster,
    pub broker: Broker,
    pub factory: Arc<dyn TaskFactory>,
    /// `kafka.instance_id`, or its default.
    pub instance: String,
    pub plan: Arc<Plan>,
    pub telemetry: Arc<Telemetry>,
    pub shutdown: Shutdown,
    /// The worker's index in `Health::loops`.
    pub place: usize,
}

impl Sessions {
    pub fn run(self) -> Result<(), Fatal> {
        let (telemetry, place) = (self.telemetry.clone(), self.place);
        let heartbeat = telemetry.health.loops[place].heartbeat.clone();
        let mut worker = Worker::new(
            telemetry.health.loops[place].role,
            &self.plan,
            self.factory.clone(),
            move |event| telemetry.observe(place, event),
        );
        let (mut pause, mut is_advised) = (FIRST_PAUSE, false);
        let ended = loop {
            let began = Instant::now();
            match self.session(&mut worker, &heartbeat, &mut is_advised) {
                Ok(()) => break Ok(()),
                Err(Fault::Fatal(fatal)) => break Err(fatal),
                Err(Fault::Retriable(fault)) if self.shutdown.is_requested() => {
                    // The stop itself cuts reads short, and nothing is lost, so this is no warning.
                    tracing::info!("{fault}. The next start resumes from the last commit");
                    break Ok(());
                }
                Err(Fault::Retriable(fault)) => {
                    self.telemetry.observe(place, Event::Interrupted(fault))
                }
            }
            pause = if began.elapsed() > LONGEST_PAUSE {
                FIRST_PAUSE
            } else {
                LONGEST_PAUSE.min(pause * 2)
            };
            if !self.sleep(pause, &heartbeat) {
                break Ok(());
            }
        };
        self.telemetry.observe(place, Event::Entered(State::Stopped));
        ended
    }

    /// `is_advised` is whether an earlier session has logged its warnings about the topics.
    fn session(
        &self,
        worker: &mut Worker,
        heartbeat: &Heartbeat,
        is_advised: &mut bool,
    ) -> Result<(), Fault> {
        let role = self.telemetry.health.loops[self.place].role;
        let inspector = Inspector::new(&self.cluster, role)?.supervised(heartbeat, &self.shutdown);
        if self.broker == Broker::Real {
            let advise = self.job == Job::Work(0) && !*is_advised;
            for warning in prepare(&self.cluster, role, &inspector, advise)? {
                self.telemetry.observe(self.place, Event::Warning(warning));
            }
            *is_advised = true;
        }
        let Job::Work(number) = self.job else { return self.follow(inspector, heartbeat) };
        let suffix = if number == 0 { String::new() } else { format!(".{number}") };
        let id = &format!("{}{}{suffix}", self.cluster.transactional_prefix(role), self.instance);
        let headers = &self.plan.record.keep_headers;
        let transport = &mut KafkaTransport::connect(
            &self.cluster,
            role,
            id,
            headers,
            inspector,
            heartbeat.clone(),
        )?;
        let mut work = || {
            while !self.shutdown.is_requested() {
                worker.step(transport)?;
            }
            worker.close(transport)
        };
        // Release the tasks first, because dropping the clients can take a while.
        work().inspect_err(|_| worker.release())
    }

    fn follow(&self, mut inspector: Inspector, heartbeat: &Heartbeat) -> Result<(), Fault> {
        let observe = &mut |event| self.telemetry.observe(self.place, event);
        self.factory.follow(&mut inspector, observe)?;
        observe(Event::Entered(State::Running));
        while self.sleep(FOLLOW_INTERVAL, heartbeat) {
            let followed = self.factory.follow(&mut inspector, observe);
            followed.inspect_err(|_| observe(Event::Entered(State::Connecting)))?;
        }
        Ok(())
    }

    /// Returns false, and returns early, once a shutdown is requested.
    fn sleep(&self, time: Duration, heartbeat: &Heartbeat) -> bool {
        let began = Instant::now();
        while began.elapsed() < time && !self.shutdown.is_requested() {
            heartbeat.beat();
            std::thread::sleep(Duration::from_millis(50));
        }
        !self.shutdown.is_requested()
    }
}
