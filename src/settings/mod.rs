//! Loads and composes the settings. Each part of scarpd owns the type of its own table.

mod load;

use scarp::LearnerSettings;
use scarp::decision::Policy;
use scarpd_core::perturb::PerturbSettings;
use scarpd_core::record::{FieldSettings, RecordSettings, Revision, Schema};
use scarpd_core::runtime::{CHUNK_BYTES, Role};
use scarpd_core::stage::{DecideSettings, DecoderVersion, LabelSettings, Plan, Topic};
use scarpd_kafka::{Cluster, KafkaSettings, RegistrySettings, TopicSettings};
use serde::Deserialize;

use crate::observe::{HttpSettings, LogSettings};

/// Wrong settings or usage, which ends the process with exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Loading checks the keys and their types. Each command then checks the tables that it uses.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub kafka: KafkaSettings,
    pub topics: TopicSettings,
    pub registry: Option<RegistrySettings>,
    pub record: RecordSettings,
    pub fields: Vec<FieldSettings>,
    pub perturb: PerturbSettings,
    pub learner: LearnerSettings,
    pub labels: Option<LabelSettings>,
    pub decide: Option<DecideSettings>,
    pub http: HttpSettings,
    pub log: LogSettings,
}

impl Settings {
    /// Sets the defaults that depend on the fields. It must be called again when those change.
    pub fn apply_defaults(&mut self) {
        let hides_values = self.fields.iter().any(|it| it.sensitive && it.is_learnt());
        self.perturb = self.perturb.clone().with_defaults(hides_values);
        self.record.hides_faults = self.perturb.synthesizes();
        self.record.protected = FieldSettings::protected_fields(&self.fields);
    }

    /// Checks the fields and every table that refers to them.
    pub fn schema(&self) -> Result<Schema, Invalid> {
        let schema = FieldSettings::expand(&self.fields)
            .and_then(|fields| Schema::new(fields)?.with_person(self.record.person.as_deref()))
            .map_err(Invalid)?;
        if schema.numbers().is_empty() && schema.categories().is_empty() {
            return Err(Invalid(
                "no number or category is declared in [[fields]]. If you have settings, pass them \
                 with `-c FILE`; if not, `scarpd init DATA -o FILE` drafts them"
                    .into(),
            ));
        }
        self.record.check(&schema).map_err(Invalid)?;
        let monotone = schema.numbers().iter().find(|field| field.monotone.is_some());
        // The default positive label is the rarer one, which can change as the stream goes on.
        if let Some(field) = monotone.filter(|_| self.record.positive.is_none()) {
            return Err(Invalid(format!(
                "the field {:?} is monotone, so name the label whose probability it moves, in \
                 record.positive",
                field.name
            )));
        }
        self.perturb.check(&schema).map_err(Invalid)?;
        self.learner.check(&schema).map_err(Invalid)?;
        self.labels.iter().try_for_each(|labels| labels.check(&schema)).map_err(Invalid)?;
        self.decide.iter().try_for_each(DecideSettings::check).map_err(Invalid)?;
        Ok(schema)
    }

    /// Checks all that the stages need.
    pub fn plan(&self, cluster: &Cluster) -> Result<Plan, Invalid> {
        Ok(Plan {
            application: self.kafka.application_id.clone(),
            schema: self.schema()?,
            record: self.record.clone(),
            decoder: DecoderVersion {
                revision: Revision::CURRENT,
                registry: self.registry.as_ref().map(|registry| registry.reject_ids.clone()),
            },
            perturb: self.perturb.clone(),
            learner: self.learner.clone(),
            labels: self.labels.clone(),
            decide: self.decide.clone().unwrap_or_default(),
            chunk_bytes: CHUNK_BYTES,
            start: self.kafka.start,
            raw_topic: cluster.name(Topic::Raw).to_owned(),
            labels_topic: cluster.name(Topic::Labels).to_owned(),
        })
    }

    /// The policy of a model that has none from a pin.
    pub fn policy(&self) -> Policy {
        let threshold = self.decide.as_ref().and_then(|decide| decide.threshold);
        Policy { threshold, positive: self.record.positive.as_deref().map(Into::into) }
    }

    /// The roles that these settings turn on.
    pub fn roles(&self) -> Vec<Role> {
        let usual =
            |role: &Role| !role.is_optional || *role == Role::DECIDE && self.decide.is_some();
        self.roles_of(&Vec::from_iter(Role::ALL.iter().copied().filter(usual)))
    }

    /// Each of these roles once, in the order of [`Role::ALL`]. Under the `synthesize` method, the
    /// perturb role also brings in the synthesize role, as the two share the secret key and access
    /// to restricted data.
    pub fn roles_of(&self, named: &[Role]) -> Vec<Role> {
        let is_split = self.perturb.synthesizes() && named.contains(&Role::PERTURB);
        let chosen = Role::ALL
            .iter()
            .filter(|role| named.contains(role) || is_split && **role == Role::SYNTHESIZE);
        let variant = |&role: &Role| match role {
            _ if role == Role::PERTURB && is_split => Role::PERTURB_TO_SEALED,
            _ if role == Role::DECIDE => Role::decide(&self.record),
            _ => role,
        };
        chosen.map(variant).collect()
    }

    /// Checks `[kafka]`, `[topics]` and `[registry]`, and reads `kafka.property_files`.
    pub fn cluster(&self) -> Result<Cluster, Invalid> {
        let (shards, labels) = (self.learner.shards, self.labels.is_some());
        Cluster::new(&self.kafka, &self.topics, shards, labels)
            .and_then(|cluster| cluster.with_registry(self.registry.as_ref()))
            .map_err(Invalid)
    }
}

#[cfg(test)]
mod tests;
