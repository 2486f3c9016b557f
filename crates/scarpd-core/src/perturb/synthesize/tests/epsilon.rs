//! Lower bounds on epsilon, from two windows that differ in one record. The adversary sees the noisy
//! counts, and so more than any topic shows.
//!
//! Each share is bounded at 3.3 deviations, so a correct mechanism passes a bound with a probability
//! of 99.9 %. The keys are fixed, so a test that has passed passes again.

use super::super::bins::Bins;
use super::super::cells::{Context, Grid};
use super::super::columns::{Column, Domain, Row, category_code};
use super::super::magnitudes;
use super::super::measure::{self, Candidates, Measurement, RawWindow};
use super::super::probes::Probes;
use super::super::score::{self, Counted, UNIT};
use super::super::search::Outside;
use super::*;
use crate::record::Text;

/// The records of a window beside the one that differs.
const OTHERS: i64 = 60;

/// The bound that follows from how often `looks_odd(is_odd, trial)` holds in each of the two cases.
fn lower_bound(trials: usize, looks_odd: impl Fn(bool, usize) -> bool) -> f64 {
    let share = |is_odd| {
        (0..trials).filter(|&trial| looks_odd(is_odd, trial)).count() as f64 / trials as f64
    };
    let margin = |share: f64| 3.3 * (share * (1.0 - share) / trials as f64).sqrt();
    let (odd, usual) = (share(true), share(false));
    ((odd - margin(odd)) / (usual + margin(usual))).ln()
}

/// A window of two sensitive numbers, a sensitive category and a public number. The odd record
/// differs from the usual one in all three sensitive fields.
struct Window {
    rows: Vec<Row>,
    texts: Vec<Option<Text>>,
    columns: Vec<Column>,
    bins: Vec<Bins>,
}

/// The pay and the job of a record. Its second number is its pay too.
type Person = (f64, Option<&'static str>);

const USUAL: Person = (5.0, Some("clerk"));

impl Window {
    fn new(people: impl Iterator<Item = Person>) -> Self {
        let row = |(pay, job): Person| {
            (Row::from([pay, pay, job.map_or(f64::NAN, category_code), 0.0]), job.map(Text::from))
        };
        let (rows, texts) = people.map(row).unzip();
        let domains =
            [Domain::OpenNumber, Domain::OpenNumber, Domain::OpenCategory, Domain::PublicNumber];
        let number = Bins::Edges(vec![f64::MIN, 0.0, 10.0, 20.0, f64::MAX]);
        let bins = vec![
            number.clone(),
            number,
            Bins::Categories(vec![category_code("nurse")]),
            Bins::Edges(vec![0.0, 1.0]),
        ];
        Self {
            rows,
            texts,
            columns: domains.map(|domain| Column { name: String::new(), domain }).to_vec(),
            bins,
        }
    }

    /// The bin above the range of each number is closed.
    fn raw(&self, budget: Budget, trial: usize) -> RawWindow<'_> {
        let closed = vec![vec![(Outside::Beyond, vec![3])]; 2];
        RawWindow::new(
            (&self.rows, &self.texts),
            (&self.columns, &self.bins, closed),
            budget,
            key(0).noise(trial as u64),
        )
    }
}

/// Pays from 10 to 20 are in column 1, and all others in column 0. The usual records are in row 0.
fn grid(field: usize, context: Context) -> Grid {
    let mut rows = match context {
        Context::None => vec![0],
        Context::One(_) => vec![0, 1],
        Context::Two(..) => vec![1; 10],
    };
    rows[usize::from(matches!(context, Context::Two(..)))] = 0;
    Grid { field, context, rows, layers: 1, columns: vec![0, 0, 1, 0, 0] }
}

