//! The runtime's log on rdkafka, and topic administration. Nothing else uses rdkafka.

mod cluster;
mod settings;

pub use cluster::Cluster;
pub use settings::{KafkaSettings, TopicSettings};
