//! The differences between two schemas of an output, and what users are told about them.

use arrow_schema::{FieldRef, Schema};

use super::name_list::abbreviated;
use crate::batch::import::{FieldIndex, is_json, struct_fields, type_name};
use crate::pipeline::CheckedPipeline;
use crate::plan::{ColumnKind, InputTables, Plan};

/// A column or nested field whose type differs.
pub struct Change {
    /// Its dotted name.
    name: String,
    /// `None` if it is new.
    pub before: Option<FieldRef>,
    pub after: FieldRef,
    /// The name and earlier type of the field to pin so that it does not change. A new column has none.
    to_pin: Option<(String, FieldRef)>,
}

pub fn between(before: &Schema, after: &Schema) -> Vec<Change> {
    let mut changes = Vec::new();
    compare(before.fields(), after.fields(), None, &mut changes);
    changes
}

/// What a wider input schema changes in a pipeline's results: the output's columns, and those that SQL computes on.
pub fn between_plans(before: &CheckedPipeline, after: &CheckedPipeline) -> Vec<Change> {
    let mut changes = between(&before.sink.schema(), &after.sink.schema());
    // Of the settings, only the types of an expression's columns depend on the input.
    if before.plan.settings != after.plan.settings {
        let mut read = between(&read_by_stages(&before.plan), &read_by_stages(&after.plan));
        read.retain(|change| changes.iter().all(|known| known.name != change.name));
        changes.extend(read);
    }
    changes
}

fn read_by_stages(plan: &Plan) -> Schema {
    let fields = plan.computed_on().map(|input| plan.column(input.id)).filter_map(|column| match &column.kind {
        ColumnKind::Arrow(field) => Some(field.as_ref().clone().with_name(&column.name)),
        _ => None,
    });
    Schema::new(fields.collect::<Vec<_>>())
}

fn compare(before: &[FieldRef], after: &[FieldRef], parent: Option<&(String, FieldRef)>, changes: &mut Vec<Change>) {
    let index = FieldIndex::new(before);
    for field in after {
        let name = parent.map_or(field.name().clone(), |(parent, _)| format!("{parent}.{}", field.name()));
        let earlier = index.get(field.name());
        let own = earlier.map(|earlier| (name.clone(), earlier.clone()));
        match (earlier, earlier.and_then(|earlier| struct_fields(earlier).zip(struct_fields(field)))) {
            (Some(earlier), _) if earlier.data_type() == field.data_type() && is_json(earlier) == is_json(field) => {}
            (_, Some((before, after))) if before != after => compare(before, after, own.as_ref(), changes),
            _ => changes.push(Change {
                name,
                before: earlier.cloned(),
                after: field.clone(),
                to_pin: own.or(parent.cloned()),
            }),
        }
    }
}

/// Such as "`score` from int64 to float64, a new `url`".
pub fn describe(changes: &[Change]) -> String {
    let describe = |Change { name, before, after, .. }: &Change| match before {
        None => format!("a new `{name}`"),
        Some(before) if type_name(before) == type_name(after) => {
            format!("`{name}` from {} to {}", before.data_type(), after.data_type())
        }
        Some(before) => format!("`{name}` from {} to {}", type_name(before), type_name(after)),
    };
    abbreviated(&Vec::from_iter(changes.iter().map(describe)))
}

pub fn names(changes: &[Change]) -> String {
    abbreviated(&Vec::from_iter(changes.iter().map(|change| format!("`{}`", change.name))))
}

pub fn json_text_warning(changes: &[Change], tables: &InputTables) -> Option<String> {
    let warning = "written as JSON text, because no other type holds all their values";
    (!changes.is_empty())
        .then(|| format!("{warning} (`types` under {} pins one): {}", tables.heading(), names(changes)))
}

/// The lines of a pipeline file with which an output keeps the schema `before`. `None` if there are no such lines: the
/// null type holds no value, and a type's name does not tell what else may change, such as a dictionary's keys.
pub fn lines_to_keep(before: &Schema, changes: &[Change], tables: &InputTables) -> Option<Vec<String>> {
    let can_keep = |Change { before, after, .. }: &Change| {
        before.as_ref().is_none_or(|before| !before.data_type().is_null() && type_name(before) != type_name(after))
    };
    if !changes.iter().all(can_keep) {
        return None;
    }
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let pin = |(name, field): &(String, FieldRef)| format!("{} = {}", quoted(name), quoted(&type_name(field)));
    let mut pins: Vec<String> = changes.iter().filter_map(|change| change.to_pin.as_ref()).map(pin).collect();
    pins.sort();
    pins.dedup();
    let heading = if tables.are_named() { "each [[input]] that has these columns" } else { "[input]" };
    let types = (!pins.is_empty()).then(|| format!("under {heading}, types = {{ {} }}", pins.join(", ")));
    let columns = changes.iter().any(|change| change.to_pin.is_none()).then(|| {
        let names: Vec<String> = before.fields().iter().map(|field| quoted(field.name())).collect();
        format!("under [output], columns = [{}]", names.join(", "))
    });
    Some(types.into_iter().chain(columns).collect())
}
