//! The keys of `[output]`, checked against the columns that the pipeline has.

use super::mix::Mix;
use super::pack::{self, CarriedLabels, PackOptions};
use super::row_group::Codec;
use super::schema::{OutputField, SEQ_LENGTHS, SOURCE_FILE, SOURCE_ROW, TokenColumn};
use super::shuffle::Shuffle;
use super::split::Splits;
use crate::batch::{ColumnId, DType, TensorType};
use crate::plan::{ColumnInfo, ColumnKind, InputTables, Located, Scope, Table};

pub const KEYS: &[&str] =
    &["columns", "compression", "format", "pack", "shuffle", "split", "split_by", "mix", "provenance", "rejected"];

/// The name by which an input's labels are known.
const LABELS: &str = "labels";

const CODECS: [(&str, Option<Codec>); 5] = [
    ("auto", None),
    ("none", Some(Codec::None)),
    ("snappy", Some(Codec::Snappy)),
    ("lz4", Some(Codec::Lz4)),
    ("zstd", Some(Codec::Zstd)),
];

pub struct Options {
    pub content: Content,
    /// `None` is `"auto"`.
    pub codec: Option<Codec>,
    pub shuffle: Option<Shuffle>,
    pub splits: Splits,
    pub mix: Option<Mix>,
    pub provenance: bool,
    pub warning: Option<String>,
}

pub enum Content {
    Columns(Vec<(ColumnId, OutputField)>),
    /// The ids, and the columns in `with`, each with the type that it is held in.
    Packed(TokenColumn, Vec<(ColumnId, OutputField, DType)>, PackOptions),
    Megatron(TokenColumn),
}

impl Options {
    pub fn read(table: &Table, scope: &mut Scope, inputs: &InputTables) -> Option<Self> {
        let codec = table.choice("compression", &CODECS);
        let megatron = table.choice("format", &[("parquet", false), ("megatron", true)]);
        let provenance = table.or("provenance", false);
        let shuffle = table.item("shuffle").map(|item| Shuffle::read(&item.table()?));
        let lists = scope.integer_lists();
        let mut named = named_columns(table)?;
        if provenance {
            // The provenance columns are added whether or not they are named. If the input has a column of such a name,
            // the name stays in the list, and is reported as a collision.
            let existing = scope.default_outputs();
            named.retain(|name| !is_provenance(&name.value) || existing.contains(&name.value));
        }
        let content = if megatron {
            refuse_for_megatron(table, codec, provenance);
            table.record_equivalent("compression", "none");
            table.record_equivalent_to_absent("compression");
            megatron_content(table, scope, &named)
        } else if let Some(item) = table.item("pack") {
            packed_content(&item.table()?, scope, &named, provenance)
        } else {
            plain_content(table, scope, named, provenance, &lists)
        };
        // These come after the columns are chosen, since reading one takes it out of the default.
        let splits = Splits::read(table, scope);
        let shuffle = shuffle.map_or(Some(None), |shuffle| shuffle.map(Some))?;
        let written = match &content {
            Some(Content::Packed(tokens, ..) | Content::Megatron(tokens)) => Some(tokens.name.as_str()),
            _ => None,
        };
        let mix = Mix::read(table, scope, inputs, shuffle, written);
        let content = content?;
        let warning = lost_lists(table, scope, &content, &lists);
        Some(Self { content, codec, shuffle, splits: splits?, mix: mix?, provenance, warning })
    }
}

fn is_provenance(name: &str) -> bool {
    [SOURCE_FILE, SOURCE_ROW].contains(&name)
}

/// The entries of `columns`; none if the key is absent.
fn named_columns(table: &Table) -> Option<Vec<Located<String>>> {
    let Some(item) = table.item("columns") else { return Some(Vec::new()) };
    if item.list()?.is_empty() {
        item.mistake("`columns` is empty", "name at least one column, or leave the key out");
    }
    item.column_names()
}

