//! One contender on fresh topics of one partition, fed and watched from outside.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use tempfile::TempDir;

use crate::Options;
use crate::answers::Answers;
use crate::contender::Contender;
use crate::process::Process;
use crate::workload::{KEY_FILE, Records, Workload};

pub const TIMEOUT: Duration = Duration::from_secs(60);
/// Batches are whole windows, so that no record is held back.
const WINDOW: u64 = 10;
/// Of a longer backlog, only about this many answers are scored.
const MAX_SCORED: u64 = 100_000;

type Sender = ThreadedProducer<DefaultProducerContext>;

pub struct Drain {
    pub records: f64,
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mebibytes: f64,
    /// Shows that the contender did the work.
    pub answers: Answers,
}

pub struct Trial {
    contender: Contender,
    outputs: &'static [&'static str],
    process: Process,
    records: Records,
    config: ClientConfig,
    application: String,
    http: String,
    reader: BaseConsumer,
    folder: TempDir,
}

impl Trial {
    /// Runs `measure` on a contender that has drained `warm_up` records.
    #[expect(clippy::disallowed_methods, reason = "its clients are closed before the exit")]
    pub fn run<T>(
        options: &Options,
        contender: Contender,
        workload: &Workload,
        warm_up: u64,
        measure: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        static TRIALS: AtomicU32 = AtomicU32::new(0);
        let trial = TRIALS.fetch_add(1, Ordering::Relaxed);
        let application = format!("bench{}-{trial}", std::process::id());
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &options.brokers);

        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        let (admin, waiting) =
            (config.create::<AdminClient<DefaultClientContext>>()?, AdminOptions::new());
        let names: Vec<_> =
            contender.topics().iter().map(|topic| format!("{application}.{topic}")).collect();
        let topics: Vec<_> =
            names.iter().map(|name| NewTopic::new(name, 1, TopicReplication::Fixed(1))).collect();
        for created in runtime.block_on(admin.create_topics(&topics, &waiting))? {
            created.map_err(|(name, code)| anyhow::anyhow!("cannot create {name}: {code}"))?;
        }

        let folder = TempDir::new()?;
        let settings = workload.settings(&options.brokers, &application);
        fs::write(folder.path().join("scarpd.toml"), settings)?;
        fs::write(folder.path().join(KEY_FILE), "a key that is only for benchmarks")?;
        if contender.is_rival() {
            fs::write(folder.path().join("rival.json"), workload.rival_settings())?;
        }
        let http = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let command = contender.command(options, &application, &http)?;
        let process = Process::start(command, folder.path())?;
        let reader = reader(&config)?;
        let (records, outputs) = (workload.records(), contender.outputs(workload));
        let mut trial = Self {
            contender,
            outputs,
            process,
            records,
            config,
            application,
            http,
            reader,
            folder,
        };