/// The noisy counts of the odd record's cell and of the usual one's.
fn cells(measured: &Measurement, (pay, job): Person) -> [i64; 2] {
    match measured {
        Measurement::Table(table) if pay >= 20.0 => [table.apart[0].2, table.counts[0]],
        // As a context, the first number takes the odd record to the next row.
        Measurement::Table(table) if matches!(table.grid.context, Context::Two(..)) => {
            [table.counts[3], table.counts[0]]
        }
        Measurement::Table(table) => [table.counts[1], table.counts[0]],
        Measurement::Magnitudes { counts, missing, .. } => {
            let of =
                |pay: f64| if pay.is_nan() { *missing } else { counts[magnitudes::cell_of(pay)] };
            [of(pay), of(USUAL.0)]
        }
        Measurement::Values { known, found, missing, .. } => {
            [if job.is_some() { known[0] } else { *missing }, found.first().map_or(0, |it| it.1)]
        }
        // One record's value is not published, so only the count that it left can show it.
        Measurement::Spikes { found, .. } => [i64::MAX, found.first().map_or(0, |it| it.1)],
        // The usual records add -1 to every sum, and the odd one 1. A sum that has risen by 2 or
        // more is reported as a record in the odd cell.
        Measurement::Halves { surplus, .. } => [rise(*surplus), 0],
        Measurement::Sums { sums, .. } => [sums.iter().map(|&sum| rise(sum)).min().unwrap_or(0), 0],
    }
}

fn rise(sum: f32) -> i64 {
    ((sum + (OTHERS + 1) as f32) / 2.0).floor() as i64
}

fn halves(fields: &[usize]) -> Vec<(usize, Vec<bool>)> {
    fields.iter().map(|&field| (field, vec![false, false, true, true, false])).collect()
}

/// Sums this many probes of each field, to which a record adds `size` if it is odd, and otherwise minus that.
fn sums(raw: RawWindow, counts: &[usize], size: f32) -> Vec<Measurement> {
    let probes = |(field, &count)| Probes { field, weights: Vec::new(), starts: vec![0.0; count] };
    let all = counts.iter().enumerate().map(probes).collect();
    raw.sum_probes(all, |_, bins, out| out.fill(if bins[0] == 2 { size } else { -size }))
}

