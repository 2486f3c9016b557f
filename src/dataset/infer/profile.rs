//! What one column's sampled values are like, and so what the column is good for.

use foldhash::HashMap;
use unicode_normalization::UnicodeNormalization;

use crate::dataset::table::Declared;
use crate::record::{Text, limits};

/// Fewer values than this say nothing by being all different.
const ENOUGH: usize = 20;
const BEFORE_A_PERSONS_NAME: [&str; 13] = [
    "full",
    "first",
    "middle",
    "last",
    "given",
    "family",
    "user",
    "customer",
    "client",
    "employee",
    "patient",
    "applicant",
    "contact",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Number,
    Category,
    /// Named as an id, or numbering the rows.
    Id,
    /// Another value in nearly every row, as names and account numbers have.
    Identifying,
    Date,
    FreeText,
    /// Numbers whose units or spelling differ from row to row.
    UntidyNumbers,
    List,
    Empty,
}

impl Role {
    /// Completes "it holds ...".
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Number => "numbers",
            Self::Category => "categories",
            Self::Id => "ids",
            Self::Identifying => "values that can identify a person or a record",
            Self::Date => "dates or times",
            Self::FreeText => "free text",
            Self::UntidyNumbers => "numbers mixed with text or with several units",
            Self::List => "lists",
            Self::Empty => "no value in the sample",
        }
    }
}

#[derive(Default)]
pub struct Profile {
    pub name: String,
    /// The keys that lead to a JSON value. A column has none.
    pub keys: Vec<String>,
    pub declared: Option<Declared>,
    pub lists: usize,
    /// Each text, with the line on which it first stood.
    texts: HashMap<Text, u64>,
    present: usize,
    numbers: usize,
    /// Values that are missing if the column holds numbers, such as "none".
    blanks: usize,
    /// Values with a digit in them that are no numbers.
    near_numbers: usize,
    whole: usize,
    zero_padded: usize,
    /// Numbers that are one more than the number before.
    steps: usize,
    last: f64,
    extent: Option<[f64; 2]>,
    dates: usize,
    addresses: usize,
    wordy: usize,
    longest: usize,
}

impl Profile {
    pub fn new(name: String, keys: Vec<String>, declared: Option<Declared>) -> Self {
        Self { name, keys, declared, last: f64::NAN, ..Self::default() }
    }

    /// `number` is the value read as a number, NaN if it would then be missing.
    pub fn add(&mut self, text: &str, number: Option<f64>, line: u64) {
        self.present += 1;
        self.longest = self.longest.max(text.len());
        if !self.texts.contains_key(text) {
            self.texts.insert(text.into(), line);
        }
        match number {
            Some(number) if number.is_nan() => self.blanks += 1,
            Some(number) => {
                self.numbers += 1;
                self.whole += usize::from(number.fract() == 0.0);
                self.steps += usize::from(number == self.last + 1.0);
                let is_digits = || text.bytes().all(|byte| byte.is_ascii_digit());
                self.zero_padded +=
                    usize::from(text.len() > 3 && text.starts_with('0') && is_digits());
                self.last = number;
                if number.abs() <= limits::MAGNITUDE {
                    let [low, high] = self.extent.unwrap_or([number; 2]);
                    self.extent = Some([low.min(number), high.max(number)]);
                }
            }
            None => {
                self.dates += usize::from(is_date(text));
                self.addresses += usize::from(text.contains('@') && text.contains('.'));
                self.wordy += usize::from(text.split_whitespace().nth(3).is_some());
                let digits = text.chars().filter(|c| c.is_numeric()).count();
                let starts_as_one = !text.starts_with(char::is_alphabetic);
                self.near_numbers += usize::from(digits > 0 && starts_as_one);
            }
        }
    }

    pub fn distinct(&self) -> usize {
        self.texts.len()
    }

    /// The values that are neither numbers nor marks for a missing one.
    pub fn strays(&self) -> usize {
        self.present - self.blanks - self.numbers
    }

    pub fn is_mostly_numbers(&self) -> bool {
        self.numbers > self.strays()
    }

    pub fn is_named_as_id(&self) -> bool {
        words(&self.name).last().is_some_and(|word| ["id", "uuid", "guid"].contains(&word.as_str()))
    }

