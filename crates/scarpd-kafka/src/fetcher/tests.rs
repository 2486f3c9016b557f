//! Batches are made inside the client, so a mock cluster is enough here.

use scarpd_core::runtime::{Heartbeat, Topic};
use scarpd_core::stage::{Header, Output, backfill_header};

use super::*;
use crate::sender::Sender;
use crate::{EmbeddedCluster, KafkaSettings};

const RAW: Partition = Partition { topic: Topic::Raw, index: 0 };

/// An offset, and a message's key, value and headers.
type Read = (i64, Option<Vec<u8>>, Option<Vec<u8>>, Vec<Header>);

/// Sends the messages through a queue with room for seven, and starts to read them.
fn reading(outputs: &[Output]) -> (Fetcher, EmbeddedCluster) {
    let broker = EmbeddedCluster::start().unwrap();
    let settings = KafkaSettings {
        brokers: broker.brokers(),
        application_id: "batch".into(),
        properties: [("queue.buffering.max.messages".to_owned(), "7".into())].into(),
        ..KafkaSettings::default()
    };
    let cluster = Cluster::new(&settings, &Default::default(), 1, false).unwrap();
    broker.create_topics(&cluster).unwrap();
    let (sender, mut sent) = (Sender::new(&cluster.producer(), Heartbeat::default()).unwrap(), 0);
    while sent < outputs.len() {
        sent += sender.try_send_all("batch.raw", &outputs[sent..]).unwrap();
        sender.flush().unwrap();
    }
    let mut fetcher =
        Fetcher::new(&cluster, Role::PERTURB, Link::Fast, Context::default()).unwrap();
    fetcher.start(&[(RAW, 0)]).unwrap();
    (fetcher, broker)
}

/// The next message, or None at the partition's end.
fn next(fetcher: &mut Fetcher) -> Option<Read> {
    let copy = |message: Received| {
        message.visit(Topic::Raw, &[], |it| {
            (it.offset, it.key.map(Vec::from), it.value.map(Vec::from), it.headers.to_vec())
        })
    };
    match fetcher.poll(Duration::from_secs(60), copy).expect("the broker answers") {
        Err(KafkaError::PartitionEOF(0)) => None,
        read => Some(read.unwrap()),
    }
}

fn plain(value: &[u8]) -> Output<'_> {
    Output { topic: Topic::Raw, partition: Some(0), key: None, value, headers: &[] }
}

#[test]
fn messages_with_and_without_headers_arrive_whole_and_in_order_through_a_full_queue() {
    let (values, header) =
        (Vec::from_iter((0..60).map(|nth| vec![b'x'; nth])), [backfill_header()]);
    let varied = values.iter().map(|value| Output {
        key: [None, Some(&b""[..]), Some(b"key")][value.len() % 3],
        headers: if value.len() % 11 < 2 { &header } else { &[] },
        ..plain(value)
    });
    let outputs = Vec::from_iter(varied);
    let (mut fetcher, _broker) = reading(&outputs);
    let expected = outputs.iter().zip(0..).map(|(it, offset)| {
        (offset, it.key.map(Vec::from), Some(it.value.to_vec()), it.headers.to_vec())
    });
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| next(&mut fetcher))), Vec::from_iter(expected));
}

#[test]
fn a_position_is_never_past_a_message_that_waits_in_the_batch() {
    let (mut fetcher, _broker) = reading(&[plain(b"1"); 30]);
    while let Some((offset, ..)) = next(&mut fetcher) {
        let positions = fetcher.positions().unwrap();
        assert!(positions.iter().all(|&(_, at)| at == offset + 1), "{positions:?} after {offset}");
    }
    assert_eq!(fetcher.positions().unwrap(), [(RAW, 30)]);
}

#[test]
fn what_waits_in_the_batch_is_dropped_by_a_pause_and_by_a_new_assignment() {
    let (mut fetcher, _broker) = reading(&[plain(b"1"); 30]);
    let offsets = |fetcher: &mut Fetcher| [(); 3].map(|()| next(fetcher).unwrap().0);
    assert_eq!(offsets(&mut fetcher), [0, 1, 2]);
    fetcher.pause(RAW).unwrap();
    fetcher.resume(RAW, 1).unwrap();
    assert_eq!(offsets(&mut fetcher), [1, 2, 3]);
    fetcher.start(&[(RAW, 0)]).unwrap();
    assert_eq!(offsets(&mut fetcher), [0, 1, 2]);
    assert!(fetcher.positions().unwrap().iter().all(|&(_, at)| at == 3));
}

#[test]
fn a_consumer_that_is_replaced_on_a_backlog_is_freed() {
    let (mut fetcher, _broker) = reading(&[plain(b"1"); 700]);
    let mut contexts = Vec::new();
    for millis in 1..=8 {
        next(&mut fetcher).unwrap();
        contexts.push(std::sync::Arc::downgrade(fetcher.reader.consumer().context()));
        fetcher.tune(Duration::from_millis(millis)).unwrap();
    }
    let began = std::time::Instant::now();
    while contexts.iter().any(|context| context.strong_count() > 0) {
        assert!(began.elapsed() < Duration::from_secs(30), "a consumer has not closed");
        std::thread::sleep(Duration::from_millis(10));
    }
}
