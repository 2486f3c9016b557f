//! What a column's name suggests about its content. The name is used only to choose between equally
//! plausible types, or to leave out a column that may identify someone.

use crate::dataset::names::same_name;

/// Each list is of words, separated by spaces.
const PEOPLE: &str = "user customer client employee patient applicant contact person member \
                      account borrower student driver owner device";
const NAME_PARTS: &str = "full first middle last given family maiden";
const WHOLE_NAMES: &str = "surname firstname lastname fullname username";
const DOCUMENTS: &str = "ssn iban passport";
const CONTACTS: &str = "phone mobile telephone email address street";
const REGIONS: &str = "state country region province county city town type kind domain";
const EVENTS: &str = "created updated opened closed joined hired start end since at on dt date \
                      datetime time timestamp ts ms epoch";
const AMOUNTS: &str = "amount income salary balance price pay cost total fee revenue sales value";
const PROTECTED: &str = "sex gender race racial ethnicity ethnic religion religious disability \
                         marital married marriage nationality citizenship pregnant pregnancy \
                         sexual veteran";
const VERSIONS: &str = "old new prev previous prior before after last original orig current raw";

pub struct Name {
    /// The words of `loan_id`, `loanId` or `Loan ID`, in lower case.
    words: Vec<String>,
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|one| one == word)
}

impl Name {
    pub fn new(name: &str) -> Self {
        let mut spaced = String::new();
        let mut after_lower = false;
        for letter in name.chars() {
            if after_lower && letter.is_uppercase() {
                spaced.push(' ');
            }
            after_lower = letter.is_lowercase();
            spaced.push(if letter.is_alphanumeric() { letter } else { ' ' });
        }
        Self { words: spaced.split_whitespace().map(str::to_lowercase).collect() }
    }

    fn has(&self, list: &str) -> bool {
        self.words.iter().any(|word| is_in(list, word))
    }

    fn ends_in(&self, list: &str) -> bool {
        self.words.last().is_some_and(|word| is_in(list, word))
    }

    pub fn is_id(&self) -> bool {
        self.ends_in("id uuid guid")
    }

    /// The column of row labels that R, pandas and Dask write, in CSV or in Parquet.
    pub fn is_index(&self) -> bool {
        let name = self.words.join(" ");
        ["row names", "column1", "unnamed 0", "null dask index"].contains(&name.as_str())
            || name.starts_with("index level ")
    }

    pub fn is_person_s_id(&self) -> bool {
        self.is_id() && (self.has(PEOPLE) || self.words.len() == 1)
    }

    /// Whether the name stands for a person, such as `customer` or `customer_no`.
    pub fn is_person(&self) -> bool {
        let is_plain = |word: &String| is_in(PEOPLE, word) || is_in("id no nr key code", word);
        self.has(PEOPLE) && self.words.iter().all(is_plain)
    }

    /// Whether the name suggests an identifier that a government or a bank issues to one person.
    pub fn is_document(&self) -> bool {
        self.has(DOCUMENTS) && !self.ends_in(REGIONS)
            || self.has("national tax social card") && self.ends_in("id number no security")
    }

    /// Whether the column's name suggests a person's name or contact details.
    pub fn is_personal(&self) -> bool {
        let is_name =
            self.has("name") && (self.words.len() == 1 || self.has(NAME_PARTS) || self.has(PEOPLE));
        (is_name || self.ends_in(WHOLE_NAMES) || self.has(CONTACTS)) && !self.ends_in(REGIONS)
    }

    pub fn may_be_personal(&self) -> bool {
        self.ends_in("name account")
    }

    pub fn is_birth_date(&self) -> bool {
        let is_when =
            self.has("date day year yr month time dt on at") || self.ends_in("born birth");
        self.has("dob yob birthdate birthday birthyear dateofbirth")
            || self.has("birth born") && is_when && !self.has("place country city sex age weight")
    }

    /// Whether the name is that of an attribute which laws against discrimination often protect.
    /// `age` and `applicant_age` are, and `account_age` is not.
    pub fn is_protected_attribute(&self) -> bool {
        let goes_with_age = |word: &String| {
            is_in("age in of years yrs group band range", word)
                || is_in(PEOPLE, word) && !is_in("account device", word)
        };
        self.has(PROTECTED)
            || self.has("age") && self.words.iter().all(goes_with_age)
            || self.has("native national") && self.ends_in("country origin")
    }

    pub fn is_postcode(&self) -> bool {
        let mut stems = self.words.iter().map(|word| word.trim_end_matches(char::is_numeric));
        stems.any(|stem| is_in("zip zipcode postcode postalcode postal plz pincode", stem))
            || self.has("post pin") && self.ends_in("code")
    }

    pub fn is_coordinate(&self) -> bool {
        self.has("lat lon lng latitude longitude") || self.words == ["long"]
    }

    /// Whether the name could be that of a duration, such as `response_time`.
    pub fn may_be_duration(&self) -> bool {
        self.ends_in("time ms")
    }

    /// Whether the name suggests a point in time. `opened` and `start_date` do, but
    /// `balance_at_end` and `year_to_date` do not.
    pub fn is_time(&self) -> bool {
        let is_sum = self.words.windows(2).any(|pair| pair == ["to", "date"]) || self.has(AMOUNTS);
        let starts_as_one = self.words.first().is_some_and(|word| word == "date");
        self.ends_in("date") && !self.has("to")
            || (self.ends_in(EVENTS) || starts_as_one) && !is_sum
    }
}

/// Whether the column `other` may hold a sensitive column's value again, as `before.salary` and
/// `old_salary` do beside `salary`.
pub fn shares_key(sensitive: &str, other: &str) -> bool {
    let bare = |key: &str| {
        let words = Name::new(key).words;
        let kept: String = words.iter().filter(|word| !is_in(VERSIONS, word)).cloned().collect();
        if kept.is_empty() { words.concat() } else { kept }
    };
    let key = bare(sensitive.rsplit(['.', '/']).next().unwrap_or_default());
    !key.is_empty() && other.split(['.', '/']).any(|one| same_name(&bare(one), &key))
}