        let measured = trial.drain(warm_up).and_then(|_| measure(&mut trial));
        let measured = measured
            .with_context(|| format!("{} logged:\n{}", contender.name(), trial.process.log()));
        drop(trial);
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        runtime.block_on(admin.delete_topics(&names, &waiting))?;
        measured
    }

    /// Adds this many spaces to each record from here on, and sends them under zstd.
    pub fn pad(&mut self, spaces: usize) {
        self.records.padding = spaces;
    }

    /// The backlog is written in one transaction, so it appears all at once to a contender that
    /// is already running, and writing it takes no CPU from the contender.
    pub fn drain(&mut self, records: u64) -> Result<Drain> {
        let records = records.next_multiple_of(WINDOW);
        let sender: Sender = self
            .sender()
            .set("transactional.id", format!("{}.backlog", self.application))
            .set("transaction.timeout.ms", "600000")
            .set("linger.ms", "20")
            .set("batch.size", "262144")
            .create()?;
        sender.init_transactions(TIMEOUT)?;
        sender.begin_transaction()?;
        let raw = self.topic("raw");
        (0..records).try_for_each(|_| send(&sender, &raw, self.records.next()))?;
        sender.flush(TIMEOUT)?;

        let firsts = self.ends()?;
        let (started, cpu_before) = (Instant::now(), self.process.cpu_seconds()?);
        commit(&sender)?;
        // Commit markers take offsets too, which ends this early by about one record in a thousand.
        let (mut ends, mut moved) = (firsts.clone(), started);
        while ends.iter().zip(&firsts).any(|(end, first)| end - first < records as i64) {
            thread::sleep(Duration::from_millis(20));
            self.process.check_alive()?;
            let now = self.ends()?;
            moved = if now != ends { Instant::now() } else { moved };
            ends = now;
            ensure!(moved.elapsed() < TIMEOUT, "it stalled at the offsets {ends:?}");
        }
        let seconds = started.elapsed().as_secs_f64();
        let cpu_seconds = self.process.cpu_seconds()? - cpu_before;
        let peak_mebibytes = self.process.peak_mebibytes()?;

        let (mut answers, mut seen) = (Answers::default(), 0);
        let stride = (records / MAX_SCORED).max(1);
        for (output, first) in self.outputs.iter().zip(firsts) {
            let is_scored = self.outputs.last() == Some(output) && !self.contender.is_copy();
            read(&self.reader, &self.topic(output), first, records, |json| {
                seen += 1;
                if is_scored && seen % stride == 0 { answers.add(json) } else { Ok(()) }
            })?;
        }
        Ok(Drain { records: records as f64, seconds, cpu_seconds, peak_mebibytes, answers })
    }

    /// Waits until decisions come from a model that has learnt this many records. The first
    /// snapshot has learnt only a few, and would make deciding look cheap.
    pub fn await_model(&mut self, learnt: u64) -> Result<()> {
        let (began, decides) = (Instant::now(), self.outputs.contains(&"decisions"));
        while decides && !self.contender.is_copy() && self.drain(WINDOW)?.answers.version < learnt {
            ensure!(began.elapsed() < TIMEOUT, "no snapshot has learnt {learnt} records");
            thread::sleep(Duration::from_millis(500));
        }
        Ok(())
    }

    /// For each of `outputs`: sorted milliseconds, from when each record was due to be sent until its
    /// output could be read as committed. One partition keeps the order, which pairs the two.
    pub fn latencies(
        &mut self,
        rate: u32,
        seconds: u32,
        outputs: &[&str],
    ) -> Result<Vec<Vec<f64>>> {
        let count = u64::from(rate * seconds).next_multiple_of(WINDOW);
        let sender: Sender =
            self.sender().set("linger.ms", if rate < 10_000 { "0" } else { "2" }).create()?;
        let raw = self.topic("raw");
        sender.client().fetch_metadata(Some(&raw), TIMEOUT)?;
        let mut readers = Vec::new();
        for topic in outputs.iter().map(|output| self.topic(output)) {
            let reader = reader(&self.config)?;
            readers.push((reader.fetch_watermarks(&topic, 0, TIMEOUT)?.1, reader, topic));
        }
        let start = Instant::now() + Duration::from_secs(1);
        let due = |index: u64| start + Duration::from_secs(index) / rate;
        thread::scope(|scope| {
            let watch = |(first, reader, topic): (i64, BaseConsumer, String)| {
                scope.spawn(move || {
                    let mut latencies = Vec::new();
                    read(&reader, &topic, first, count, |_| {
                        latencies.push(due(latencies.len() as u64).elapsed().as_secs_f64() * 1e3);
                        Ok(())
                    })?;
                    latencies.sort_by(f64::total_cmp);
                    Ok(latencies)
                })
            };
            let watchers: Vec<_> = readers.into_iter().map(watch).collect();
            for index in 0..count {
                if let Some(early) = due(index).checked_duration_since(Instant::now()) {
                    thread::sleep(early.max(Duration::from_millis(1)));
                }
                send(&sender, &raw, self.records.next())?;
            }
            watchers
                .into_iter()
                .map(|watcher| watcher.join().expect("reading does not panic"))
                .collect()
        })
    }

    /// Stops the contender, which writes a checkpoint, and starts it again. Returns its peak memory.
    pub fn restart(&mut self, options: &Options) -> Result<f64> {
        let peak = self.process.stop()?;
        let command = self.contender.command(options, &self.application, &self.http)?;
        self.process = Process::start(command, self.folder.path())?;
        Ok(peak)
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Runs another command of scarpd's with the contender's settings.
    pub fn command(&self, options: &Options, arguments: &[&str]) -> Result<()> {
        let mut command = std::process::Command::new(&options.scarpd);
        command.current_dir(&self.folder).args(arguments).args(["-c", "scarpd.toml"]);
        crate::process::time(&mut command).map(drop)
    }

    pub fn rules(&self) -> Result<f64> {
        ensure!(self.contender == Contender::Scarpd, "only scarpd has rules");
        let mut response = ureq::get(format!("http://{}/metrics", self.http)).call()?;
        let metrics = response.body_mut().read_to_string()?;
        let line = metrics.lines().find(|line| line.starts_with("scarpd_rules{"));
        Ok(line.and_then(|line| line.rsplit(' ').next()).context("no scarpd_rules")?.parse()?)
    }

    fn topic(&self, part: &str) -> String {
        format!("{}.{part}", self.application)
    }

    fn sender(&self) -> ClientConfig {
        let mut config = self.config.clone();
        config.set("enable.idempotence", "true").set("compression.type", "lz4");
        config.set("delivery.report.only.error", "true");
        if self.records.padding > 0 {
            config.set("compression.type", "zstd").set("message.max.bytes", "8000000");
            config.set("queue.buffering.max.kbytes", "65536");
        }
        config
    }

    /// The end of what is committed in each output.
    fn ends(&self) -> Result<Vec<i64>> {
        let end =
            |output: &&str| Ok(self.reader.fetch_watermarks(&self.topic(output), 0, TIMEOUT)?.1);
        self.outputs.iter().map(end).collect()
    }
}

fn reader(config: &ClientConfig) -> Result<BaseConsumer> {
    let mut config = config.clone();
    config.set("group.id", "bench").set("enable.auto.commit", "false");
    Ok(config.set("fetch.queue.backoff.ms", "10").set("fetch.wait.max.ms", "10").create()?)
}

fn send(sender: &Sender, topic: &str, json: &[u8]) -> Result<()> {
    loop {
        match sender.send(BaseRecord::<(), _>::to(topic).partition(0).payload(json)) {
            Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), _)) => {
                thread::sleep(Duration::from_millis(5));
            }
            sent => return Ok(sent.map_err(|(error, _)| error)?),
        }
    }
}

/// Flushes as the daemon does. Left to itself, rdkafka would do so in steps of 100 ms.
pub fn flush(sender: &Sender) {
    while !scarpd_kafka::flush(sender.client(), Duration::from_millis(50)) {}
}

pub fn commit(sender: &Sender) -> Result<()> {
    flush(sender);
    Ok(sender.commit_transaction(TIMEOUT)?)
}

fn read(
    reader: &BaseConsumer,
    topic: &str,
    first: i64,
    count: u64,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut start = TopicPartitionList::new();
    start.add_partition_offset(topic, 0, Offset::Offset(first))?;
    reader.assign(&start)?;
    for index in 0..count {
        match reader.poll(TIMEOUT) {
            Some(message) => each(message?.payload().unwrap_or_default())?,
            None => bail!("only {index} of {count} answers were committed"),
        }
    }
    Ok(reader.unassign()?)
}
