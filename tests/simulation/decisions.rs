//! The decide role in the simulation: an operator who changes pins, and the check of the decisions.

use std::sync::Arc;

use scarp::snapshot::ModelId;
use scarpd_core::roles::decide::pins::{Action, PARTITION, PinEvent, PinHistory, PinnedModel};
use scarpd_core::roles::decide::{Decider, DecisionModel, NoModel, ShardModels};
use scarpd_core::runtime::{ModelFilter, Timestamp, Topic, fetch_experts, find_snapshots};
use scarpd_core::stage::{Outbox, Plan};
use serde_json::Value;

use super::broker::{Broker, Entry, Fate};

/// Pins one of the shard's snapshots, unpins, or rolls back, as `luck` below 100 has it.
pub fn change_pin(broker: &mut Broker, shard: u32, luck: usize, time: Timestamp) {
    let (action, pinned) = match luck {
        0..20 => (Action::Unpin, None),
        20..50 => {
            (Action::Rollback, PinHistory::read(broker).unwrap().rollback_target(shard).cloned())
        }
        _ => {
            let filter = ModelFilter { shard: Some(shard), ..ModelFilter::default() };
            let found =
                find_snapshots(broker, filter, 1 + luck % 3, &mut |error| panic!("{error}"));
            let mut oldest = found.unwrap().pop();
            oldest.iter_mut().for_each(|(_, snapshot)| fetch_experts(broker, snapshot).unwrap());
            (
                Action::Pin,
                oldest.map(|(published, snapshot)| PinnedModel::new(&snapshot, published, None)),
            )
        }
    };
    if pinned.is_some() || action == Action::Unpin {
        let (key, value) = PinEvent { action, shard, time, note: None, pinned }.to_message();
        let (key, value) = (Some(key.into_bytes()), Some(value.into_bytes()));
        broker.append(PARTITION, Entry { key, value, fate: Fate::Committed });
    }
}

/// Each accepted record has one decision, in its partition's order. Fetching the model that the
/// decision names, and deciding again, gives the same bytes.
pub fn check_decisions(broker: &mut Broker, plan: &Arc<Plan>) -> Result<(), String> {
    let history = PinHistory::read(broker).unwrap();
    let mut published =
        find_snapshots(broker, ModelFilter::default(), usize::MAX, &mut drop).unwrap();
    published.iter_mut().for_each(|(_, snapshot)| fetch_experts(broker, snapshot).unwrap());
    let named = |decision: &Value| {
        let Ok(id) = serde_json::from_value::<ModelId>(decision["model"].clone()) else {
            return Some(Err(NoModel::NotPublished));
        };
        let pinned = decision["model"]["pinned"] == true;
        let snapshot = match pinned {
            true => history.models().find(|it| it.model == id)?.snapshot().ok()?,
            false => published.iter().find(|(_, it)| it.model == id)?.1.clone(),
        };
        let model = DecisionModel::new(&snapshot, plan, pinned, None).ok()?;
        Some(Ok(Arc::new(model)))
    };
    let mut decider = Decider::new(plan.clone());
    for partition in broker.partitions(Topic::Raw) {
        let outputs =
            broker.messages(Topic::Decisions.partition(partition.index % 2), Fate::Committed);
        let parsed = outputs
            .map(|it| (serde_json::from_slice::<Value>(it.value.unwrap()).unwrap(), it.value));
        let mut decisions =
            parsed.filter(|(json, _)| json["source"]["partition"] == partition.index);
        let is_record = |value: &[u8]| value.starts_with(b"{");
        for record in
            broker.messages(partition, Fate::Committed).filter(|it| it.value.is_some_and(is_record))
        {
            let place = format!("offset {} in {partition}", record.offset);
            let (json, bytes) = decisions.next().ok_or(format!("{place} has no decision"))?;
            let used = named(&json);
            let used = used.ok_or(format!("{json} names a model that cannot be fetched"))?;
            let (models, mut again) = (ShardModels { used, newest: None }, Outbox::default());
            decider.decide_message(&record, &models, &mut again);
            if again.iter().next().map(|output| output.value) != bytes {
                return Err(format!(
                    "{place} has the decision {json}, which its model does not give"
                ));
            }
        }
        if let Some((json, _)) = decisions.next() {
            return Err(format!("{json} is one decision too many"));
        }
    }
    Ok(())
}
