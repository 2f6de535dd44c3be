//! The schema that a pipeline is planned for, and the form in which a claim stores schemas.

use std::sync::Arc;

use arrow_ipc::convert::{IpcSchemaEncoder, try_fb_to_schema};
use arrow_ipc::writer::DictionaryTracker;
use arrow_schema::SchemaRef;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::inputs::InputFiles;
use crate::batch::import::{FieldUse, is_json};
use crate::error::{Error, Result};
use crate::plan::{InputRules, OnError};
use crate::source::{Depth, FileTypes};
use crate::store::{Entry, Identity};

#[derive(Clone, Serialize, Deserialize)]
pub struct SchemaSource {
    /// The name of the input that the schema began with. Other inputs may have widened it.
    pub name: String,
    identity: Identity,
    pub schema: StoredSchema,
}

impl SchemaSource {
    /// The first of `files` that has columns. A file with none, such as empty JSON Lines, is chosen only if none has any.
    pub fn first_readable<'a>(
        files: impl Iterator<Item = (&'a String, &'a Result<Entry>)>,
        rules: &InputRules,
        on_error: OnError,
    ) -> Result<(Self, FileTypes)> {
        let mut first_unsuitable = None;
        for (name, file) in files {
            let candidate = file.as_ref().map_err(Error::clone).and_then(|file| {
                let types = FileTypes::read(file, rules, Depth::LongSample)?;
                let schema = StoredSchema(types.schema(FieldUse::UNKNOWN));
                Ok((Self { name: name.clone(), identity: file.identity.clone(), schema }, types))
            });
            match candidate {
                Ok(candidate) if !candidate.0.schema.0.fields().is_empty() => return Ok(candidate),
                Err(error) if on_error == OnError::Fail || matches!(error, Error::Cancelled) => return Err(error),
                other => _ = first_unsuitable.get_or_insert(other),
            }
        }
        first_unsuitable.unwrap_or_else(|| Err(Error::internal("there is no input to plan for")))
    }

    /// The same schema, tied to a file that is among the inputs now, so that a run with `--overwrite` keeps it too.
    pub fn renewed(&self, inputs: &InputFiles) -> Self {
        let same = inputs.entry(&self.name).map(|file| (self.name.as_str(), file));
        let Some((name, file)) = same.or_else(|| inputs.readable().next()) else { return self.clone() };
        Self { name: name.to_owned(), identity: file.identity.clone(), schema: self.schema.clone() }
    }

    /// Whether the file is still among the inputs, unchanged.
    pub fn is_unchanged_in(&self, inputs: &InputFiles) -> bool {
        inputs.entry(&self.name).is_some_and(|file| file.identity == self.identity)
    }
}

/// A schema that is stored as Base64 of its Arrow IPC form, as in a Parquet footer.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct StoredSchema(pub SchemaRef);

impl StoredSchema {
    /// The columns' names and types, as "id: Int64, text: Utf8". Fingerprints include this text.
    pub fn columns(&self) -> String {
        let mark = |field| if is_json(field) { " (JSON)" } else { "" };
        let columns =
            self.0.fields().iter().map(|field| format!("{}: {}{}", field.name(), field.data_type(), mark(field)));
        columns.collect::<Vec<_>>().join(", ")
    }
}

impl From<StoredSchema> for String {
    fn from(schema: StoredSchema) -> Self {
        let mut dictionaries = DictionaryTracker::new(false);
        let encoded = IpcSchemaEncoder::new().with_dictionary_tracker(&mut dictionaries).schema_to_fb(&schema.0);
        BASE64_STANDARD.encode(encoded.finished_data())
    }
}

impl TryFrom<String> for StoredSchema {
    type Error = Box<dyn std::error::Error>;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = BASE64_STANDARD.decode(text)?;
        let schema = arrow_ipc::root_as_schema(&bytes).map_err(|error| error.to_string())?;
        Ok(Self(Arc::new(try_fb_to_schema(schema)?)))
    }
}
