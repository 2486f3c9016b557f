//! Creates topics, and reads their settings.

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::connection::{CALL, Context, create};
use super::{Cluster, Layout};
use crate::runtime::Fault;

pub struct Admin {
    client: AdminClient<Context>,
    context: Context,
    executor: tokio::runtime::Runtime,
}

impl Admin {
    pub fn new(cluster: &Cluster) -> Result<Self, Fault> {
        let context = Context::default();
        let executor = tokio::runtime::Builder::new_current_thread().build();
        let executor = executor.map_err(|error| Fault::Passing(error.to_string()))?;
        Ok(Self { client: create(&cluster.client(), context.clone())?, context, executor })
    }

    /// With the broker's own replication factor. It is no error if another instance was faster.
    pub fn create(&self, layout: &Layout) -> Result<(), Fault> {
        let mut topic = NewTopic::new(&layout.name, layout.partitions, TopicReplication::Fixed(-1));
        topic.config = layout.config.to_vec();
        let results = self.executor.block_on(self.client.create_topics([&topic], &options()));
        let error = match results.map(|mut results| results.pop()) {
            Ok(Some(Ok(_))) => {
                tracing::info!("created the topic {}", layout.name);
                return Ok(());
            }
            Ok(Some(Err((_, Code::TopicAlreadyExists))) | None) => return Ok(()),
            Ok(Some(Err((_, code)))) => KafkaError::AdminOp(code),
            Err(error) => error,
        };
        Err(self.fault(&format!("create the missing topic {}", layout.name), error))
    }

    pub fn cleanup_policy(&self, topic: &str) -> Result<String, Fault> {
        let resource = ResourceSpecifier::Topic(topic);
        let results = self.executor.block_on(self.client.describe_configs([&resource], &options()));
        let error = match results.map(|mut results| results.pop()) {
            Ok(Some(Ok(config))) => {
                match config.get("cleanup.policy").and_then(|e| e.value.clone()) {
                    Some(policy) => return Ok(policy),
                    // rdkafka drops the error, and gives no entries.
                    None => KafkaError::AdminOp(Code::TopicAuthorizationFailed),
                }
            }
            Ok(Some(Err(code))) => KafkaError::AdminOp(code),
            Ok(None) => KafkaError::AdminOp(Code::UnknownTopicOrPartition),
            Err(error) => error,
        };
        Err(self.fault(&format!("read the settings of {topic}"), error))
    }

    fn fault(&self, doing: &str, error: KafkaError) -> Fault {
        // rdkafka gives no code for an admin error.
        match error {
            KafkaError::AdminOp(code) => self.context.fault(doing, &KafkaError::Global(code)),
            error => self.context.fault(doing, &error),
        }
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(CALL * 2)).operation_timeout(Some(CALL))
}
