//! A generated table that is like a real one: skewed numbers, categories of unequal size, and an
//! outcome that rests a little on most fields. No small set of rules captures it, so the experts
//! answer all the time.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use scarpd_core::record::{Field, FieldType, Record, Schema};

const NUMBERS: [&str; 7] = ["age", "income", "amount", "term", "debt", "years_in_job", "enquiries"];
/// The first two numbers are sensitive, and have these ranges.
const RANGES: [[f64; 2]; 2] = [[18.0, 80.0], [0.0, 200_000.0]];
/// Each category's name, its number of values, and the strength of its effect on the outcome.
const CATEGORIES: [(&str, usize, f64); 7] = [
    ("employment", 7, 0.6),
    ("education", 12, 0.5),
    ("occupation", 16, 0.7),
    ("housing", 4, 0.5),
    ("purpose", 9, 0.4),
    ("channel", 3, 0.0),
    ("region", 40, 0.2),
];

pub struct Applicants(ChaCha8Rng);

impl Applicants {
    pub fn new() -> Self {
        Self(ChaCha8Rng::seed_from_u64(1))
    }

    pub fn schema() -> Schema {
        let numbers = NUMBERS.iter().enumerate().map(|(nth, &name)| {
            let range = RANGES.get(nth).copied();
            Field { sensitive: range.is_some(), range, ..Field::new(name, FieldType::Number) }
        });
        let categories = CATEGORIES.map(|(name, ..)| Field::new(name, FieldType::Category));
        Schema::new(numbers.chain(categories).collect()).expect("the names differ")
    }

    pub fn next(&mut self, record: &mut Record) {
        let dice = &mut self.0;
        // Each is bell-shaped, with a standard deviation of 1.
        let [age, luck, amount, term, debt, job, enquiries] =
            [(); 7].map(|()| (0..3).map(|_| dice.random_range(-1.0..1.0)).sum::<f64>());
        let income = 0.4 * age + 0.9 * luck;
        let numbers = [
            (42.0 + 9.0 * age).max(18.0),
            (45_000.0 * (0.45 * income).exp()).min(200_000.0),
            12_000.0 * (0.7 * amount).exp(),
            6.0 * (6.5 + 1.8 * term).round(),
            (9000.0 * (debt + 0.5)).max(0.0),
            5.0 * (0.6 * job).exp(),
            (1.5 + 1.4 * enquiries).max(0.0),
        ];
        record.values.numbers = numbers.map(f64::round).into();
        let mut log_odds = -2.2 - 0.6 * income + 0.25 * age * age + 0.5 * amount + 0.3 * term
            - 0.4 * job
            + 0.4 * enquiries.max(-1.0)
            + 0.6 * (debt + 0.5).max(0.0) * f64::from(amount > 0.0);
        record.values.categories.clear();
        for (name, count, strength) in CATEGORIES {
            let value = (dice.random::<f64>().powi(2) * count as f64) as usize;
            log_odds += strength * (2.4 * (value + count) as f64).sin();
            record.values.categories.push(Some(format!("{name}-{value}").into()));
        }
        let is_positive = dice.random_bool(1.0 / (1.0 + (-log_odds).exp()));
        record.label = Some(if is_positive { "default" } else { "repaid" }.into());
    }
}
