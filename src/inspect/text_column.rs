//! Chooses the text that the pipeline of `rocpipe init` reads.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::Schema;

use super::arrays::{is_text, leaf_fields};
use super::role::{LABEL_BYTES, Role, roles, text_column_by_name};

pub struct TextColumn {
    /// With dots, if it is nested.
    pub name: String,
    /// Whether it is a field of a struct.
    pub is_nested: bool,
    /// Whether it was chosen for its length, and not for its name.
    pub is_guess: bool,
}

impl TextColumn {
    /// The column with a usual name for text, or else the column or nested field with the longest row. With
    /// `needs_documents`, strings that are all short are taken for labels.
    pub fn choose(schema: &Schema, first_rows: Option<&RecordBatch>, needs_documents: bool) -> Option<Self> {
        let roles = roles(schema, None);
        if let Some(index) = text_column_by_name(schema, &roles) {
            return Some(Self { name: schema.field(index).name().clone(), is_nested: false, is_guess: false });
        }
        let longest = |array: &ArrayRef| Role::Text.measure(array).into_iter().flatten().fold(0.0, f64::max);
        let mut candidates = Vec::new();
        for (index, field) in schema.fields().iter().enumerate() {
            let array = first_rows.map(|rows| rows.column(index));
            if roles[index] == Role::Text {
                candidates.push((array.map_or(0.0, longest), field.name().clone(), false));
            }
            let leaves = array.into_iter().flat_map(leaf_fields).filter(|(_, leaf)| is_text(leaf));
            candidates.extend(leaves.map(|(name, leaf)| (longest(&leaf), format!("{}.{name}", field.name()), true)));
        }
        candidates.retain(|&(longest, _, is_nested)| longest > LABEL_BYTES || !(needs_documents || is_nested));
        let (_, name, is_nested) = candidates.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(Self { name, is_nested, is_guess: true })
    }

    pub fn warning(&self) -> Option<String> {
        let name = &self.name;
        self.is_guess
            .then(|| format!("no column is called `text`, so the pipeline reads `{name}`, which is the longest"))
    }
}
