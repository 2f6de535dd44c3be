//! Claims, which say which pipeline owns an output folder.
//!
//! Claims are numbered, and the one with the highest number is in force. Each is written by exclusive creation, so if
//! two processes try for the next number, exactly one gets it.

use std::collections::BTreeSet;

use arrow_schema::FieldRef;
use serde::{Deserialize, Serialize};

use super::folder::OutputFolder;
use super::json::{self, Stored};
use super::schema_source::{SchemaSource, StoredSchema};
use crate::batch::import::type_name;
use crate::error::{Error, Result};
use crate::pipeline::CheckedPipeline;
use crate::plan::{InputTable, Pins, Settings, content_hash};
use crate::sink::Mix;
use crate::store::{IfPresent, Location};

#[derive(Clone, Serialize, Deserialize)]
pub struct Claim {
    #[serde(skip)]
    number: u64,
    /// A hash of `settings` and of the output's columns. Every record that is written under this claim repeats it.
    pub fingerprint: String,
    /// The fingerprint without a mix's weights and total. `None` if the pipeline has neither.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    scan_fingerprint: Option<String>,
    /// An `[[input]]` table that joins the job later adds its own, and the fingerprint stays.
    pub settings: Settings,
    pub pins: Pins,
    /// Whether the user asked for other pipelines' output to be removed. Any later run may finish that removal.
    pub overwrite: bool,
    /// Whether it continues the job of the claim before it, with a wider schema or more pins. Other shards then go on
    /// under it, instead of failing.
    #[serde(default)]
    continues: bool,
    output_schema: StoredSchema,
    /// Later runs plan for this schema too, so that a new input which sorts first cannot change the output's schema.
    #[serde(rename = "model")]
    pub schema_source: SchemaSource,
}

impl Claim {
    /// The claim that would follow `previous`. It is not stored yet.
    pub fn new(
        previous: Option<&Self>,
        checked: &CheckedPipeline,
        schema_source: SchemaSource,
        overwrite: bool,
    ) -> Self {
        let number = previous.map_or(1, |previous| previous.number + 1);
        let (settings, pins) = (checked.plan.settings.clone(), checked.plan.pins.clone());
        let output_schema = StoredSchema(checked.sink.schema());
        let hash =
            |settings| content_hash(serde_json::json!([settings, output_schema.columns()]).to_string().as_bytes());
        let before_draws =
            Settings::from_iter(settings.clone().into_iter().filter(|(key, _)| !Mix::is_about_draws(key)));
        let (fingerprint, scan_fingerprint) =
            (hash(&settings), (before_draws != settings).then(|| hash(&before_draws)));
        Self {
            number,
            fingerprint,
            scan_fingerprint,
            settings,
            pins,
            overwrite,
            continues: false,
            output_schema,
            schema_source,
        }
    }

    /// The fingerprint in the keys of the passes before `mix`. It lets a mix with other weights reuse their results.
    pub fn scan_fingerprint(&self) -> &str {
        self.scan_fingerprint.as_ref().unwrap_or(&self.fingerprint)
    }

    /// A copy of this stored claim that continues it under the next number.
    pub fn next(&self) -> Self {
        Self { number: self.number + 1, continues: true, ..self.clone() }
    }

    /// Adapts this claim, which must not be stored yet, to a new plan of the same job.
    pub fn revised(&self, checked: &CheckedPipeline, schema_source: SchemaSource) -> Self {
        if self.differences(checked).is_empty() {
            let settings = self.settings.iter().chain(self.new_table_settings(checked));
            let settings = settings.map(|(key, value)| (key.clone(), value.clone())).collect();
            return Self { settings, pins: checked.plan.pins.clone(), schema_source, ..self.clone() };
        }
        // The files of the claim that it continues have the old schema, so they must go.
        let overwrite = self.overwrite || self.continues;
        Self { number: self.number, continues: self.continues, ..Self::new(None, checked, schema_source, overwrite) }
    }

