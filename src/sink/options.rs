//! The keys of `[output]`, checked against the columns that the pipeline has.

use super::pack::{self, PackOptions};
use super::row_group::Codec;
use super::schema::{OutputField, SEQ_LENGTHS, SOURCE_FILE, SOURCE_ROW, TokenColumn};
use crate::batch::{ColumnId, DType};
use crate::plan::{ColumnKind, Located, Scope, Table};

pub const KEYS: &[&str] = &["columns", "compression", "format", "pack", "shuffle", "provenance", "rejected"];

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
    pub seed: Option<u64>,
    pub provenance: bool,
}

pub enum Content {
    Columns(Vec<(ColumnId, OutputField)>),
    Packed(TokenColumn, PackOptions),
    Megatron(TokenColumn),
}

impl Options {
    pub fn read(table: &Table, scope: &mut Scope) -> Option<Self> {
        let codec = table.choice("compression", &CODECS);
        let megatron = table.choice("format", &[("parquet", false), ("megatron", true)]);
        let provenance = table.or("provenance", false);
        let seed = table.item("shuffle").map(|item| read_seed(&item.table()?));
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
            plain_content(table, scope, named, provenance)
        };
        let seed = match seed {
            Some(seed) => Some(seed?),
            None => None,
        };
        Some(Self { content: content?, codec, seed, provenance })
    }
}

fn read_seed(table: &Table) -> Option<u64> {
    table.allow(&["seed"]);
    table.required("seed")
}

fn is_provenance(name: &str) -> bool {
    [SOURCE_FILE, SOURCE_ROW].contains(&name)
}

/// The entries of `columns`; none if the key is absent.
fn named_columns(table: &Table) -> Option<Vec<Located<String>>> {
    let Some(item) = table.item("columns") else { return Some(Vec::new()) };
    let entries = item.list()?;
    if entries.is_empty() {
        item.mistake("`columns` is empty", "name at least one column, or leave the key out");
    }
    let mut names: Vec<Located<String>> = Vec::new();
    for entry in entries {
        let Some(name) = entry.located::<String>() else { continue };
        if names.iter().any(|other| other.value == name.value) {
            entry.mistake(format!("column `{}` is named twice", name.value), "remove this one");
        }
        names.push(name);
    }
    Some(names)
}

fn plain_content(
    table: &Table,
    scope: &mut Scope,
    mut names: Vec<Located<String>>,
    provenance: bool,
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
    let mut column = |name: &Located<String>| {
        if let Some((id, field)) = scope.written_text(name) {
            return Some((id, OutputField::text(&name.value, &field)));
        }
        let id = scope.any(name)?;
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
    let pack = PackOptions::read(table, scope, tokens.as_ref());
    let tokens = tokens?;
    table.record("column", &tokens.name);
    if tokens.name == SEQ_LENGTHS || (provenance && is_provenance(&tokens.name)) {
        let title = format!("`pack` adds a column `{}` of its own", tokens.name);
        table.mistake("column", title, "give the tokens another name");
    }
    for other in named.iter().filter(|other| other.value != tokens.name && other.value != SEQ_LENGTHS) {
        let title = format!("`pack` leaves out column `{}`", other.value);
        let hint = "a packed row mixes documents; remove this, and trace rows with `provenance = true`";
        table.document().mistake(other.span.clone(), title, hint);
    }
    Some(Content::Packed(tokens, pack?))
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
