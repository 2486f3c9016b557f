//! A producer that checks every send, because librdkafka would commit a transaction even if it had
//! refused one of its messages locally.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, Message};
use scarpd_core::runtime::{Fault, Heartbeat};
use scarpd_core::stage::Output;

use super::client::{Client, Config, create};
use super::context::Context;
use super::describe::Describer;
use super::native::{self, Description};
use super::replicas;

const WAIT: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Deliveries {
    pub context: Context,
    /// The topic and the error of the first failed delivery.
    failure: Mutex<Option<(String, KafkaError)>>,
}

impl ClientContext for Deliveries {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.context.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.context.error(error, reason);
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        let Err((error, message)) = result else { return };
        let mut failure = self.failure.lock().unwrap_or_else(PoisonError::into_inner);
        // Keep the first real error. One failure purges the other queued messages, and their purge
        // errors may be reported first.
        if failure.as_ref().is_none_or(|(_, first)| is_purge(first) && !is_purge(error)) {
            *failure = Some((message.topic().to_owned(), error.clone()));
        }
    }
}

fn is_purge(error: &KafkaError) -> bool {
    matches!(error.rdkafka_error_code(), Some(Code::PurgeQueue | Code::PurgeInflight))
}

pub struct Sender {
    pub producer: Arc<Client<BaseProducer<Deliveries>>>,
    heartbeat: Heartbeat,
    describer: Describer,
    /// The producer's own `message.max.bytes`.
    max_bytes: String,
    sent_too_much: AtomicBool,
}

impl Sender {
    pub fn new(config: &Config, heartbeat: Heartbeat) -> Result<Self, Fault> {
        Ok(Self {
            producer: Arc::new(create(config, Deliveries::default())?),
            heartbeat,
            describer: Describer::default(),
            max_bytes: config.get("message.max.bytes").unwrap_or("1000000").to_owned(),
            sent_too_much: AtomicBool::new(false),
        })
    }

    /// Queues a message, waiting while the queue is full.
    pub fn send(&self, topic: &str, output: Output) -> Result<(), Fault> {
        while !self.try_send(topic, output)? {
            self.serve(Duration::from_millis(5))?;
        }
        Ok(())
    }

    /// Queues messages that all have the same `partition`, until the queue is full. Returns how
    /// many were queued.
    pub fn try_send_all(&self, topic: &str, outputs: &[Output]) -> Result<usize, Fault> {
        let mut queued = 0;
        // librdkafka's call for a batch takes no headers, so a message with some goes alone.
        for run in outputs.chunk_by(|one, next| one.headers.is_empty() && next.headers.is_empty()) {
            if let [output] = run {
                if !self.try_send(topic, *output)? {
                    break;
                }
            } else if let Err((place, code)) =
                native::produce(self.producer.client(), (topic, run[0].partition), run)
            {
                self.fail_unless_full(topic, run[place], KafkaError::MessageProduction(code))?;
                return Ok(queued + place);
            }
            queued += run.len();
        }
        Ok(queued)
    }

    /// Queues a message, or returns false if the queue is full.
    fn try_send(&self, topic: &str, output: Output) -> Result<bool, Fault> {
        let mut record = BaseRecord::<[u8], [u8]>::to(topic).payload(output.value);
        (record.partition, record.key) = (output.partition, output.key);
        if !output.headers.is_empty() {
            let add = |all: OwnedHeaders, (key, value): &scarpd_core::stage::Header| {
                all.insert(Header { key, value: value.as_deref() })
            };
            record.headers = Some(output.headers.iter().fold(OwnedHeaders::new(), add));
        }
        match self.producer.send(record) {
            Ok(()) => Ok(true),
            Err((error, _)) => self.fail_unless_full(topic, output, error).map(|()| false),
        }
    }

