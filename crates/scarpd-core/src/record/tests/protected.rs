use serde_json::json;

use super::settings;
use crate::record::{Decoded, Decoder, FieldSettings, Grouping, Record, RecordSettings};

#[test]
fn a_cut_begins_its_group_and_a_malformed_value_is_in_none_whatever_the_others_are() {
    let entries = json!([
        { "name": "sex", "type": "category", "protected": true, "values": ["f", "m"] },
        { "name": "age", "type": "number", "protected": true, "groups": [25, 62.5] },
        { "name": "children", "type": "number", "protected": true, "path": "/home/children" },
    ]);
    let entries: Vec<FieldSettings> = serde_json::from_value(entries).unwrap();
    assert_eq!(FieldSettings::expand(&entries), Ok(Vec::new()));
    let protected = FieldSettings::protected_fields(&entries);
    let grouping = Grouping::new(&RecordSettings { protected, ..settings() }).unwrap();
    let (settings, schema) = grouping.layout();
    let (mut decoder, mut record) = (Decoder::new(settings, schema), Record::default());
    for (message, expected) in [
        (r#"{"sex":"f","age":24.9,"home":{"children":2}}"#, json!(["f", "under 25", "2"])),
        (r#"{"sex":"x","age":25}"#, json!(["other", "25 to under 62.5", null])),
        (r#"{"sex":["f"],"age":"62.5"}"#, json!([null, "62.5 and over", null])),
        (r#"{"sex":"m","age":"old","home":7}"#, json!(["m", null, null])),
        (r#"{"sex":"m","sex":"f"}"#, json!([null, null, null])),
    ] {
        let is_read = decoder.decode(message.as_bytes(), &mut record) == Decoded::Accepted;
        assert_eq!(json!(Vec::from_iter(grouping.groups(is_read.then_some(&record)))), expected);
    }
}