fn plain_content(
    table: &Table,
    scope: &mut Scope,
    mut names: Vec<Located<String>>,
    provenance: bool,
    integer_lists: &[String],
) -> Option<Content> {
    if !table.has("columns") {
        names.extend(scope.default_outputs().into_iter().map(|value| Located { value, span: table.span("columns") }));
    }
    if names.is_empty() && !provenance {
        let hint = match scope.has_input_columns() {
            true => "name some with `columns = […]`",
            false => "the inputs have none either; are they empty?",
        };
        return report_if_first_mistake(table, "columns", "the output has no columns", hint);
    }
    if let Some(name) = names.iter().find(|name| provenance && is_provenance(&name.value)) {
        let title = format!("there is already a column `{}`", name.value);
        table.mistake("provenance", title, "set `columns` to a list without it, or turn provenance off");
    }
    let mixed: Option<String> = table.table_or_empty("mix").unrecorded("column");
    let mut column = |name: &Located<String>| {
        if let Some((id, field)) = scope.written_text(name) {
            return Some((id, OutputField::text(&name.value, &field)));
        }
        // The tokens that a mix counts are loaded as flat values anyway, so they need not be decoded twice.
        let is_mixed = mixed.as_ref() == Some(&name.value) && integer_lists.contains(&name.value);
        let flat = is_mixed.then(|| scope.tensor(name)).flatten().filter(|(_, tensor)| tensor.dtype.size() >= 4);
        let id = flat.map(|(id, _)| id).or_else(|| scope.any(name))?;
        let field = OutputField::of(scope.column(id));
        if field.is_none() {
            let title = format!("column `{}` cannot be written", name.value);
            table.document().mistake(name.span.clone(), title, "Parquet has no type for its values");
        }
        Some((id, field?))
    };
    let columns: Vec<_> = names.iter().map(&mut column).collect();
    Some(Content::Columns(columns.into_iter().collect::<Option<_>>()?))
}

fn packed_content(table: &Table, scope: &mut Scope, named: &[Located<String>], provenance: bool) -> Option<Content> {
    table.allow(pack::KEYS);
    let name = match table.item("column") {
        Some(item) => item.unrecorded().map(|value| Located { value, span: table.span("column") }),
        None => only_tokens(table, scope, "column", "add `column = \"NAME\"` here"),
    };
    let tokens = name.as_ref().and_then(|name| token_column(table, scope, name));
    let mut with = table.item("with").and_then(|item| item.column_names()).unwrap_or_default();
    let made = scope
        .labels()
        .find(|(ids, _)| tokens.as_ref().is_some_and(|it| it.id == *ids))
        .map(|(_, name)| name.to_owned());
    if let Some(value) = made.clone().filter(|made| with.iter().all(|name| name.value != *made)) {
        with.insert(0, Located { value, span: table.span("with") });
    }
    let carried: Vec<_> = with.iter().map(|name| carried_column(table, scope, name)).collect();
    let labels =
        carried.iter().flatten().find(|(_, output, _)| output.field.name() == made.as_deref().unwrap_or(LABELS));
    let labels = labels.map(|&(column, ..)| CarriedLabels { column, are_for_conversations: made.is_some() });
    let pack = PackOptions::read(table, scope, tokens.as_ref(), labels);
    let tokens = tokens?;
    table.record("column", &tokens.name);
    if tokens.name == SEQ_LENGTHS || (provenance && is_provenance(&tokens.name)) {
        let title = format!("`pack` adds a column `{}` of its own", tokens.name);
        table.mistake("column", title, "give the tokens another name");
    }
    let is_own = |name: &str| name == tokens.name || name == SEQ_LENGTHS || (provenance && is_provenance(name));
    for name in with.iter().filter(|name| is_own(&name.value)) {
        table.document().mistake(name.span.clone(), format!("`pack` writes `{}` anyway", name.value), "remove this");
    }
    let is_carried = |name: &str| name == tokens.name || with.iter().any(|carried| carried.value == name);
    for other in named.iter().filter(|other| !is_carried(&other.value) && other.value != SEQ_LENGTHS) {
        let title = format!("`pack` leaves out column `{}`", other.value);
        let hint = "a packed row mixes documents; remove this, and trace rows with `provenance = true`, or add it to `with` \
                    if it has a value for each token";
        table.document().mistake(other.span.clone(), title, hint);
    }
    Some(Content::Packed(tokens, carried.into_iter().collect::<Option<_>>()?, pack?))
}

/// A column in `with`. Parquet stores narrow integers in 32 bits, so they are widened. Labels are made signed, since
/// their padding is negative.
fn carried_column(table: &Table, scope: &mut Scope, name: &Located<String>) -> Option<(ColumnId, OutputField, DType)> {
    let (id, tensor) = scope.tensor(name)?;
    let is_unsigned_labels = name.value == LABELS && matches!(tensor.dtype, DType::U32 | DType::U64);
    let is_narrow = tensor.dtype.size() < 4 && !tensor.dtype.is_float();
    let dtype = if is_narrow || is_unsigned_labels { DType::I32 } else { tensor.dtype };
    let kind = ColumnKind::Tensor(TensorType::vector(dtype, None));
    let field = OutputField::of(&ColumnInfo { name: name.value.clone(), kind }).filter(|_| tensor.rank() == 1);
    if field.is_none() {
        let title = format!("column `{}` does not have a number for each token", name.value);
        table.document().mistake(name.span.clone(), title, format!("expected lists of numbers, found {tensor}"));
    }
    Some((id, field?, dtype))
}