    /// Turns the producer's refusal of a message into a fault, unless the queue was merely full.
    fn fail_unless_full(
        &self,
        topic: &str,
        output: Output,
        error: KafkaError,
    ) -> Result<(), Fault> {
        match error {
            KafkaError::MessageProduction(Code::QueueFull) => Ok(()),
            KafkaError::MessageProduction(Code::MessageSizeTooLarge) => Err(Fault::fatal(format!(
                "cannot write to {topic}: a message has {} bytes, and the producer's \
                     message.max.bytes is {}. Raise that in kafka.properties, and the topic's \
                     max.message.bytes with it",
                output.bytes(),
                self.max_bytes
            ))),
            error => {
                // Report an earlier failed delivery first, since it is the likelier cause.
                self.serve(WAIT)?;
                Err(self.write_fault(topic, &error))
            }
        }
    }

    /// Waits until every message is acknowledged or has failed, at the latest by its own timeout.
    pub fn flush(&self) -> Result<(), Fault> {
        while !native::flush(self.producer.client(), WAIT) {
            self.serve(Duration::from_millis(1))?;
        }
        self.serve(Duration::ZERO)
    }

    /// Polls for delivery reports, and returns the first failure.
    pub fn serve(&self, time: Duration) -> Result<(), Fault> {
        self.heartbeat.beat();
        self.producer.poll(time);
        let failure = &self.producer.context().failure;
        if failure.lock().unwrap_or_else(PoisonError::into_inner).is_none() {
            return Ok(());
        }
        self.producer.poll(WAIT);
        let failure = failure.lock().unwrap_or_else(PoisonError::into_inner).take();
        failure.map_or(Ok(()), |(topic, error)| Err(self.write_fault(&topic, &error)))
    }

    /// Whether a broker has refused a batch for its size.
    pub fn has_sent_too_much(&self) -> bool {
        self.sent_too_much.load(Ordering::Relaxed)
    }

    pub fn describe(&self, topic: &str) -> Result<Description, Code> {
        self.describer.topic(self.producer.client(), topic)
    }

    /// Turns a failed write into a fault. librdkafka retries a write that lacks replicas and then
    /// reports only a timeout, so the replicas are checked here to name the real cause.
    fn write_fault(&self, topic: &str, error: &KafkaError) -> Fault {
        let doing = format!("write to {topic}");
        match error.rdkafka_error_code() {
            Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge) => {
                self.sent_too_much.store(true, Ordering::Relaxed);
            }
            Some(
                code @ (Code::MessageTimedOut
                | Code::NotEnoughReplicas
                | Code::NotEnoughReplicasAfterAppend),
            ) => {
                if let Some(cause) = self.replica_trouble(topic) {
                    return Fault::Retriable(format!("cannot {doing}: {code}; {cause}"));
                }
            }
            _ => {}
        }
        self.fault(&doing, error)
    }

    fn replica_trouble(&self, name: &str) -> Option<String> {
        let topic = self.describe(name).ok()?;
        let min = self.describer.min_in_sync(self.producer.client(), name);
        replicas::outage(name, &topic, min).or_else(|| replicas::weakness(name, &topic, min))
    }

    /// Turns the failure of `init_transactions` into a fault. It adds a hint on small clusters, as
    /// a broker that cannot create or write its transaction log says only that there is no
    /// coordinator.
    pub fn start_fault(&self, id: &str, error: &KafkaError) -> Fault {
        let brokers = native::known_brokers(self.producer.client()).len();
        let is_late = error.rdkafka_error_code() == Some(Code::OperationTimedOut);
        match self.fault(&format!("start transactions as {id}"), error) {
            Fault::Retriable(fault) if is_late && (1..3).contains(&brokers) => {
                Fault::Retriable(format!(
                    "{fault}. Only {brokers} broker(s) are up. If the cluster has no more, lower \
                     their transaction.state.log.replication.factor and transaction.state.log.min.isr"
                ))
            }
            fault => fault,
        }
    }

    pub fn fault(&self, doing: &str, error: &KafkaError) -> Fault {
        // Polling delivers the client's queued errors, which say why a broker did not answer.
        self.producer.poll(Duration::from_millis(20));
        self.producer.context().context.fault(doing, error)
    }
}
