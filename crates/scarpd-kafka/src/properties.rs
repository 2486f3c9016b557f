//! The properties of each kind of client: scarpd's defaults, the user's, and those that are fixed.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rdkafka::consumer::BaseConsumer;
use rdkafka::producer::BaseProducer;
use scarpd_core::runtime::{Fault, Role};
use secrecy::{ExposeSecret, SecretString};

use super::client::{Config, blank_config, create};
use super::context::Context;
use super::describe::Link;
use super::pace::LARGE_ROUND_BYTES;
use super::retry::CALL;
use super::sender::Deliveries;
use super::{Cluster, KafkaSettings};

/// scarpd sets these properties itself, because its guarantees depend on them.
const RESERVED: [&str; 21] = [
    "acks",
    "request.required.acks",
    "allow.auto.create.topics",
    "auto.commit.enable",
    "auto.offset.reset",
    "bootstrap.servers",
    "metadata.broker.list",
    "delivery.report.only.error",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "group.remote.assignor",
    "isolation.level",
    "offset.store.method",
    "partition.assignment.strategy",
    "test.mock.num.brokers",
    "transactional.id",
];

/// The defaults of every client. The user's properties override these and the two lists below.
const SHARED: [(&str, &str); 6] = [
    // The histograms for a broker's client telemetry take 0.8 MiB in each client.
    ("enable.metrics.push", "false"),
    // By default librdkafka would bootstrap again at each failed connection, with no backoff. A
    // worker that loses its brokers makes new clients anyway.
    ("metadata.recovery.strategy", "none"),
    ("topic.metadata.refresh.interval.ms", "5000"),
    ("reconnect.backoff.max.ms", "1000"),
    ("socket.keepalive.enable", "true"),
    ("socket.nagle.disable", "true"),
];

/// The consumers' defaults. The limits bound memory on a backlog, however many partitions there
/// are.
const CONSUMER: [(&str, &str); 7] = [
    ("session.timeout.ms", "6000"),
    ("heartbeat.interval.ms", "1000"),
    ("fetch.wait.max.ms", "100"),
    ("fetch.max.bytes", "262144"),
    ("fetch.queue.backoff.ms", "5"),
    ("queued.min.messages", "2000"),
    ("queued.max.messages.kbytes", "4096"),
];

/// A consumer's `message.max.bytes`. It limits only what is sent, but librdkafka refuses a
/// `fetch.max.bytes` below it.
const CONSUMER_MESSAGE_BYTES: &str = "1000";

const PRODUCER: [(&str, &str); 4] = [
    ("partitioner", "murmur2_random"),
    ("compression.type", "lz4"),
    ("linger.ms", "5"),
    ("batch.size", "524288"),
];

/// The default `transaction.timeout.ms`. It is longer than the 9 s in which a cluster replaces a
/// dead leader, plus the time for the client to learn of the new one.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(20);
/// librdkafka's default for `socket.timeout.ms`, which may not be over five minutes.
const MAX_REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

impl Cluster {
    /// A consumer outside any group, for requests about topics and brokers.
    pub fn client(&self) -> Config {
        let mut config = self.configure(&[]);
        config.set("message.max.bytes", CONSUMER_MESSAGE_BYTES);
        config
    }

    /// A consumer that commits nothing by itself, and never skips to another offset.
    pub fn consumer(&self, group: &str) -> Config {
        let mut config = self.configure(&CONSUMER);
        self.set_default(&mut config, "socket.timeout.ms", self.request_timeout().as_millis());
        config
            .set("message.max.bytes", CONSUMER_MESSAGE_BYTES)
            .set("group.id", group)
            .set("group.protocol", "classic")
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("enable.partition.eof", "true")
            .set("auto.offset.reset", "error")
            .set("isolation.level", "read_committed");
        config
    }

    pub fn producer(&self) -> Config {
        let mut config = self.configure(&PRODUCER);
        config.set("enable.idempotence", "true").set("delivery.report.only.error", "true");
        config
    }

    /// A consumer with `wait` as its `fetch.wait.max.ms`, unless the user has set that property.
    pub(super) fn waiting_consumer(&self, role: Role, wait: Duration) -> Config {
        let mut config = self.consumer(&self.group(role));
        self.set_default(&mut config, "fetch.wait.max.ms", wait.as_millis());
        config
    }

    /// The consumer that reads a role's main input. On a slow link it fetches further ahead.
    pub(super) fn fetcher(
        &self,
        role: Role,
        link: Link,
        fetch_bytes: Option<usize>,
        wait: Duration,
    ) -> Config {
        let mut config = self.waiting_consumer(role, wait);
        if let Some(bytes) = fetch_bytes {
            config.set("fetch.max.bytes", bytes.to_string());
        }
        if link == Link::Slow {
            self.set_default(&mut config, "queued.min.messages", 10_000);
        }
        config
    }

