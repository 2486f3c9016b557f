//! Starts the workers and the HTTP server, and ends them within the time that a supervisor allows.

use std::any::Any;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, anyhow};
use scarp::decision::StoredModel;
use scarp::snapshot::ModelId;
use scarpd_core::roles::decide::{DecideFactory, DecisionModel};
use scarpd_core::runtime::{Fatal, Role, Shutdown};
use scarpd_core::stage::Plan;
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::predict::{Access, PredictServer, Routes};
use super::session::{Broker, Job, Sessions};
use super::systemd::Supervisor;
use crate::observe::{Telemetry, serve};
use crate::settings::{Invalid, Settings};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How long a shutdown waits for the workers. What they have not committed by then is read again
/// at the next start, so nothing is lost.
const STOP_PATIENCE: Duration = Duration::from_secs(8);
const TICK: Duration = Duration::from_millis(50);

pub struct Daemon {
    pub telemetry: Arc<Telemetry>,
    pub address: SocketAddr,
    predict: Option<PredictServer>,
    loops: Vec<JoinHandle<Result<(), Fatal>>>,
    shutdown: Shutdown,
    signals: [Signal; 2],
    supervisor: Supervisor,
    executor: Runtime,
}

impl Daemon {
    /// Runs these roles on Kafka.
    pub fn start(settings: &Settings, roles: &[Role], broker: Broker) -> anyhow::Result<Self> {
        let cluster = settings.cluster()?;
        let plan = Arc::new(settings.plan(&cluster)?);
        let (mut threads, mut decide) = (Vec::new(), None);
        for &role in roles {
            let factory = (role.factory)(&plan).map_err(Invalid)?;
            let workers = (0..(role.workers)(&plan)).map(Job::Work);
            let jobs = workers.chain((!role.follows.is_empty()).then_some(Job::Follow));
            threads.extend(jobs.map(|job| (role, factory.clone(), job)));
            decide = decide.or((factory as Arc<dyn Any + Send + Sync>).downcast().ok());
        }
        if roles.contains(&Role::PERTURB) {
            for warning in plan.perturb.warnings(&plan.schema) {
                tracing::warn!("{warning}");
            }
        }

        let roles: Vec<Role> = threads.iter().map(|(role, ..)| *role).collect();
        let mut daemon = Self::listen(settings, &plan, &roles, decide)?;
        let address = daemon.address;
        let host =
            || format!("{}-{}", gethostname::gethostname().to_string_lossy(), address.port());
        let instance = settings.kafka.instance_id.clone().unwrap_or_else(host);
        let brokers = &cluster.settings.brokers;
        tracing::info!(version = VERSION, instance, brokers, "listening on http://{address}");
        for (place, (role, factory, job)) in threads.into_iter().enumerate() {
            let sessions = Sessions {
                job,
                instance: instance.clone(),
                cluster: cluster.clone(),
                plan: plan.clone(),
                telemetry: daemon.telemetry.clone(),
                shutdown: daemon.shutdown.clone(),
                broker,
                factory,
                place,
            };
            daemon
                .loops
                .push(std::thread::Builder::new().name(role.to_string()).spawn(|| sessions.run())?);
        }
        daemon.announce(&plan);
        Ok(daemon)
    }

    /// Serves `POST /predict` from this one model, and never connects to Kafka.
    pub fn serve_snapshot(settings: &Settings, stored: &StoredModel) -> anyhow::Result<Self> {
        let plan = Arc::new(settings.plan(&settings.cluster()?)?);
        let decide = Arc::new(DecideFactory::new(&plan));
        let model = DecisionModel::pinned(stored, &plan, Some(SystemTime::now().into()));
        decide.models.fix(model.map_err(|error| Invalid(error.to_string()))?);
        let daemon = Self::listen(settings, &plan, &[], Some(decide))?;
        tracing::info!(version = VERSION, "listening on http://{}", daemon.address);
        let ModelId { generation, version, .. } = stored.snapshot.model;
        tracing::info!(
            "deciding with the file's model: generation {generation}, version {version}"
        );
        daemon.announce(&plan);
        Ok(daemon)
    }

    fn announce(&self, plan: &Plan) {
        if let Some(PredictServer { address, .. }) = &self.predict {
            let scheme = if plan.decide.cert_file.is_some() { "https" } else { "http" };
            tracing::info!("serving POST {scheme}://{address}/predict");
        }
        self.supervisor.ready();
    }

    /// Handles signals and opens the listeners. `roles` has an entry for each thread to come.
    fn listen(
        settings: &Settings,
        plan: &Arc<Plan>,
        roles: &[Role],
        decide: Option<Arc<DecideFactory>>,
    ) -> anyhow::Result<Self> {
        let telemetry = Arc::new(Telemetry::new(roles, decide.clone()));
        let predict = match (plan.decide.listen, decide, telemetry.decisions.clone()) {
            (Some(address), Some(decide), Some(metrics)) => {
                let access = Access::load(&plan.decide)?;
                access.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
                let routes = Routes::new(plan.clone(), access, decide.models.clone(), metrics);
                Some(PredictServer::start(address, routes)?)
            }
            _ => None,
        };
        let executor = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let _inside = executor.enter();
        let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        let listen = settings.http.listen;
        let listener =
            executor.block_on(tokio::net::TcpListener::bind(listen)).with_context(|| {
                format!("cannot listen on {listen}; give each instance its own http.listen")
            })?;
        let address = listener.local_addr()?;
        executor.spawn(serve(listener, telemetry.clone()));
        drop(_inside);
        let (loops, shutdown, supervisor) =
            (Vec::new(), Shutdown::default(), Supervisor::default());
        Ok(Self { telemetry, address, predict, loops, shutdown, signals, supervisor, executor })
    }

    /// Serves HTTP for a moment. Returns false once a signal has come or a worker has ended.
    pub fn tick(&mut self) -> bool {
        let [terminate, interrupt] = &mut self.signals;
        let signalled = self.executor.block_on(async {
            tokio::select! {
                _ = terminate.recv() => true,
                _ = interrupt.recv() => true,
                () = tokio::time::sleep(TICK) => false,
            }
        });
        self.supervisor.report(&self.telemetry.health);
        !signalled && !self.loops.iter().any(JoinHandle::is_finished)
    }

    /// Shuts the workers down, and returns the first fatal error that any of them met.
    pub fn stop(mut self) -> anyhow::Result<()> {
        self.supervisor.stopping();
        self.shutdown.request();
        let began = Instant::now();
        self.predict.take().into_iter().for_each(PredictServer::stop);
        while !self.loops.iter().all(JoinHandle::is_finished) {
            if began.elapsed() >= STOP_PATIENCE {
                tracing::warn!(
                    "Kafka did not answer in time. The next start resumes from the last commit"
                );
                break;
            }
            self.tick();
        }
        self.loops.into_iter().filter(JoinHandle::is_finished).try_for_each(|one| {
            match one.join() {
                Ok(Ok(())) => Ok(()),
                Ok(Err(Fatal::Settings(message))) => Err(Invalid(message).into()),
                Ok(Err(fatal)) => Err(fatal.into()),
                Err(_) => {
                    Err(anyhow!("a worker has crashed, which is a bug; a restart loses nothing"))
                }
            }
        })
    }
}