    pub fn role(&self) -> Role {
        let words = words(&self.name);
        let has_word = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
        let ends_in =
            |list: &[&str]| words.last().is_some_and(|word| list.contains(&word.as_str()));
        let most = |count: usize| count * 2 > self.present;
        let all_differ = self.present >= ENOUGH && self.distinct() * 10 >= self.present * 9;
        let varied = most(self.distinct());
        let [low, high] = self.extent.unwrap_or_default();
        let all_whole = self.whole == self.present - self.blanks && self.whole > 0;

        let is_time = has_word(&["date", "timestamp", "datetime", "ts", "dob", "birthdate"]);
        let may_be_time = ends_in(&["time", "at", "created", "updated", "ms", "epoch"]);
        // A spreadsheet's count of days since 1900, from 1927 to 2064.
        let is_serial_day = low >= 1e4
            && high < 6e4
            && (ends_in(&["at", "on", "day", "since", "start", "end"])
                || has_word(&[
                    "created", "updated", "opened", "closed", "joined", "hired", "born", "birth",
                    "birthday",
                ]));
        let is_of_a_person = has_word(&["ssn", "iban", "passport", "phone", "email", "address"])
            || ends_in(&["surname", "firstname", "lastname", "fullname", "username"])
            || ends_in(&["name"]) && (words.len() == 1 || has_word(&BEFORE_A_PERSONS_NAME));
        // People's names repeat in a large file. So do departments', which are worth learning from.
        let is_personal = is_of_a_person && self.distinct() > ENOUGH
            || (is_of_a_person || ends_in(&["name", "account"])) && varied;
        // "3+" among 0, 1 and 2 is one more category. "oops" among prices is a slip.
        let strays_are_slips = self.strays() * 100 < self.numbers
            || self.strays() * 4 <= self.numbers && (self.distinct() > 12 || varied);
        match self.declared {
            Some(Declared::Category) => Role::Category,
            Some(Declared::Date) => Role::Date,
            _ if self.lists > self.present => Role::List,
            _ if self.present == 0 => Role::Empty,
            _ if self.is_named_as_id() && self.longest <= limits::TEXT_BYTES => Role::Id,
            _ if most(self.dates) => Role::Date,
            _ if is_time && low >= 1e4 || may_be_time && low >= 1e9 || is_serial_day => Role::Date,
            _ if all_differ && all_whole && self.steps * 10 >= self.present * 9 => Role::Id,
            _ if most(self.addresses) => Role::Identifying,
            _ if is_personal && (self.numbers == 0 || low >= 1e5) => Role::Identifying,
            _ if all_differ && all_whole && low >= 1e8 && high < low * 10.0 => Role::Identifying,
            Some(Declared::Number) => Role::Number,
            _ if self.numbers > 0 && self.zero_padded == 0 && strays_are_slips => Role::Number,
            _ if self.longest > limits::TEXT_BYTES || most(self.wordy) && varied => Role::FreeText,
            _ if !(all_differ || varied && self.distinct() > 100) => Role::Category,
            _ if self.zero_padded == 0 && most(self.numbers + self.near_numbers) => {
                Role::UntidyNumbers
            }
            _ => Role::Identifying,
        }
    }

    /// Round numbers around the sample. With `strictly`, neither is one of its values, unless 0.
    pub fn range(&self, strictly: bool) -> Option<[f64; 2]> {
        let [low, high] = self.extent?;
        let span = if high > low { high - low } else { low.abs().max(1.0) };
        let power = (span / 2.0).log10().floor().max(-300.0) as i32;
        let step = 10f64.powi(power);
        let round = |steps: f64| format!("{steps}e{power}").parse().unwrap_or(steps * step);
        let (mut below, mut above) = ((low / step).floor(), (high / step).ceil());
        if round(below) > low || strictly && low != 0.0 && round(below) == low {
            below -= 1.0;
        }
        if round(above) < high || (strictly || below == above) && round(above) == high {
            above += 1.0;
        }
        Some([round(below).max(-limits::MAGNITUDE), round(above).min(limits::MAGNITUDE)])
    }

    /// The first two lines whose values differ, though only in how they are typed.
    pub fn near_repeat(&self) -> Option<[u64; 2]> {
        let mut texts: Vec<_> = self.texts.iter().collect();
        texts.sort_unstable_by_key(|(_, line)| **line);
        let mut seen = HashMap::default();
        texts.into_iter().filter(|(text, _)| text.len() > 1).find_map(|(text, &line)| {
            let plain = text.trim().trim_end_matches('.').nfkc().collect::<String>().to_lowercase();
            seen.insert(plain, line).map(|earlier| [earlier, line])
        })
    }
}

/// The words of `loan_id`, `loanId` or `Loan ID`, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for letter in name.chars() {
        if after_lower && letter.is_uppercase() {
            spaced.push(' ');
        }
        after_lower = letter.is_lowercase();
        spaced.push(if letter.is_alphanumeric() { letter } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// Only whether it is one: which day it means never matters here.
fn is_date(text: &str) -> bool {
    const MONTHS: [&str; 12] =
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    if text.len() > 40 || !text.contains(['-', '/', '.', ':', ' ']) {
        return false;
    }
    let runs = text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty());
    let lengths: Vec<usize> = runs.map(str::len).collect();
    let is_month = |word: &str| {
        word.get(..3)
            .is_some_and(|start| MONTHS.iter().any(|month| month.eq_ignore_ascii_case(start)))
    };
    if text.split(|c: char| !c.is_alphabetic()).any(is_month) {
        return matches!(lengths[..], [1 | 2, 2 | 4, ..] | [4, 1 | 2, ..]);
    }
    text.starts_with(|c: char| c.is_ascii_digit())
        && match lengths[..] {
            [4, 1 | 2, 1 | 2, ..] | [1 | 2, 1 | 2, 2 | 4, ..] => true,
            [1 | 2, 2] => text.contains(':'),
            _ => false,
        }
}
