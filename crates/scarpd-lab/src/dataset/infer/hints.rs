//! What the user says of the columns, which overrules what their values suggest.

use scarpd_core::record::{DeclaredType, Direction, pointer_keys};

#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub sensitive: Vec<String>,
    pub numbers: Vec<String>,
    pub categories: Vec<String>,
    pub ids: Vec<String>,
    pub times: Vec<String>,
    pub ignore: Vec<String>,
    pub public: Vec<String>,
    pub protected: Vec<String>,
    pub increasing: Vec<String>,
    pub decreasing: Vec<String>,
    pub required: Vec<String>,
    /// The columns that hold base64-encoded decimals, each with its decimal scale.
    pub scales: Vec<(String, i32)>,
    /// Treats the whole message as the record, even if it looks like an envelope.
    pub no_envelope: bool,
    /// Whether the perturbation method can hide a categorical field.
    pub hides_categories: bool,
    /// Whether to hash ids, and to hide the columns that reveal a sensitive column.
    pub protects: bool,
}

impl Hints {
    /// For each option that sets a type: the option, the columns that it names, and the type. A
    /// type of None leaves those columns out.
    pub fn types(&self) -> [(&'static str, &[String], Option<DeclaredType>); 5] {
        [
            ("--number", &self.numbers, Some(DeclaredType::Number)),
            ("--category", &self.categories, Some(DeclaredType::Category)),
            ("--id", &self.ids, Some(DeclaredType::Id)),
            ("--time", &self.times, Some(DeclaredType::Time)),
            ("--ignore", &self.ignore, None),
        ]
    }

    /// For each option that makes fields monotone: the option, the columns that it names, and their
    /// direction.
    pub fn directions(&self) -> [(&'static str, &[String], Direction); 2] {
        [
            ("--increasing", &self.increasing, Direction::Increasing),
            ("--decreasing", &self.decreasing, Direction::Decreasing),
        ]
    }

    /// The names of the columns that the user wants to have.
    pub(super) fn wanted(&self) -> Vec<&String> {
        let lists = [
            &self.sensitive,
            &self.numbers,
            &self.categories,
            &self.ids,
            &self.times,
            &self.public,
            &self.protected,
            &self.increasing,
            &self.decreasing,
            &self.required,
        ];
        lists.into_iter().flatten().collect()
    }

    /// The scale given for a column. It matches names loosely, because the sample is taken before
    /// the options' names have been matched with the columns.
    pub(super) fn scale_of(&self, column: &str) -> Option<i32> {
        let is_it = |name: &str| {
            let [one, other] = [name, column].map(|it| format!(".{}", pointer_keys(it).join(".")));
            one.ends_with(&other) || other.ends_with(&one)
        };
        self.scales.iter().find(|(name, _)| is_it(name)).map(|(_, scale)| *scale)
    }
}