    pub fn transactional_producer(&self, id: &str) -> Config {
        let (mut config, timeout) = (self.producer(), self.transaction_timeout().as_millis());
        self.set_default(&mut config, "transaction.timeout.ms", timeout);
        self.set_default(&mut config, "socket.timeout.ms", self.request_timeout().as_millis());
        // A transaction that begins right after another is refused until the broker has finished the
        // first, and librdkafka would wait 100 ms to retry.
        self.set_default(&mut config, "retry.backoff.ms", 2);
        self.set_default(&mut config, "batch.num.messages", 100_000);
        // The worker flushes each batch itself.
        config.set("transactional.id", id).set("linger.ms", (timeout / 20).min(1000).to_string());
        config
    }

    /// A worker's producer, whose batches may be large on a slow link.
    pub(super) fn producer_for(&self, id: &str, link: Link) -> Config {
        let mut config = self.transactional_producer(id);
        if link == Link::Slow && self.takes_large_batches() {
            let bytes = (LARGE_ROUND_BYTES + (64 << 10)).to_string();
            config.set("batch.size", &bytes).set("message.max.bytes", &bytes);
        }
        config
    }

    /// Whether a batch may rely on compression to fit in a topic's `max.message.bytes`.
    pub(super) fn takes_large_batches(&self) -> bool {
        let names = ["compression.type", "compression.codec"];
        let mut codecs = names.iter().filter_map(|&name| self.properties.get(name));
        !self.refuses_large_batches.load(Ordering::Relaxed)
            && !["batch.size", "message.max.bytes"].iter().any(|name| self.is_set(name))
            && codecs.all(|codec| codec.expose_secret() != "none")
    }

    pub(super) fn stop_large_batches(&self) {
        self.refuses_large_batches.store(true, Ordering::Relaxed);
    }

    fn transaction_timeout(&self) -> Duration {
        let given = self.properties.get("transaction.timeout.ms");
        let millis = given.and_then(|millis| millis.expose_secret().trim().parse().ok());
        millis.map_or(TRANSACTION_TIMEOUT, Duration::from_millis)
    }

    /// How long a request waits for its answer. A client keeps waiting on an unresponsive leader
    /// until then, so this must leave a transaction the time to try the next leader.
    fn request_timeout(&self) -> Duration {
        let transaction = self.transaction_timeout();
        (transaction / 4).clamp(CALL, MAX_REQUEST_TIMEOUT).min(transaction)
    }

    /// How long a step of a transaction is retried. After that, the broker has aborted it anyway.
    pub(super) fn step_patience(&self) -> Duration {
        self.transaction_timeout() + Duration::from_secs(2)
    }

    /// How long a read waits for an open transaction. This is longer than an abandoned transaction
    /// stays open: its timeout, plus up to 10 s until the broker next checks for expired ones.
    pub(super) fn read_patience(&self) -> Duration {
        self.transaction_timeout() + Duration::from_secs(25)
    }

    /// Fails if librdkafka refuses the properties of a worker's producer or consumer. librdkafka
    /// checks combinations of properties only when it creates a client, so this creates them, with
    /// no broker.
    pub fn check_clients(&self) -> Result<(), Fault> {
        let offline = |mut config: Config| {
            config.remove("bootstrap.servers");
            Config { tokens: None, ..config }
        };
        let (producer, consumer) = (self.transactional_producer("check"), self.consumer("check"));
        create::<BaseProducer<_>, _>(&offline(producer), Deliveries::default())?;
        [consumer, self.client()].into_iter().try_for_each(|config| {
            create::<BaseConsumer<_>, _>(&offline(config), Context::default()).map(drop)
        })
    }

    /// Whether the user has set the property.
    pub(super) fn is_set(&self, name: &str) -> bool {
        self.properties.contains_key(name)
    }

    fn set_default(&self, config: &mut Config, name: &str, value: impl ToString) {
        if !self.is_set(name) {
            config.set(name, value.to_string());
        }
    }

    pub(super) fn configure(&self, defaults: &[(&str, &str)]) -> Config {
        let mut config = blank_config();
        config.set("client.id", format!("scarpd.{}", self.settings.application_id));
        for (name, value) in SHARED.iter().chain(defaults) {
            config.set(*name, *value);
        }
        let is_set = |name: &str| self.is_set(name) || std::env::var_os(name).is_some();
        if probes_for_authorities(cfg!(feature = "vendored-openssl"), is_set) {
            config.set("ssl.ca.location", "probe");
        }
        if self.tokens.is_some() {
            config.set("security.protocol", "SASL_SSL").set("sasl.mechanism", "OAUTHBEARER");
        }
        for (name, value) in &self.properties {
            // These properties have two names. Given both, librdkafka may use either value.
            let name = match name.as_str() {
                "compression.codec" => "compression.type",
                "queue.buffering.max.ms" => "linger.ms",
                name => name,
            };
            config.set(name, value.expose_secret());
        }
        config.set("bootstrap.servers", &self.settings.brokers);
        config.set("allow.auto.create.topics", "false");
        Config { properties: config, tokens: self.tokens.clone() }
    }
}

