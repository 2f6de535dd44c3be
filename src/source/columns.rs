//! Finds the plan's input columns in a file, checks their types, and puts their values in a batch.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, make_array, new_null_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, FieldRef, Fields};

use super::categories::Categories;
use super::file::InputFile;
use super::pages::MIN_DEVICE_BYTES;
use crate::batch::import::{self, Conversion, Drift, FieldIndex, type_name};
use crate::batch::{Batch, ColumnId, DType, HostColumn};
use crate::error::{Error, Result};
use crate::limits::{NESTING, ROW_BYTES};
use crate::plan::{ColumnKind, InputColumn, InputRules, Plan, Renames};

/// A file's columns as the pipeline sees them. They have their new names, and lack what would be untrue of an output:
/// the writer's field ids, and non-null constraints, which the next file need not keep.
pub(super) fn renamed(fields: &Fields, renames: &Renames) -> Result<Fields, String> {
    let mut names = HashSet::new();
    if let Some(second) = fields.iter().find(|field| !names.insert(renames.apply(field.name()))) {
        let name = renames.apply(second.name());
        let cause = if renames.0.values().any(|new| new == name) { " once `rename` is applied" } else { "" };
        return Err(format!("it has two columns named `{name}`{cause}"));
    }
    if fields.iter().any(|field| depth(field) > NESTING) {
        return Err(too_deep());
    }
    let rename = |field: &FieldRef| {
        let mut field = field.as_ref().clone().with_name(renames.apply(field.name())).with_nullable(true);
        field.metadata_mut().remove(parquet::arrow::PARQUET_FIELD_ID_META_KEY);
        field
    };
    Ok(fields.iter().map(rename).collect())
}

pub(super) fn too_deep() -> String {
    format!("it is nested more than {NESTING} levels deep, which is the limit")
}

fn depth(field: &Field) -> usize {
    let is_map = matches!(field.data_type(), DataType::Map(..));
    import::children(field.data_type()).into_iter().map(|child| depth(child) + usize::from(!is_map)).max().unwrap_or(0)
}

/// The field within `field` that `path` leads to.
pub(super) fn find_within<'a>(field: &'a FieldRef, path: &[String]) -> Option<&'a FieldRef> {
    match (field.data_type(), path) {
        // A struct that is null in a whole file may have the null type. It then stands in for each of its fields.
        (_, []) | (DataType::Null, _) => Some(field),
        (DataType::Struct(children), [name, rest @ ..]) => find_within(children.find(name)?.1, rest),
        _ => None,
    }
}

/// Where a file has one of the plan's inputs.
pub(super) struct FoundColumn {
    /// The index of its top-level column, and the name that the file has for that.
    pub index: usize,
    name: String,
    pub field: FieldRef,
}

/// The plan's inputs in a Parquet or Arrow file.
pub(super) struct FileColumns {
    /// One for each input. One that is only written may be missing, and is then null.
    pub found: Vec<Option<FoundColumn>>,
    categories: Categories,
}

impl FileColumns {
    /// Checks that a file with these `stored` fields can give the plan what it needs.
    pub fn find(input: &InputFile, stored: &Fields, plan: &Plan) -> Result<Self> {
        let rules = &plan.input_rules;
        let fields = renamed(stored, &rules.renames).map_err(|cause| input.error(cause))?;
        check_stage_columns(&fields, plan).map_err(|cause| input.error(cause))?;
        let index = FieldIndex::new(&fields);
        let find = |column: &InputColumn| {
            let index = index.position(&column.path[0]).filter(|_| !plan.leaves_unread(column.id))?;
            let field = find_within(&fields[index], &column.path[1..])?.clone();
            Some(FoundColumn { index, name: stored[index].name().clone(), field })
        };
        let found: Vec<_> = plan.inputs.iter().map(find).collect();

        let conflicts = plan.inputs.iter().zip(&found);
        let conflicts = conflicts.filter_map(|(column, found)| Conflict::of(column, &found.as_ref()?.field, plan));
        let new = fields.iter().filter(|field| !field.data_type().is_null()).map(|field| field.name());
        let new = new.filter(|name| rules.would_lose(name)).map(|name| Conflict {
            path: Vec::new(),
            cause: unexpected_column(name, rules),
            would_fit: rules.may_add(name),
        });
        Conflict::report(conflicts.chain(new), input, rules)?;
        Ok(Self { found, categories: Categories::default() })
    }

