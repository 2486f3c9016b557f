//! librdkafka's mock cluster, for the demo. It keeps none of Kafka's promises.

use anyhow::Context;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;

use super::{Cluster, Layout};
use crate::runtime::Role;

pub struct EmbeddedCluster(MockCluster<'static, DefaultProducerContext>);

impl EmbeddedCluster {
    pub fn start() -> anyhow::Result<Self> {
        Ok(Self(MockCluster::new(1).context("cannot start the embedded broker")?))
    }

    pub fn brokers(&self) -> String {
        self.0.bootstrap_servers()
    }

    /// It takes no request to create a topic.
    pub fn create_topics(&self, cluster: &Cluster) -> anyhow::Result<()> {
        let of_roles = Role::ALL.map(|role| [cluster.inputs(role), cluster.outputs(role)].concat());
        for topic in std::collections::BTreeSet::from_iter(of_roles.concat()) {
            let Layout { name, partitions, .. } = Layout::of(cluster, topic);
            self.0.create_topic(&name, partitions, 1).context("cannot create a topic")?;
        }
        Ok(())
    }
}
