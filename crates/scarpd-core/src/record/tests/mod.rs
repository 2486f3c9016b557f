mod changes;
mod derived;
mod protected;
mod texts;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::json::FlatWriter;
use super::*;

fn schema() -> Schema {
    let pay = Field { sensitive: true, ..Field::new("pay", FieldType::Number) };
    let town = Field { path: Some("/home/town".into()), ..Field::new("town", FieldType::Category) };
    Schema::new(vec![pay, Field::new("job", FieldType::Category), town]).unwrap()
}

fn settings() -> RecordSettings {
    RecordSettings { label: "class".into(), ..RecordSettings::default() }
}

fn decode_under(settings: &RecordSettings, message: impl AsRef<[u8]>) -> String {
    read_with(&mut Decoder::new(settings, &schema()), &schema(), message.as_ref())
}

fn decode(message: impl AsRef<[u8]>) -> String {
    decode_under(&settings(), message)
}

const PLAIN: &str = r#"{"pay":1200.5,"job":"clerk","home":{"town":"Ayr"},"class":"yes"}"#;
const READ: &str = r#"{"pay":1200.5,"job":"clerk","town":"Ayr","class":"yes"}"#;

#[test]
fn only_declared_fields_are_read_in_whatever_order_and_spacing() {
    assert_eq!(decode(PLAIN), READ);
    let other = " {\"class\" : \"yes\", \"name\":[{\"pay\":1}],\r\n\"home\":{\"zip\":1,\"town\":\"A\\u0079r\"},\
                 \"j\\u006fb\":\"clerk\",\"pay\":1.2005e3}\n";
    assert_eq!(decode(other), READ);
}

#[test]
fn a_number_may_come_as_a_string() {
    for pay in [r#""1200.5""#, r#"" 1200.50 ""#, r#""+1200.5""#, r#""1.2005E3""#] {
        assert_eq!(decode(PLAIN.replace("1200.5", pay)), READ, "{pay}");
    }
}

