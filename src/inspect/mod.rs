//! Looks at a dataset, for `rocpipe inspect` and `rocpipe init`.
//!
//! A [`Dataset`] reads the files under a path, and each column gets a [`Role`] that says what to measure of it. A
//! [`Scanner`] takes the measurements and keeps a few rows. The result is an [`Inspection`], which `--json` prints as it
//! is and [`Inspection::page`] puts into words. [`pipeline_template`] uses the same roles to suggest a pipeline.
//!
//! For an output of a pipeline that has `dedup`, [`duplicates`] adds what that stage found.

pub mod arrays;
mod chat_stages;
mod dataset;
mod duplicates;
mod file;
mod inspection;
mod labelled;
mod megatron;
mod page;
mod pretraining;
mod role;
mod scan;
mod template;
mod text_column;

pub use inspection::Inspection;
pub use pretraining::Pretraining;
pub use role::{LABEL_BYTES, TEXT_COLUMN_NAMES};
pub use template::pipeline_template;

use crate::error::Result;
use crate::job::Manifest;
use crate::render::Vocabulary;
use crate::tokenizer::decoded_vocabulary;
use dataset::Dataset;
use duplicates::DuplicateReport;
use labelled::LabelColumns;
use role::Role;
use scan::Scanner;

pub struct InspectOptions {
    /// How many first rows, and how many worst ones and pairs of duplicates, to show.
    pub rows: usize,
    /// Decodes tokens, in place of the tokenizer that an output's manifest names.
    pub tokenizer: Option<String>,
    /// Reads every row, however large the data is.
    pub all: bool,
}

pub fn inspect(path: &str, options: &InspectOptions) -> Result<Inspection> {
    let dataset = Dataset::find(path)?;
    tracing::info!(files = dataset.files.len(), "listed the dataset");
    let mut notes = dataset.notes();
    let manifest = dataset.manifest().unwrap_or_else(|error| {
        notes.push(format!("The manifest is left out: {error}"));
        None
    });
    let roles = role::roles(&dataset.schema, manifest.as_ref());
    let given = options.tokenizer.as_deref().map(decoded_vocabulary).transpose()?;
    let mut vocabulary = |name: &str| {
        let note = |why| notes.push(format!("`{name}` is shown as ids, because {why}; --tokenizer decodes it."));
        given.clone().or_else(|| recorded_vocabulary(name, manifest.as_ref()).map_err(note).ok())
    };
    let columns = dataset.schema.fields().iter().zip(&roles);
    let vocabularies =
        columns.map(|(field, role)| (*role == Role::Tokens).then(|| vocabulary(field.name()))?).collect();
    let labelled = LabelColumns::all(&dataset.schema, &roles, manifest.as_ref());
    let scanner = Scanner { dataset: &dataset, roles, labelled, vocabularies, excerpts: options.rows };
    notes.extend(manifest.iter().flat_map(duplicates::unfinished_stages));
    let duplicates = manifest.as_ref().map(|manifest| DuplicateReport::all(manifest, options)).unwrap_or_default();
    Ok(Inspection::new(path, &scanner, scanner.scan(options.all), manifest, duplicates, notes))
}

/// Loads the tokenizer that the manifest names for `column`. The error completes the words "shown as ids, because".
fn recorded_vocabulary(column: &str, manifest: Option<&Manifest>) -> Result<Vocabulary, String> {
    let recorded = manifest.and_then(|manifest| {
        let tokenizers = &manifest.tokenizers;
        // Megatron's format does not keep the column's name, so its tokenizer is known only if there was just one.
        let only = tokenizers.values().next().filter(|_| tokenizers.len() == 1 && column == megatron::COLUMN);
        tokenizers.get(column).or(only)
    });
    let tokenizer = recorded.ok_or("its tokenizer is not known")?;
    decoded_vocabulary(tokenizer).map_err(|error| format!("its tokenizer is not at hand ({error})"))
}