    /// Puts the `inputs` with these indices in `batch`, from `rows` that were read from the file.
    pub fn put(&self, inputs: &[usize], rows: &RecordBatch, plan: &Plan, batch: &mut Batch) -> Result<()> {
        let index = FieldIndex::new(rows.schema_ref().fields());
        inputs.iter().try_for_each(|&input| {
            let column = &plan.inputs[input];
            let Some(found) = &self.found[input] else { return put_null(column, plan, batch) };
            let array = index.position(&found.name).and_then(|top| array_at(rows.column(top), &column.path[1..]));
            let array = array.ok_or_else(|| Error::internal(format!("column {:?} was not read", column.path)))?;
            if found.field.data_type().is_null() {
                let cause =
                    || format!("it is damaged: column `{}` has values, but its statistics say none", found.name);
                let is_null = array.logical_null_count() == array.len();
                return if is_null {
                    put_null(column, plan, batch)
                } else {
                    Err(Error::input(&batch.origin().file, cause()))
                };
            }
            put(&found.field, &array, column, plan, batch)?;
            if plan.input_rules.can_widen(&column.path) && batch.is_arrow(column.id) {
                let file = &batch.origin().file;
                let fits =
                    self.categories.add(input, &batch.arrow(column.id)?).map_err(|error| Error::input(file, error))?;
                fits.then_some(()).ok_or_else(|| Drift::too_many_categories(file, column.path.clone()))?;
            }
            Ok(())
        })
    }
}

/// A column of a file for which the plan's schema has no place.
struct Conflict {
    path: Vec<String>,
    cause: String,
    /// Whether a wider schema would have one.
    would_fit: bool,
}

impl Conflict {
    /// `found` is the type that the file has for `column`.
    fn of(column: &InputColumn, found: &Field, plan: &Plan) -> Option<Self> {
        let ColumnKind::Arrow(planned) = &plan.column(column.id).kind else { return None };
        let (uses, name) = (plan.input_rules.use_of(&column.path), column.path.join("."));
        let found = uses.pin(found);
        (!import::conforms(&found, planned)).then_some(())?;
        let would_fit = import::conforms(&found, &import::merge(planned, &found, uses.after_pinning()));
        let advice = if would_fit { String::new() } else { type_advice(plan) };
        let cause =
            format!("column `{name}` holds {}, but its type is {}{advice}", type_name(&found), type_name(planned));
        Some(Self { path: column.path.clone(), cause, would_fit })
    }

    fn report(all: impl Iterator<Item = Self>, input: &InputFile, rules: &InputRules) -> Result<()> {
        // A file that cannot be read in any case is no reason to widen a type.
        match all.min_by_key(|conflict| conflict.would_fit) {
            None => Ok(()),
            Some(Self { path, cause, would_fit: true }) if rules.can_widen(&path) => {
                Err(Drift::error(&input.name, path, cause))
            }
            Some(Self { cause, .. }) => Err(input.error(cause)),
        }
    }
}

/// For a file that states no types. Its `[[input]]` may still pin one that the schema does not hold.
pub(super) fn check_pinned_types(input: &InputFile, plan: &Plan) -> Result<()> {
    let read = plan.inputs.iter().filter(|column| plan.table().is_some() && !plan.leaves_unread(column.id));
    let conflicts = read.filter_map(|column| match &plan.column(column.id).kind {
        ColumnKind::Arrow(planned) => Conflict::of(column, planned, plan),
        _ => None,
    });
    Conflict::report(conflicts, input, &plan.input_rules)
}

/// Checks that `fields` have each column that a stage reads, in a type that it can convert.
pub(super) fn check_stage_columns(fields: &Fields, plan: &Plan) -> Result<(), String> {
    for column in plan.computed_on().filter(|column| !plan.leaves_unread(column.id)) {
        let (uses, info) = (plan.input_rules.use_of(&column.path), plan.column(column.id));
        let field = match fields.find(&column.path[0]).and_then(|(_, top)| find_within(top, &column.path[1..])) {
            Some(field) => field,
            None if plan.may_lack(column.id) => continue,
            None => return Err(missing_column(&info.name, fields.iter().map(|field| field.name().as_str()), plan)),
        };
        check_convertible(&uses.pin(field), column, &info.kind).map_err(|conflict| {
            format!("column `{}` does not suit its stage: {conflict}{}", info.name, type_advice(plan))
        })?;
    }
    Ok(())
}

pub(super) fn missing_column<'a>(name: &str, names: impl Iterator<Item = &'a str>, plan: &Plan) -> String {
    let advice = plan.table().map_or(String::new(), |table| {
        let only = if plan.stages.iter().any(|it| it.stage.verdicts().is_some()) {
            ", or keep a filter from it with `only`"
        } else {
            ""
        };
        format!("; if it has another name there, add `rename` under {}{only}", table.heading())
    });
    format!("it has no column `{name}`; its columns are {}{advice}", Vec::from_iter(names).join(", "))
}

/// Ends a message about a type, if another input may have given the column its own.
pub(super) fn type_advice(plan: &Plan) -> String {
    let advice = "; convert it with `types` or `tensors`, or keep it apart with `rename`, under";
    plan.table().map_or(String::new(), |table| format!("{advice} {}", table.heading()))
}

pub(super) fn unexpected_column(name: &str, rules: &InputRules) -> String {
    match rules.partitions.contains(name) {
        true => {
            format!("it has a column `{name}`, but this output takes that from the partition; give it another output")
        }
        false if rules.made.contains(name) => {
            format!("it has a column `{name}`, which this pipeline makes too; give it another name with `rename`")
        }
        false => format!("it has a column `{name}` that the output's schema lacks"),
    }
}