pub(super) fn properties(
    settings: &KafkaSettings,
) -> Result<BTreeMap<String, SecretString>, String> {
    let mut all = settings.properties.clone();
    for (name, path) in &settings.property_files {
        let value = std::fs::read_to_string(path).map_err(|error| {
            format!("cannot read {path:?}, the file of the Kafka property {name}: {error}")
        })?;
        if all.insert(name.clone(), value.trim_end_matches(['\r', '\n']).into()).is_some() {
            return Err(format!(
                "{name} is in both kafka.properties and kafka.property_files: remove one"
            ));
        }
    }
    let conflicts = |(name, value): &(&String, &SecretString)| {
        let value = value.expose_secret().to_ascii_lowercase();
        name.starts_with("sasl.mechanism") && value != "oauthbearer"
            || *name == "security.protocol" && !value.starts_with("sasl_")
    };
    if let Some((name, _)) = all.iter().find(conflicts).filter(|_| settings.oauth.is_some()) {
        return Err(format!("the Kafka property {name} does not go with [kafka.oauth]: remove it"));
    }
    // librdkafka also accepts topic properties with a `topic.` prefix, so strip it first.
    let reserved = |name: &&String| RESERVED.contains(&name.trim_start_matches("topic."));
    match all.keys().find(reserved) {
        Some(name) => Err(format!(
            "the Kafka property {name} cannot be changed, as scarpd's promises rest on it: remove it"
        )),
        None => Ok(all),
    }
}

/// Whether librdkafka must search for the system's CA certificates. A vendored OpenSSL looks only
/// in the directory that was configured when it was built.
fn probes_for_authorities(is_vendored: bool, is_set: impl Fn(&str) -> bool) -> bool {
    let own = ["ssl.ca.location", "ssl.ca.pem", "SSL_CERT_FILE", "SSL_CERT_DIR"];
    is_vendored && !own.into_iter().any(is_set)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cluster(properties: &[(&str, &str)]) -> Cluster {
        try_cluster(properties).unwrap()
    }

    fn try_cluster(properties: &[(&str, &str)]) -> Result<Cluster, String> {
        let properties = properties.iter().map(|&(name, value)| (name.into(), value.into()));
        let settings = KafkaSettings {
            application_id: "loans".into(),
            properties: properties.collect(),
            ..KafkaSettings::default()
        };
        Cluster::new(&settings, &Default::default(), 1, false)
    }

    #[test]
    fn a_bad_value_is_named_even_if_some_clients_override_it() {
        let problem = try_cluster(&[("message.max.bytes", "10MB")]).err().unwrap();
        assert!(problem.contains("message.max.bytes"), "{problem}");
    }

    #[test]
    fn waits_follow_the_transaction_timeout() {
        let patient = cluster(&[("transaction.timeout.ms", "120000")]);
        assert_eq!(patient.step_patience(), Duration::from_secs(122));
        assert_eq!(patient.read_patience(), Duration::from_secs(145));
        assert_eq!(patient.transactional_producer("id").get("socket.timeout.ms"), Some("30000"));
        assert_eq!(cluster(&[]).consumer("group").get("socket.timeout.ms"), Some("5000"));
    }

    #[test]
    fn properties_that_conflict_only_in_one_kind_of_client_are_found_without_a_broker() {
        cluster(&[]).check_clients().unwrap();
        cluster(&[("fetch.max.bytes", "131072")]).check_clients().unwrap();
        cluster(&[("transaction.timeout.ms", "1000")]).check_clients().unwrap();
        for name in ["socket.timeout.ms", "max.poll.interval.ms"] {
            let value = if name == "socket.timeout.ms" { "60000" } else { "1000" };
            let fault = cluster(&[(name, value)]).check_clients().unwrap_err().to_string();
            assert!(fault.contains(name), "{fault}");
        }
    }

    #[test]
    fn a_vendored_openssl_searches_for_authorities_unless_the_user_names_some() {
        assert!(probes_for_authorities(true, |_| false));
        assert!(!probes_for_authorities(false, |_| false));
        for own in ["ssl.ca.location", "ssl.ca.pem", "SSL_CERT_FILE"] {
            assert!(!probes_for_authorities(true, |name| name == own));
        }
    }
}