/// A kind of measurement: its name, the odd record, the share of epsilon that its counts may show, and
/// how a window is spent on it.
type Kind = (&'static str, Person, f64, fn(RawWindow) -> Vec<Measurement>);

fn only(grid: Grid) -> Candidates {
    let expected = vec![0.0; grid.rows.len() * grid.columns.len()];
    let rows = (0..grid.rows.len() as u8).collect();
    Candidates { rows, of_partner: expected.clone(), expected, grids: vec![grid], bonus: 0.0 }
}

const NEAR: Person = (15.0, Some("nurse"));
const OUTLIER: Person = (2.43e6, None);
const KINDS: [Kind; 18] = [
    ("a field by itself", NEAR, 1.0, |raw| raw.count_all(vec![grid(0, Context::None)])),
    ("a table with a context", NEAR, 1.0, |raw| raw.count_all(vec![grid(0, Context::One(3))])),
    ("a table of three columns", NEAR, 1.0, |raw| raw.count_all(vec![grid(1, Context::Two(0, 3))])),
    ("two tables in one window", NEAR, 1.0, |raw| {
        raw.count_all(vec![grid(0, Context::None), grid(1, Context::None)])
    }),
    ("an outlier beside a table", OUTLIER, 1.0, |raw| {
        raw.count_all(vec![grid(0, Context::One(3))])
    }),
    ("a picked table", NEAR, 0.7, |raw| {
        vec![raw.count_worst(None, vec![only(grid(0, Context::One(3)))]).0]
    }),
    ("the halves of a field", NEAR, 1.0, |raw| raw.compare_halves(halves(&[0]))),
    ("the halves of two fields", NEAR, 1.0, |raw| raw.compare_halves(halves(&[0, 1]))),
    ("one probe", NEAR, 1.0, |raw| sums(raw, &[1], 1.0)),
    ("three probes", NEAR, 1.0, |raw| sums(raw, &[3], 1.0)),
    ("the probes of two fields", NEAR, 1.0, |raw| sums(raw, &[1, 1], 1.0)),
    ("a probe whose addends are too large", NEAR, 1.0, |raw| sums(raw, &[1], 1e9)),
    ("an outlier in the survey of a range", OUTLIER, 1.0, |raw| raw.survey(&[0])),
    ("a missing value in the survey of a range", (f64::NAN, None), 1.0, |raw| raw.survey(&[0])),
    ("a known value in the survey of a category", NEAR, 1.0, |raw| raw.survey(&[2])),
    ("a missing value in the survey of a category", OUTLIER, 1.0, |raw| raw.survey(&[2])),
    ("two surveys in one window", OUTLIER, 1.0, |raw| raw.survey(&[0, 2])),
    ("the survey of common values", OUTLIER, 0.5, |raw| vec![raw.count_spikes(0)]),
];

fn epsilon_at_least((_, odd, _, spend): Kind, epsilon: f64) -> f64 {
    let window = |last| Window::new((0..OTHERS).map(|_| USUAL).chain([last]));
    // This delta lets the usual value pass the threshold in so small a window.
    let (windows, budget) =
        ([window(USUAL), window(odd)], Budget { delta: 1e-3, ..budget(epsilon) });
    lower_bound(2000, |is_odd, trial| {
        let measured = spend(windows[usize::from(is_odd)].raw(budget, trial));
        measured
            .iter()
            .map(|it| cells(it, odd))
            .all(|[of_odd, of_usual]| of_odd >= 1 && of_usual <= OTHERS)
    })
}

#[test]
fn no_kind_of_measurement_shows_more_than_its_epsilon_and_each_would_with_twice_the_budget() {
    for kind @ (name, _, share, _) in KINDS {
        let (found, doubled) = (epsilon_at_least(kind, 1.0), epsilon_at_least(kind, 2.0));
        assert!(found <= share && doubled > share, "{name}: {found}, {doubled}");
    }
}

#[test]
fn a_pick_shows_no_more_than_its_part_of_epsilon_and_would_with_twice_the_budget() {
    // The odd record takes the window 2 further from one table's expected counts, and 2 nearer to the other's.
    let expecting = |field, counts: [f32; 2]| Candidates {
        expected: vec![0.0, counts[0], counts[1], 0.0, 0.0],
        ..only(grid(field, Context::None))
    };
    let window = |last| Window::new([USUAL, NEAR].repeat(5).into_iter().chain([last]));
    let windows = [window(USUAL), window(NEAR)];
    let [found, doubled] = [1.0, 2.0].map(|epsilon| {
        lower_bound(20_000, |is_odd, trial| {
            let candidates = vec![expecting(0, [7.0, 4.0]), expecting(1, [3.0, 8.0])];
            let raw = windows[usize::from(is_odd)].raw(budget(epsilon), trial);
            let (picked, _) = raw.count_worst(None, candidates);
            picked.field_and_variance().0 == 0
        })
    });
    assert!(found <= 0.3 && doubled > 0.3, "{found}, {doubled}");
}

#[test]
fn a_pick_for_two_labels_shows_no_more_than_epsilon_of_either_and_would_with_twice_the_budget() {
    let steady = Window::new([USUAL, NEAR].repeat(5).into_iter().chain([USUAL]));
    let window = |last| Window::new([USUAL, NEAR].repeat(5).into_iter().chain([last]));
    let windows = [window(USUAL), window(NEAR)];
    for is_partner in [false, true] {
        // The steady window is as the model expects it, and the other as in the test above.
        let expecting = |field, counts: [f32; 2]| {
            let mut both = [counts, [6.0, 5.0]].map(|it| vec![0.0, it[0], it[1], 0.0, 0.0]);
            both.rotate_left(usize::from(is_partner));
            let [expected, of_partner] = both;
            Candidates { expected, of_partner, ..only(grid(field, Context::None)) }
        };
        let measure = |epsilon, is_odd: bool, trial: usize| {
            let candidates = vec![expecting(0, [10.0, 1.0]), expecting(1, [0.0, 11.0])];
            let raw = windows[usize::from(is_odd)].raw(budget(epsilon), 2 * trial);
            let other = steady.raw(budget(epsilon), 2 * trial + 1);
            match is_partner {
                true => other.count_worst(Some(raw), candidates).1.expect("there is a partner"),
                false => raw.count_worst(Some(other), candidates).0,
            }
        };
        let [pick, counts] = [(20_000, 0.3), (3000, 0.7)];
        for (trials, share) in [pick, counts] {
            let looks_odd = |measured: Measurement| match (trials, share) == pick {
                true => measured.field_and_variance().0 == 0,
                false => matches!(cells(&measured, NEAR), [near, usual] if near > 5 && usual < 6),
            };
            let [found, doubled] = [1.0, 2.0].map(|epsilon| {
                lower_bound(trials, |is_odd, trial| looks_odd(measure(epsilon, is_odd, trial)))
            });
            assert!(found <= share && doubled > share, "{is_partner}, {share}: {found}, {doubled}");
        }
    }
}

#[test]
fn one_record_moves_a_score_by_at_most_two_whatever_the_model_expects() {
    const CELLS: usize = 6;
    let (dice, mut most) = (&mut ChaCha8Rng::seed_from_u64(1), [0, 0]);
    for _ in 0..5000 {
        let expected = [0; 2].map(|_| {
            let scale = [0.0, 0.01, 5.0, 500.0][dice.random_range(0..4)];
            [0; CELLS].map(|_| scale * dice.random::<f32>())
        });
        let before = [0; 2].map(|_| [0; CELLS].map(|_| dice.random_range(1..100)));
        let (mut after, window) = (before, dice.random_range(0..2));
        after[window][dice.random_range(0..CELLS)] -= 1;
        after[window][dice.random_range(0..CELLS)] += 1;
        let scores = |counts: [[i64; CELLS]; 2]| {
            let of =
                |nth: usize| Counted { counts: counts[nth].into(), expected: expected[nth].into() };
            [score::of_one(of(window), 16.0), score::of_two([of(0), of(1)], 3, 16.0)]
        };
        let (before, after) = (scores(before), scores(after));
        most = [0, 1].map(|nth| most[nth].max((after[nth] - before[nth]).abs()));
    }
    assert_eq!(most, [2 * UNIT; 2]);
}

/// Through a whole synthesizer, whose first window the odd record ends. It is held `copies` times.
fn epsilon_of_stream_at_least(epsilon: f64, copies: usize) -> f64 {
    let schema = Schema::new(vec![sex()]).unwrap();
    let of = |sex| Record { label: Some("yes".into()), ..record(&[], sex) };
    let (mut synthesis, mut others) = (fresh(&schema, epsilon), 0);
    let stored = loop {
        let before = bytes(&synthesis);
        push(&mut synthesis, &of("m"), &key(0), 0);
        if synthesis.measure(&key(0)).is_some() {
            break before;
        }
        others += 1;
    };
    lower_bound(3000, |is_odd, trial| {
        let mut synthesis: Synthesis = postcard::from_bytes(&stored).unwrap();
        synthesis.adopt(&schema, budget(epsilon));
        (0..copies).for_each(|_| {
            _ = push(&mut synthesis, &of(SEXES[usize::from(!is_odd)]), &key(trial), 0)
        });
        let spent = synthesis.measure(&key(trial)).unwrap();
        let Measurement::Table(table) = &spent.measurements[0] else { panic!("a table is first") };
        let [women, men] = [0, 1].map(|bin| table.counts[table.grid.columns[bin] as usize]);
        women >= copies as i64 && men <= others
    })
}

#[test]
fn a_stream_shows_no_more_than_epsilon_and_would_with_twice_the_budget_or_a_record_measured_twice()
{
    let found = [(1.0, 1), (2.0, 1), (1.0, 2)]
        .map(|(epsilon, copies)| epsilon_of_stream_at_least(epsilon, copies));
    assert!(found[0] <= 1.0 && found[1] > 1.0 && found[2] > 1.0, "{found:?}");
}

#[test]
fn a_value_of_one_record_is_published_less_often_than_delta() {
    const WINDOWS: usize = 200;
    const RECORDS: usize = 256;
    let mut window = Window::new((0..RECORDS).map(|own| (own as f64, Some(""))));
    window.texts = (0..RECORDS).map(|own| Some(own.to_string().into())).collect();
    let surveys: [fn(RawWindow) -> Measurement; 2] =
        [|raw| raw.survey(&[2]).remove(0), |raw| raw.count_spikes(0)];
    for survey in surveys {
        let published = |delta: f64| {
            let found = |trial| match survey(window.raw(Budget { delta, ..budget(1.0) }, trial)) {
                Measurement::Values { found, .. } => found.len(),
                Measurement::Spikes { found, .. } => found.len(),
                _ => panic!("only these two surveys publish values"),
            };
            (0..WINDOWS).map(found).sum::<usize>() as f64 / (WINDOWS * RECORDS) as f64
        };
        // At this delta the noise must pass 10, which it does in 0.25 % of the cases: 130 of these
        // 51,200 values, give or take 12.
        assert_eq!(measure::threshold(1.0, 0.01), 11);
        assert!((0.0015..0.0035).contains(&published(0.01)), "{}", published(0.01));
        assert_eq!(published(DEFAULT_DELTA), 0.0);
    }
}