fn check_convertible(field: &Field, column: &InputColumn, kind: &ColumnKind) -> Result<(), String> {
    match kind {
        _ if field.data_type().is_null() => Ok(()),
        ColumnKind::Arrow(_) | ColumnKind::Stored { .. } => Ok(()),
        ColumnKind::Tensor(planned) => {
            let found = import::tensor_type(field, &column.declared)?;
            let axes_agree = found.shape.iter().zip(&planned.shape).all(|(a, b)| a.zip(*b).is_none_or(|(a, b)| a == b));
            let kinds_agree = (found.dtype == DType::Bool) == (planned.dtype == DType::Bool);
            let agree = found.rank() == planned.rank() && axes_agree && kinds_agree;
            agree.then_some(()).ok_or_else(|| format!("it holds {found}, and the pipeline expects {planned}"))
        }
        _ if import::is_text(field) => Ok(()),
        _ => Err(format!("it holds {}, and the pipeline expects text", type_name(field))),
    }
}

/// Makes every input column null.
pub(super) fn put_nulls(plan: &Plan, batch: &mut Batch) -> Result<()> {
    plan.inputs.iter().try_for_each(|column| put_null(column, plan, batch))
}

pub(super) fn put_null(column: &InputColumn, plan: &Plan, batch: &mut Batch) -> Result<()> {
    put(&Field::new("", DataType::Null, true), &new_null_array(&DataType::Null, batch.rows()), column, plan, batch)
}

/// Puts one column in `batch`, from values of the type `found`.
pub(super) fn put(found: &Field, array: &ArrayRef, column: &InputColumn, plan: &Plan, batch: &mut Batch) -> Result<()> {
    if !plan.only_rejected.contains(&column.id) {
        return convert_and_put(found, array, column, plan, batch);
    }
    let mut apart = batch.scratch(batch.rows());
    convert_and_put(found, array, column, plan, &mut apart)?;
    batch.put_arrow(column.id, apart.arrow(column.id)?);
    Ok(())
}

fn convert_and_put(
    found: &Field,
    array: &ArrayRef,
    column: &InputColumn,
    plan: &Plan,
    batch: &mut Batch,
) -> Result<()> {
    let (info, rules, path) = (plan.column(column.id), &plan.input_rules, column.path.as_slice());
    if let ColumnKind::Stored { .. } = info.kind {
        let array = import::stored(found, array, path, batch)?;
        batch.put_arrow(column.id, array);
        return Ok(());
    }
    let pinned = rules.use_of(path).pin(found);
    let array = &match pinned == *found {
        true => array.clone(),
        false => Conversion { found, planned: &pinned, path, can_widen: &|_| false }.apply(array, batch)?,
    };
    match &info.kind {
        ColumnKind::Arrow(planned) => {
            let can_widen = &|path: &[String]| rules.can_widen(path) && rules.use_of(path).may_be_json();
            let array = Conversion { found: &pinned, planned, path, can_widen }.apply(array, batch)?;
            if plan.written_text.contains(&column.id) && holds_documents(&array) {
                let text = import::text(&array, &info.name, batch)?;
                batch.put_host(column.id, text);
            } else {
                batch.put_arrow(column.id, array);
            }
        }
        ColumnKind::Tensor(planned) => {
            let tensor = import::tensor(&pinned, array, &column.declared, planned, &info.name, batch)?;
            batch.put_host(column.id, tensor);
        }
        _ => put_decoded_text(column.id, import::text(array, &info.name, batch)?, batch),
    }
    Ok(())
}

/// Puts text that the host has decoded in `batch`, and counts it for the summary.
pub(super) fn put_decoded_text(id: ColumnId, text: HostColumn, batch: &mut Batch) {
    batch.count("text_bytes_decoded_on_host", text.bytes.len() as u64);
    batch.put_host(id, text);
}

/// Whether strings are many and long, so that neither a dictionary nor their minimum and maximum would be of use.
fn holds_documents(strings: &ArrayRef) -> bool {
    const MIN_MEAN_BYTES: usize = 128;
    let bytes: usize = import::byte_rows(strings).iter().flatten().map(|row| row.len()).sum();
    (MIN_DEVICE_BYTES.max(MIN_MEAN_BYTES * strings.len())..=ROW_BYTES).contains(&bytes)
}

/// The array at `path` within `top`. It is null in each row where a struct that contains it is null.
fn array_at(top: &ArrayRef, path: &[String]) -> Option<ArrayRef> {
    path.iter().try_fold(Arc::clone(top), |parent, name| {
        let Some(parent) = parent.as_struct_opt() else { return Some(parent) };
        let child = parent.column_by_name(name)?;
        if parent.null_count() == 0 || child.data_type().is_null() {
            return Some(child.clone());
        }
        let nulls = NullBuffer::union(parent.nulls(), child.nulls());
        child.to_data().into_builder().nulls(nulls).build().ok().map(make_array)
    })
}
