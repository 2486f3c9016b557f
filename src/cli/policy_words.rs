//! A model's policy in words, for `model show` and `model pin`.

use scarp::Snapshot;
use scarp::decision::{Policy, StoredModel};
use scarp::snapshot::SnapshotField;
use scarpd_core::record::{Direction, Schema};
use scarpd_core::stage::Timestamp;

/// Completes "it answers".
pub fn of_policy(policy: &Policy) -> String {
    match (&policy.positive, policy.threshold) {
        (Some(label), Some(threshold)) => format!("{label:?} from a score of {threshold} on"),
        (Some(label), None) => format!("the likeliest label, and scores {label:?}"),
        (None, _) => "the likeliest label".into(),
    }
}

/// A sentence on the model's pin, and one for each kind of thing that it says of its fields.
pub fn of_model(model: &StoredModel) -> Vec<String> {
    let pin = model.pin.as_ref().map(|pin| {
        let by = pin.approver.as_ref().map(|name| format!(" by {name:?}")).unwrap_or_default();
        let time = Timestamp::from_millis(pin.time);
        format!("Pinned at {time}{by}. It answers {}.", of_policy(&pin.policy))
    });
    let list = |title: &str, entry: &dyn Fn(&SnapshotField) -> Option<String>| {
        let entries = Vec::from_iter(model.snapshot.fields.iter().filter_map(entry));
        (!entries.is_empty()).then(|| format!("{title}: {}.", entries.join(", ")))
    };
    let moves = |title, direction| {
        list(title, &|it| (it.monotone == Some(direction)).then(|| format!("{:?}", it.name)))
    };
    let sentences = [
        pin,
        list("Required", &|it| it.required.then(|| format!("{:?}", it.name))),
        moves("The score never falls with", Direction::Increasing),
        moves("The score never rises with", Direction::Decreasing),
        list("Reason codes", &|it| {
            Some(format!("{:?} for {:?}", it.reason_code.as_ref()?, it.name))
        }),
    ];
    sentences.into_iter().flatten().collect()
}

/// A warning for each field of which the settings say something that the snapshot does not hold.
pub fn differences(snapshot: &Snapshot, schema: &Schema) -> Vec<String> {
    let differing = snapshot.fields.iter().filter_map(|learnt| {
        let (declared, _) = schema.find(&learnt.name)?;
        let keys = [
            ("monotone", declared.monotone.is_some_and(|it| Some(it) != learnt.monotone)),
            ("required", declared.required.is_some_and(|it| it != learnt.required)),
            (
                "reason_code",
                declared.reason_code.is_some() && declared.reason_code != learnt.reason_code,
            ),
        ];
        let keys = Vec::from_iter(keys.iter().filter(|(_, differs)| *differs).map(|(key, _)| *key));
        (!keys.is_empty()).then(|| {
            format!(
                "the settings give {:?} another `{}` than this model has, and a pin keeps the \
                 model's: to change that, pin a model that was made with these settings",
                learnt.name,
                keys.join("` and `")
            )
        })
    });
    differing.collect()
}
