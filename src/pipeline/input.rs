//! The keys of an `[input]` or `[[input]]` table.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::InputSchema;
use super::input_tables::Section;
use crate::batch::{DType, DeclaredTensor};
use crate::plan::{InputTables, Item, Located, OnError, Renames, Scope, Table, expand_home};

/// One file, folder, glob or URL to read.
#[derive(Clone, Debug)]
pub struct InputPath {
    /// The folder that a relative `as_written` starts from. It is kept apart so that it is never read as a glob.
    pub base: PathBuf,
    pub as_written: String,
    /// Its place in the pipeline file, or `None` if it came from the command line.
    pub(super) span: Option<Range<usize>>,
}

impl InputPath {
    pub fn new(base: &Path, as_written: &str, span: Option<Range<usize>>) -> Self {
        let (base, as_written) = expand_home(base, as_written);
        Self { base, as_written: as_written.to_owned(), span }
    }
}

pub(super) fn paths(Section { name, table: input, is_usable }: &Section) -> Option<Vec<InputPath>> {
    if !is_usable {
        return None;
    }
    let Some(path) = input.item("path") else {
        let place = if name.is_empty() { "[input], or pass --input" } else { "this [[input]]" };
        input.mistake("path", "the input has no `path`", format!("add `path = \"corpus/\"` under {place}"));
        return None;
    };
    let items = if path.is_list() { path.list()? } else { vec![path] };
    let one = |item: &Item| Some((item.unrecorded::<String>()?, item.span()));
    let as_written: Vec<_> = items.iter().map(one).collect::<Option<_>>()?;
    if as_written.is_empty() || as_written.iter().any(|(path, _)| path.is_empty()) {
        input.mistake("path", "the input path is empty", "name a file, folder, glob, or s3:// or hf:// URL");
        return None;
    }
    let folder = input.document().folder();
    Some(as_written.into_iter().map(|(path, span)| InputPath::new(folder, &path, Some(span))).collect())
}

/// `on_error` is not among the settings, because a file committed under one value is valid under the other: it has the
/// same rows, or comes with a list of those that were dropped. So a run that failed on a bad row can resume under
/// "skip".
pub(super) fn on_error(input: &Table) -> OnError {
    let choices = [("fail", OnError::Fail), ("skip", OnError::Skip)];
    let word = input.unrecorded::<String>("on_error");
    word.and_then(|word| input.pick("on_error", &word, &choices)).unwrap_or(OnError::Fail)
}

pub(super) fn renames(input: &Table) -> Renames {
    let table = input.table_or_empty("rename");
    let new_name = |old: &str| {
        let item = table.item(old)?;
        if item.is_table() {
            item.mistake("only whole columns can be renamed", "put a name that has a dot in quotes");
            return None;
        }
        let new: String = item.get()?;
        if new.is_empty() {
            item.mistake("a column needs a name", "this one is empty");
        }
        Some((old.to_owned(), new))
    };
    Renames(table.keys().filter_map(new_name).collect())
}

/// `schema` has the new names. If one is missing there, no input has the old one either.
pub(super) fn check_renames(input: &Table, renames: &Renames, schema: &InputSchema) {
    for (old, _) in renames.0.iter().filter(|(_, new)| schema.columns.fields().find(new).is_none()) {
        schema.report_missing(&input.table_or_empty("rename"), old, old);
    }
}

/// Reads each table's `tensors`. The tables may store a column in different ways, but a stage takes one shape.
pub(super) fn declare_tensors(sections: &[Section], tables: &mut InputTables, scope: &mut Scope) {
    let (mut shapes, mut names) = (BTreeMap::new(), BTreeMap::new());
    for (section, input) in sections.iter().zip(tables.all_mut()) {
        let tensors = section.table.table_or_empty("tensors");
        for name in tensors.keys() {
            let table = tensors.table_or_empty(name);
            table.allow(&["shape", "dtype"]);
            let declared = DeclaredTensor { shape: shape(&table), dtype: dtype(&table) };
            if let Some(shape) = &declared.shape
                && let (first, other) = shapes.entry(name).or_insert((shape.clone(), &section.name))
                && first != shape
            {
                let hint = "give both the same shape, with -1 for an axis that differs, or `rename` one column";
                table.mistake("shape", format!("the input `{other}` gives `{name}` another shape"), hint);
            }
            let located = names.entry(name).or_insert(Located { value: name.to_owned(), span: tensors.span(name) });
            scope.declare(located, declared.clone());
            input.tensors.insert(name.to_owned(), declared);
        }
    }
    // A table that declares nothing has the column in a form that needs no declaration.
    names.retain(|name, _| tables.all().iter().any(|table| !table.tensors.contains_key(*name)));
    names.values().for_each(|name| scope.declare(name, DeclaredTensor::default()));
}

fn shape(table: &Table) -> Option<Vec<Option<usize>>> {
    let axes: Vec<i64> = table.optional("shape")?;
    let free_axes = axes.iter().filter(|&&axis| axis == -1).count();
    if axes.is_empty() || free_axes > 1 || axes.iter().any(|&axis| axis == 0 || axis < -1) {
        let hint = "give each axis as a number above 0; one of them may be -1, for what is left of the row";
        table.mistake("shape", "this is not a shape", hint);
        return None;
    }
    Some(axes.into_iter().map(|axis| usize::try_from(axis).ok()).collect())
}

fn dtype(table: &Table) -> Option<DType> {
    use DType::*;
    let as_written: String = table.unrecorded("dtype")?;
    // NumPy's and PyTorch's spellings mean the same as the short ones.
    let word = as_written.replace("float", "f").replace("uint", "u").replace("int", "i");
    let dtypes = [F16, Bf16, F32, F64, I8, U8, I16, U16, I32, U32, I64, U64];
    let names = dtypes.map(|dtype| dtype.to_string());
    let choices: Vec<_> = names.iter().map(String::as_str).zip(dtypes).collect();
    let dtype = table.pick("dtype", if names.contains(&word) { &word } else { &as_written }, &choices)?;
    table.record("dtype", dtype);
    Some(dtype)
}
