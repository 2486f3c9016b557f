use std::convert::Infallible;
use std::sync::Arc;

use scarpd_core::perturb::{MethodKind, PerturbSettings, Perturbation};
use scarpd_core::record::Record;

use super::*;
use crate::dataset::generate::{Generator, GeneratorSettings, Stream};

fn loans(drift_every: u64) -> Generator {
    let settings = GeneratorSettings {
        drift_every: Some(drift_every),
        ..GeneratorSettings::new(Stream::Loans)
    };
    Generator::new(&settings).unwrap()
}

fn take(
    generator: &mut Generator,
    mut count: usize,
) -> impl FnMut(&mut Record) -> Result<bool, Infallible> {
    move |record| {
        let more = count > 0;
        if more {
            generator.next(record);
            count -= 1;
        }
        Ok(more)
    }
}

fn trained(generator: &mut Generator, count: usize, label_delay: u64) -> Evaluation {
    let block = PerturbSettings { method: Some(MethodKind::Block), ..PerturbSettings::default() };
    let perturbation = Arc::new(Perturbation::new(&block, generator.schema()).unwrap());
    let settings = TrialSettings { label_delay, ..TrialSettings::default() };
    let mut evaluation =
        Evaluation::new(generator.schema(), &settings, Some(perturbation)).unwrap();
    let Ok(()) = evaluation.train(take(generator, count));
    evaluation
}

#[test]
fn every_record_is_scored_once_whatever_the_window_and_the_delay() {
    for delay in [0, 1, 7, 500, 5000] {
        for (_, outcome) in trained(&mut loans(0), 2003, delay).finish().outcomes() {
            let Confusion { counts, unanswered, .. } = &outcome.confusion;
            assert_eq!(outcome.scored, 2003);
            assert_eq!(counts.iter().flatten().chain(unanswered).sum::<u64>(), 2003);
            assert_eq!(outcome.timeline.iter().map(|stretch| stretch.length).sum::<u64>(), 2003);
            assert_eq!(outcome.accuracy, Some((counts[0][0] + counts[1][1]) as f64 / 2003.0));
        }
    }
}

#[test]
fn no_record_is_answered_before_the_first_label_has_come() {
    for delay in [0, 1, 300] {
        let outcome = trained(&mut loans(0), 1000, delay).finish().original;
        assert_eq!(outcome.confusion.unanswered.iter().sum::<u64>(), delay + 1);
    }
}

#[test]
fn late_labels_cost_accuracy_on_a_stream_that_drifts() {
    let accuracy =
        |delay| trained(&mut loans(2000), 8000, delay).finish().original.accuracy.unwrap();
    assert!(accuracy(0) > accuracy(1000) + 0.1);
}

#[test]
fn a_test_stream_is_scored_and_not_learnt_from() {
    let generator = &mut loans(4000);
    let mut evaluation = trained(generator, 4000, 0);
    let Ok(()) = evaluation.test(take(generator, 3001));
    for (_, outcome) in evaluation.finish().outcomes() {
        assert_eq!((outcome.scored, outcome.snapshot.model.version), (3001, 4000));
        // The policy has changed, and a model that went on learning would have followed it.
        assert!(outcome.accuracy.unwrap() < 0.6);
    }
}

#[test]
fn the_timeline_stays_short_on_a_long_stream() {
    let mut timeline = timeline::Timeline::default();
    let scored = scarp::metrics::Scored { actual: 0, predicted: Some(0), by_rules: None };
    (0..1_000_003).for_each(|_| timeline.add(scored, || 1));
    let stretches = timeline.finish(1);
    assert!((80..=160).contains(&stretches.len()));
    assert_eq!(stretches.iter().map(|stretch| stretch.correct).sum::<u64>(), 1_000_003);
}

#[test]
fn sizes_are_given_to_three_digits() {
    let sizes = [0.0, 0.012_34, 7.0, 12.34, 123.4, 23_456.0, 1.234e20];
    assert_eq!(
        sizes.map(wording::roughly),
        ["0", "0.0123", "7.00", "12.3", "123", "23,500", "1.23e20"]
    );
}

#[test]
fn a_drift_that_the_resting_trees_miss_still_brings_back_the_full_pace_of_learning() {
    let drift_every = Some(40_000);
    let settings = GeneratorSettings { drift_every, ..GeneratorSettings::new(Stream::Agrawal) };
    let mut generator = Generator::new(&settings).unwrap();
    let mut records = vec![Record::default(); 100_000];
    records.iter_mut().for_each(|record| generator.next(record));
    let mut trial = Trial::new(generator.schema(), &TrialSettings::default(), None).unwrap();
    trial.train(&records[..95_000]);
    trial.keep_answers();
    trial.train(&records[95_000..]);
    let right = trial.take_answers().filter(|it| it.predicted == it.actual).count();
    assert!(right > 4830, "{right} of 5000");
}