    /// The settings of the `[[input]]` tables that this claim has not seen.
    pub fn new_table_settings<'a>(
        &self,
        checked: &'a CheckedPipeline,
    ) -> impl Iterator<Item = (&'a String, &'a String)> {
        let known = table_names(&self.settings);
        let is_new = move |key: &str| InputTable::of_setting(key).is_some_and(|(name, _)| !known.contains(name));
        checked.plan.settings.iter().filter(move |(key, _)| is_new(key))
    }

    /// Whether another process has since continued the job under a later claim.
    pub fn is_continued(&self, folder: &OutputFolder) -> Result<bool> {
        Ok(Self::latest(folder)?.is_some_and(|latest| latest.number > self.number && latest.continues))
    }

    /// The claim that is in force, if the folder has any.
    pub fn latest(folder: &OutputFolder) -> Result<Option<Self>> {
        let names = folder.metadata().join("claims").list_names(&folder.cancel)?;
        let numbers = names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok());
        let Some(number) = numbers.max() else { return Ok(None) };
        match json::read(&location(folder, number))? {
            Stored::Intact(claim) => Ok(Some(Self { number, ..claim })),
            Stored::Absent => Ok(None),
            Stored::Damaged(error) => Err(error.with_line(
                "Restore it from a copy, or move it away and run the pipeline that made the output: its files are kept.",
            )),
        }
    }

    /// Stores the claim. Returns false if another process took its number first.
    pub fn try_store(&self, folder: &OutputFolder) -> Result<bool> {
        folder.write_json(&location(folder, self.number), self, IfPresent::Keep)
    }

    /// The claim in force, if another process has taken this one's number since it was chosen.
    pub fn stored_instead(&self, folder: &OutputFolder) -> Result<Option<Self>> {
        Ok(Self::latest(folder)?.filter(|latest| latest.number >= self.number))
    }

    /// Fails if a later claim exists.
    pub fn check_in_force(&self, folder: &OutputFolder) -> Result<()> {
        match location(folder, self.number + 1).lookup()? {
            None => Ok(()),
            Some(_) => Err(Error::output(format!("a different pipeline took over {} during this run", folder.root))),
        }
    }

    /// How the output of `checked` would differ from this claim's, one line for each difference. With none, it is the
    /// same pipeline, even if it is written differently and so would get another fingerprint.
    ///
    /// Fingerprints are not compared for a second reason too: they include the names of Arrow's types, which a new
    /// release of Arrow may print differently.
    pub fn differences(&self, checked: &CheckedPipeline) -> Vec<String> {
        let plan = &checked.plan;
        let (columns_before, columns_now) =
            (self.output_schema.columns(), StoredSchema(checked.sink.schema()).columns());
        // Adding or removing an `[[input]]` table is like adding or removing files, unless it has a weight.
        let tables = [table_names(&self.settings), table_names(&plan.settings)];
        let comes_or_goes = |(name, key): (&str, &str)| {
            key != "weight"
                && tables.iter().all(|names| !names.is_empty())
                && tables.iter().any(|names| !names.contains(name))
        };
        let has_same_effect = |key: &str| {
            let before = self.settings.get(key);
            before == plan.settings.get(key)
                || plan.equivalent_settings.contains(&(key.to_owned(), before.cloned()))
                || InputTable::of_setting(key).is_some_and(comes_or_goes)
                // A list of columns does nothing but decide the output's schema.
                || (key.starts_with("output.columns.") && columns_before == columns_now)
        };
        let shown = |settings: &Settings, key| settings.get(key).map_or("not set".to_owned(), String::clone);
        let keys: BTreeSet<&String> = self.settings.keys().chain(plan.settings.keys()).collect();
        let changed = keys.into_iter().filter(|key| !has_same_effect(key));
        let mut lines: Vec<_> = changed
            .map(|key| format!("{key}: was {}, is {}", shown(&self.settings, key), shown(&plan.settings, key)))
            .collect();
        if columns_before != columns_now {
            let named = [&self.output_schema.0, &checked.sink.schema()].map(|schema| {
                let column = |field: &FieldRef| format!("{}: {}", field.name(), type_name(field));
                Vec::from_iter(schema.fields().iter().map(column)).join(", ")
            });
            // Our names for types leave out details, in which alone two schemas may differ.
            let [before, now] = if named[0] == named[1] { [columns_before, columns_now] } else { named };
            lines.push(format!("the output's columns: were {before}; are {now}"));
        }
        lines
    }
}

fn table_names(settings: &Settings) -> BTreeSet<&str> {
    settings.keys().filter_map(|key| InputTable::of_setting(key)).map(|(name, _)| name).collect()
}

fn location(folder: &OutputFolder, number: u64) -> Location {
    folder.metadata().join(&format!("claims/{number}.json"))
}
