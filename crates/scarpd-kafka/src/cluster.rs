//! One application's topic and group names on a cluster, and the state that all its clients share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rdkafka::error::KafkaError;
use scarpd_core::runtime::{Role, Topic};
use secrecy::SecretString;

use super::oauth::Tokens;
use super::properties::properties;
use super::registry::{Registry, RegistrySettings};
use super::{KafkaSettings, TopicSettings};

#[derive(Clone, Debug)]
pub struct Cluster {
    pub settings: KafkaSettings,
    pub shards: u32,
    pub late_labels: bool,
    pub allow_compacted: bool,
    names: BTreeMap<Topic, String>,
    /// Set once a broker has refused a large batch. Clones share it.
    pub(super) refuses_large_batches: Arc<AtomicBool>,
    pub(super) properties: BTreeMap<String, SecretString>,
    pub(super) tokens: Option<Arc<Tokens>>,
    pub(super) registry: Option<Arc<Registry>>,
}

impl Cluster {
    pub fn new(
        settings: &KafkaSettings,
        topics: &TopicSettings,
        shards: u32,
        late_labels: bool,
    ) -> Result<Self, String> {
        if settings.application_id.is_empty() {
            return Err("kafka.application_id is not set: pass the settings with `-c FILE`, or \
                        give this stream a short name there, such as \"loans\""
                .into());
        }
        check_name("kafka.application_id", &settings.application_id, 200)?;
        if settings.brokers.trim().is_empty() {
            return Err("kafka.brokers is empty: list host:port pairs, separated by commas".into());
        }
        if settings.replication_factor.is_some_and(|it| it != -1 && !(1..=100).contains(&it)) {
            return Err("kafka.replication_factor must be from 1 to 100, or -1 for the brokers' \
                        default"
                .into());
        }
        let cluster = Self {
            settings: settings.clone(),
            shards,
            late_labels,
            allow_compacted: topics.allow_compacted,
            names: names(&settings.application_id, topics)?,
            refuses_large_batches: Arc::default(),
            properties: properties(settings)?,
            tokens: settings.oauth.as_ref().map(Tokens::new).transpose()?.map(Arc::new),
            registry: None,
        };
        // Remove the property's value from librdkafka's error message, since it may be a secret.
        match cluster.configure(&[]).create_native_config() {
            Err(KafkaError::ClientConfig(_, reason, name, value)) => {
                let reason = reason.replace(&format!("\"{value}\""), "given");
                Err(format!("librdkafka refuses the property {name:?}: {reason}"))
            }
            Err(_) => Err("a Kafka property holds a zero byte: remove it".into()),
            Ok(_) => Ok(cluster),
        }
    }

    /// Makes every reader of the raw and labels topics look up schemas in this registry.
    pub fn with_registry(self, settings: Option<&RegistrySettings>) -> Result<Self, String> {
        let registry = settings.map(Registry::new).transpose()?;
        let (raw, labels) = (self.name(Topic::Raw), self.name(Topic::Labels));
        Ok(Self { registry: registry.map(|it| Arc::new(it.for_topics(raw, labels))), ..self })
    }

    pub fn name(&self, topic: Topic) -> &str {
        &self.names[&topic]
    }

    pub fn group(&self, role: Role) -> String {
        format!("{}.{role}", self.settings.application_id)
    }

    /// What every transactional id of the role starts with.
    pub fn transactional_prefix(&self, role: Role) -> String {
        format!("{}.", self.group(role))
    }

    /// The topics that the role consumes as a group.
    pub fn inputs(&self, role: Role) -> Vec<Topic> {
        role.inputs(self.late_labels)
    }

    /// Every topic that the role reads or writes.
    pub fn topics(&self, role: Role) -> Vec<Topic> {
        [&self.inputs(role), role.follows, role.outputs].concat()
    }
}

fn check_name(key: &str, name: &str, max: usize) -> Result<(), String> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=max).contains(&name.len()) && name.bytes().all(legal) && name != "." && name != ".." {
        return Ok(());
    }
    Err(format!("{key} is {name:?}: use 1 to {max} letters, digits, dots, hyphens or underscores"))
}

fn names(application: &str, topics: &TopicSettings) -> Result<BTreeMap<Topic, String>, String> {
    let mut names = BTreeMap::new();
    for (topic, given) in [
        (Topic::Raw, &topics.raw),
        (Topic::Labels, &topics.labels),
        (Topic::Privacy, &topics.privacy),
        (Topic::Predictions, &topics.predictions),
        (Topic::Models, &topics.models),
        (Topic::DeadLetters, &topics.dead_letters),
        (Topic::Checkpoints, &topics.checkpoints),
        (Topic::Decisions, &topics.decisions),
        (Topic::DecisionOffsets, &topics.decision_offsets),
        (Topic::Pins, &topics.pins),
        (Topic::Sealed, &topics.sealed),
        (Topic::SealedState, &topics.sealed_state),
    ] {
        let name = given.clone().unwrap_or_else(|| format!("{application}.{topic}"));
        check_name(&format!("topics.{topic}"), &name, 249)?;
        if let Some((other, _)) = names.iter().find(|(_, taken)| **taken == name) {
            return Err(format!(
                "topics.{other} and topics.{topic} are both {name:?}: give each its own topic"
            ));
        }
        names.insert(topic, name);
    }
    Ok(names)
}