#[test]
fn an_empty_string_nan_and_infinity_are_missing_values() {
    for pay in ["null", r#""""#, "NaN", "Infinity", "-Infinity", r#""NaN""#, r#""-Infinity""#] {
        assert_eq!(decode(PLAIN.replace("1200.5", pay)), READ.replace("1200.5", "null"), "{pay}");
    }
    let blank = r#"{"pay":null,"job":null,"town":null}"#;
    assert_eq!(decode(r#"{"job":"","home":null,"class":NaN}"#), blank);
}

#[test]
fn labels_and_categories_may_come_as_numbers_or_booleans() {
    for (sent, read) in
        [("1", "1"), ("1.0", "1"), ("10.50", "10.5"), ("100", "100"), ("true", "true")]
    {
        assert_eq!(
            decode(format!(r#"{{"job":{sent},"class":{sent}}}"#)),
            format!(r#"{{"pay":null,"job":"{read}","town":null,"class":"{read}"}}"#)
        );
    }
}

#[test]
fn connect_and_debezium_envelopes_read_with_root_and_only() {
    let connect = format!(r#"{{"schema":{{"type":"struct"}},"payload":{PLAIN}}}"#);
    assert_eq!(decode(&connect), "no_known_field");
    assert_eq!(
        decode_under(&RecordSettings { root: "/payload".into(), ..settings() }, connect),
        READ
    );

    let change = |op: &str, after: &str| {
        format!(r#"{{"payload":{{"before":{{"pay":"x"}},"after":{after},"op":"{op}"}}}}"#)
    };
    let mut debezium = RecordSettings { root: "/payload/after".into(), ..settings() };
    assert_eq!(decode_under(&debezium, change("d", "null")), "no_root");
    debezium.only = Some(Only { path: "/payload/op".into(), values: vec!["c".into(), "r".into()] });
    assert_eq!(decode_under(&debezium, change("r", PLAIN)), READ);
    assert_eq!(decode_under(&debezium, change("d", "null")), "filtered");
    assert_eq!(decode_under(&debezium, change("u", r#"{"pay":"bad"}"#)), "filtered");
}

#[test]
fn json_reads_behind_a_registry_prefix_or_a_byte_order_mark() {
    assert_eq!(decode([b"\0\0\0\x01\xe7", PLAIN.as_bytes()].concat()), READ);
    assert_eq!(decode(format!("\u{feff}{PLAIN}")), READ);
}

#[test]
fn what_cannot_be_read_safely_gets_the_code_of_its_cause() {
    let typed = r#"{"schema":{"fields":[{"name":"org.apache.kafka.connect.data.Decimal","field":"pay"}]},"pay":"1234"}"#;
    let cases: [(&[u8], &str); 17] = [
        (b"\0\0\0\0\x07\x0aclerk\xe4\x12", "avro_or_protobuf"),
        (b"\0\0\0\0\x07\0\x0a\x05clerk\x10\x01", "avro_or_protobuf"),
        (b"Obj\x01\x04\x14avro.codec", "avro_or_protobuf"),
        (b"\x0a\x05clerk\x10\x01", "binary"),
        (br#"{"pay":"AdTy"}"#, "base64_decimal"),
        (br#"{"pay":"MDk="}"#, "base64_decimal"),
        (br#"{"pay":{"scale":"2","value":"AdTy"}}"#, "base64_decimal"),
        (typed.as_bytes(), "base64_decimal"),
        (br#"{"pay":"High"}"#, "not_a_number"),
        (br#"{"pay":"1,200"}"#, "not_a_number"),
        (br#"{"pay":true}"#, "not_a_number"),
        (br#"{"pay":1e999}"#, "number_too_large"),
        (br#"{"job":["clerk"]}"#, "not_text"),
        (br#"{"pay":1,"pay":2}"#, "duplicate_key"),
        (br#"{"pay":1}{"pay":2}"#, "not_json"),
        (br#"[{"pay":1}]"#, "not_an_object"),
        (b"{\"job\":\"caf\xe9\"}", "not_utf8"),
    ];
    for (message, code) in cases {
        assert_eq!(decode(message), code, "{}", message.escape_ascii());
    }
}

#[test]
fn a_record_reads_up_to_each_limit_and_is_refused_past_it() {
    let nested = |depth| format!(r#"{{"pay":1,"x":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    let job = |bytes| format!(r#"{{"job":"{}"}}"#, "x".repeat(bytes));
    let large = |bytes| format!(r#"{{"pay":1}}{}"#, " ".repeat(bytes - 9));
    let cases: [(&dyn Fn(usize) -> String, _, _); 3] = [
        (&nested, limits::NESTING - 1, "too_deep"),
        (&job, limits::TEXT_BYTES, "text_too_long"),
        (&large, limits::RECORD_BYTES, "too_large"),
    ];
    for (message, most, code) in cases {
        assert!(decode(message(most)).starts_with('{'), "{code}");
        assert_eq!(decode(message(most + 1)), code);
    }
    assert_eq!(decode(nested(1_000_000)), "too_deep");
}

fn any_json() -> impl Strategy<Value = serde_json::Value> {
    let leaf = prop_oneof![
        Just(json!(null)),
        any::<bool>().prop_map(Into::into),
        any::<i64>().prop_map(Into::into),
        any::<f64>().prop_map(Into::into),
        "\\PC{0,6}|[\"\\\\\n]{1,3}".prop_map(Into::into),
    ];
    leaf.prop_recursive(3, 12, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Into::into),
            prop::collection::btree_map("[a-c\"]", inner, 0..4).prop_map(|map| json!(map)),
        ]
    })
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_number_reads_as_the_standard_library_reads_it(
        written in "-?(0|[1-9][0-9]{0,18})(\\.[0-9]{1,18})?([eE][-+]?[0-7]?[0-9])?"
    ) {
        let read: serde_json::Value = serde_json::from_str(&decode(format!(r#"{{"pay":{written}}}"#))).unwrap();
        prop_assert_eq!(read["pay"].as_f64(), written.parse().ok());
    }

    #[test]
    fn text_survives_beside_any_other_json(job in "\\PC{1,20}|[\"\\\\\n\t]{1,4}", other in any_json()) {
        let sent = serde_json::to_string_pretty(&json!({ "a": other, "job": job, "b": other })).unwrap();
        let read: serde_json::Value = serde_json::from_str(&decode(sent)).unwrap();
        prop_assert_eq!(read, json!({ "pay": null, "job": Field::canonical(&job), "town": null }));
    }

    #[test]
    fn damaged_json_is_refused_exactly_when_serde_json_refuses_it(
        other in any_json(),
        place: prop::sample::Index,
        byte in prop::sample::select(b"{}[]\",:\\ 0-.tu\x01\xff".to_vec()),
        is_cut: bool,
    ) {
        let mut message = json!({ "a": other, "job": "clerk" }).to_string().into_bytes();
        let place = place.index(message.len());
        if is_cut { message.truncate(place) } else { message[place] = byte }
        let is_json = str::from_utf8(&message)
            .is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
        let is_refused = ["not_json", "not_utf8", "binary"].contains(&&*decode(&message));
        prop_assert_ne!(is_refused, is_json, "{}", message.escape_ascii());
    }

    #[test]
    fn what_one_record_was_like_never_changes_how_the_next_reads(order in Just(vec![0, 1, 2, 3]).prop_shuffle(), noise: Vec<u8>) {
        let members = [r#""pay":7"#, r#""job":"x""#, r#""home":{"town":"y"}"#, r#""class":"z""#];
        let shuffled = format!("{{{}}}", order[1..].iter().map(|&i| members[i]).collect::<Vec<_>>().join(","));
        let (mut decoder, mut record, mut out) = (Decoder::new(&settings(), &schema()), Record::default(), vec![]);
        for message in [PLAIN.as_bytes(), &noise, shuffled.as_bytes()] {
            decoder.decode(message, &mut record);
        }
        FlatWriter::new(&schema(), "class").write(&record, &mut out);
        prop_assert_eq!(out, decode(shuffled).into_bytes());
    }
}

/// The `[[fields]]` entries in `entries`, a JSON list, under `record`, which is checked with them.
fn declared(record: &RecordSettings, entries: serde_json::Value) -> Result<Schema, String> {
    let entries: Vec<FieldSettings> = serde_json::from_value(entries).unwrap();
    let schema = Schema::new(FieldSettings::expand(&entries)?)?;
    record.check(&schema).map(|()| schema)
}

/// The record as flat JSON, or the code of what became of it.
fn read_with(decoder: &mut Decoder, schema: &Schema, message: &[u8]) -> String {
    let (mut record, mut out) = (Record::default(), Vec::new());
    match decoder.decode(message, &mut record) {
        Decoded::Accepted => FlatWriter::new(schema, "class").write(&record, &mut out),
        Decoded::Skipped(why) => return why.as_str().into(),
        Decoded::Rejected(reject) => return reject.code.to_string(),
    }
    String::from_utf8(out).unwrap()
}