/// Tells of a stage's labels, and of the `lists` beside an input's ids, that the output leaves out although nobody said so.
fn lost_lists(table: &Table, scope: &Scope, content: &Content, lists: &[String]) -> Option<String> {
    let (tokens, with, advice) = match content {
        Content::Packed(tokens, with, _) => {
            (tokens, &with[..], "name them in `with = [...]` under `pack` to carry them")
        }
        Content::Megatron(tokens) => {
            (tokens, &[][..], "the Megatron format has no place for them; `pack` has, under `with`")
        }
        Content::Columns(_) => return None,
    };
    let is_written = |name: &str| name == tokens.name || with.iter().any(|(_, output, _)| output.field.name() == name);
    let beside = lists.iter().filter(|_| lists.contains(&tokens.name)).map(String::as_str);
    let all = scope.labels().map(|(_, name)| name).chain(beside);
    let lost = all.filter(|name| !is_written(name) && *name != SEQ_LENGTHS && !is_provenance(name));
    let lost: Vec<String> = lost.map(|name| format!("`{name}`")).collect();
    (!lost.is_empty() && !table.has("columns")).then(|| {
        let (lost, ids) = (lost.join(", "), &tokens.name);
        format!("the output leaves out lists that may have a value for each token of `{ids}`: {lost}; {advice}, or confirm with `columns`")
    })
}

fn megatron_content(table: &Table, scope: &mut Scope, named: &[Located<String>]) -> Option<Content> {
    let made = scope.token_columns();
    let name = match named.iter().find(|name| made.contains(&name.value)).or(named.first()) {
        Some(name) => name.clone(),
        None => only_tokens(table, scope, "format", "name it with `columns = [\"NAME\"]`")?,
    };
    for other in named.iter().filter(|other| other.value != name.value) {
        let title = format!("the Megatron format has no place for column `{}`", other.value);
        table.document().mistake(other.span.clone(), title, "it holds one column of tokens; remove this");
    }
    token_column(table, scope, &name).map(Content::Megatron)
}

fn refuse_for_megatron(table: &Table, codec: Option<Codec>, provenance: bool) {
    let conflicts = [
        ("compression", codec.is_some_and(|codec| codec != Codec::None), "Megatron maps its files into memory"),
        ("pack", table.has("pack"), "Megatron packs documents itself while it trains"),
        ("provenance", provenance, "the format holds only tokens"),
    ];
    for (key, _, reason) in conflicts.into_iter().filter(|(_, set, _)| *set) {
        table.mistake(key, format!("`{key}` does not go with `format = \"megatron\"`"), format!("{reason}; remove it"));
    }
}

/// The name of the pipeline's tokens, if it makes exactly one such column.
fn only_tokens(table: &Table, scope: &Scope, key: &str, hint: &str) -> Option<Located<String>> {
    match scope.token_columns().as_slice() {
        [name] => Some(Located { value: name.clone(), span: table.span(key) }),
        [] => report_if_first_mistake(table, key, "no stage makes a column of tokens", hint),
        several => {
            table.mistake(key, format!("there are several columns of tokens: {}", several.join(", ")), hint);
            None
        }
    }
}

/// Reports that columns are missing, unless an earlier mistake may be why.
fn report_if_first_mistake<T>(table: &Table, key: &str, title: &str, hint: &str) -> Option<T> {
    if table.document().check().is_ok() {
        table.mistake(key, title, hint);
    }
    None
}

fn token_column(table: &Table, scope: &mut Scope, name: &Located<String>) -> Option<TokenColumn> {
    let (id, tensor) = scope.tensor(name)?;
    if tensor.rank() != 1 || tensor.dtype.is_float() || tensor.dtype == DType::Bool {
        let title = format!("column `{}` does not hold tokens", name.value);
        table.document().mistake(name.span.clone(), title, format!("expected lists of integers, found {tensor}"));
        return None;
    }
    let vocabulary = match scope.column(id).kind {
        ColumnKind::Tokens { vocabulary } => Some(vocabulary),
        _ => None,
    };
    Some(TokenColumn { id, name: name.value.clone(), vocabulary })
}
