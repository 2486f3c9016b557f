//! `scarpd statement`

use std::io::{self, Write};

use scarpd_lab::statement::{self, Place};

use super::terminal::{heading, paragraph, table};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Statement {
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

impl Statement {
    pub fn run(self, settings: Settings) -> anyhow::Result<()> {
        let statement = of(settings.clone())?;
        let out = &mut io::stdout().lock();
        if self.json {
            return Ok(writeln!(out, "{}", serde_json::to_string(&statement)?)?);
        }
        Ok(print(out, &settings.kafka.application_id, &statement)?)
    }
}

pub fn of(mut settings: Settings) -> anyhow::Result<statement::Statement> {
    // The user may not be able to read the secret files, and a statement needs none.
    settings.kafka.property_files.clear();
    settings.kafka.oauth = None;
    settings.registry = None;
    let (cluster, roles) = (settings.cluster()?, settings.roles());
    Ok(statement::Statement::new(&settings.plan(&cluster)?, |topic| {
        let is_used = roles.iter().any(|&role| cluster.topics(role).contains(&topic));
        is_used.then(|| cluster.name(topic).to_owned())
    }))
}

fn print(
    out: &mut impl Write,
    application: &str,
    statement: &statement::Statement,
) -> io::Result<()> {
    let fields =
        statement.fields.iter().map(|field| vec![field.name.clone(), field.published.clone()]);
    let fields = table([vec!["Field".into(), "Published".into()]].into_iter().chain(fields), 0..0);
    let title = format!("What {application} publishes");
    let title = heading(&title);
    writeln!(out, "{title}\n{fields}\nNo other member of a record is published.")?;
    for (title, claim) in [
        ("The claim for each record", &statement.record),
        ("The claim for each person", &statement.person),
    ] {
        writeln!(out, "\n{}\n{}", heading(title), paragraph(&claim.words))?;
    }
    let places = statement.places.iter().map(|Place { topic, restricted, holds, until }| {
        vec![
            topic.clone(),
            if *restricted { "restricted" } else { "analysts" }.into(),
            holds.clone(),
            until.clone(),
        ]
    });
    let header = ["Topic", "For", "Holds", "Kept for"].map(String::from).to_vec();
    let places = table([header].into_iter().chain(places), 0..0);
    writeln!(out, "\n{}\n{places}", heading("Where a record's data stays"))?;
    writeln!(out, "\n{}", heading("What is not protected"))?;
    statement
        .not_protected
        .iter()
        .try_for_each(|words| writeln!(out, "{}", paragraph(format!("- {words}"))))
}
