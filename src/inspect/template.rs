//! Writes the pipeline of `rocpipe init`, which fits an input's columns.
//!
//! It runs as printed, and it still runs when any `# key = value` line is uncommented.

use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::Field;

use super::chat_stages::{CHAT_PACKING, chat_stages};
use super::dataset::Dataset;
use super::pretraining::{self, Pretraining};
use super::role::{Role, roles};
use super::text_column::TextColumn;
use crate::batch::import::type_name;
use crate::batch::{DeclaredTensor, import};
use crate::error::{Error, Result, printable};
use crate::tokenizer::{TokenizerConfig, TokenizerFile, TokenizerFileError};

const DEFAULT_TOKENIZER: &str = "openai-community/gpt2";
/// That of the default tokenizers for text.
const DEFAULT_EOS: &str = "<|endoftext|>";

/// A column of the input, as its first rows show it.
struct ColumnProfile<'a> {
    field: &'a Field,
    role: Role,
    /// The smallest and the largest result of [`Role::measure`].
    range: Option<(f64, f64)>,
}

/// Also returns warnings about what it had to guess or leave out.
pub fn pipeline_template(
    path: &str,
    tokenizer: Option<&str>,
    recipe: Option<Pretraining>,
) -> Result<(String, Vec<String>)> {
    let dataset = Dataset::find(path)?;
    if dataset.files[0].megatron_index.is_some() {
        return Err(Error::usage(format!("{path} is in Megatron's format, which a pipeline writes but does not read")));
    }
    let first_rows = first_rows(&dataset)?;
    let columns = profile_columns(&dataset, first_rows.as_ref());
    let free = |stem: &str| free_name(stem, |name| columns.iter().any(|column| column.field.name().starts_with(name)));
    let chat = first_rows.as_ref().and_then(|rows| chat_stages(rows, tokenizer, free));
    if let Some(stages) = chat.filter(|_| recipe.is_none()) {
        return Ok(([input(path, &columns), stages, output(CHAT_PACKING)].join("\n"), Vec::new()));
    }
    // Beside vectors or token ids, short strings are their labels.
    let has_lists = columns.iter().any(|column| column.role == Role::Tokens || column.tensor_rank().is_some());
    let text = TextColumn::choose(&dataset.schema, first_rows.as_ref(), has_lists || recipe.is_some());
    let mut warnings = Vec::from_iter(text.as_ref().and_then(TextColumn::warning));
    let default = if recipe.is_some() { pretraining::TOKENIZER } else { DEFAULT_TOKENIZER };
    let tokenizer = tokenizer.unwrap_or(default);
    let needs_reading = text.is_some() && ![default, DEFAULT_TOKENIZER].contains(&tokenizer);
    let eos = if needs_reading { own_eos(tokenizer) } else { Ok(Some(DEFAULT_EOS.to_owned())) };
    let eos = eos.unwrap_or_else(|error| {
        warnings.push(format!("`eos` is left out: {}: {}", error.title, error.cause));
        None
    });
    let new_ids = free("input_ids");
    let tokenize_column = |text: &str| tokenize(text, &new_ids, &free("n_tokens"), tokenizer, eos.as_deref());
    let sections = match (recipe, &text) {
        (Some(recipe), Some(text)) => {
            // A nested field cannot be edited in its place.
            let edited = if text.is_nested { free("clean_text") } else { text.name.clone() };
            let filters = recipe.filters(&text.name, &edited, &free("language"));
            vec![filters, tokenize_column(&edited), output_table(pretraining::OUTPUT)]
        }
        (Some(_), None) => return Err(no_text(path, &columns)),
        (None, text) => {
            let old_ids = columns.iter().find(|column| column.role == Role::Tokens).map(|column| column.field.name());
            let packing = text.as_ref().map(|_| &new_ids).or(old_ids).map(|ids| packing(ids)).unwrap_or_default();
            let stages = [
                text.as_ref().map(|text| tokenize_column(&text.name)),
                gemm(&columns, &free("projected")),
                sheaf(&columns, &free("residual")),
            ];
            stages.into_iter().flatten().chain([output(&packing)]).collect()
        }
    };
    Ok((input(path, &columns) + "\n" + &sections.join("\n"), warnings))
}

fn no_text(path: &str, columns: &[ColumnProfile]) -> Error {
    let names: Vec<String> = columns.iter().map(|column| format!("`{}`", column.field.name())).collect();
    Error::usage(format!(
        "the pretraining recipe needs a column of documents, and {path} has only {}; leave out --recipe to get a pipeline \
         that fits these",
        names.join(", ")
    ))
}

fn own_eos(name: &str) -> Result<Option<String>, TokenizerFileError> {
    let pins = &mut Default::default();
    let file = TokenizerFile::read(name, Path::new(name), None, pins)?;
    Ok(TokenizerConfig::read(&file, pins)?.named_tokens.remove("eos_token"))
}

fn first_rows(dataset: &Dataset) -> Result<Option<RecordBatch>> {
    let mut first = None;
    for file in &dataset.files {
        dataset.read(file, |batch| first.replace(batch.rows).is_some())?;
        if first.is_some() {
            break;
        }
    }
    Ok(first)
}

fn profile_columns<'a>(dataset: &'a Dataset, first: Option<&RecordBatch>) -> Vec<ColumnProfile<'a>> {
    let profile = |(index, role): (usize, Role)| {
        let measures = first.iter().flat_map(|rows| role.measure(rows.column(index))).flatten();
        let range = measures.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        ColumnProfile { field: dataset.schema.field(index), role, range }
    };
    roles(&dataset.schema, None).into_iter().enumerate().map(profile).collect()
}

impl ColumnProfile<'_> {
    /// `None` unless the column is a tensor of floats.
    fn tensor_rank(&self) -> Option<usize> {
        let tensor = import::tensor_type(self.field, &DeclaredTensor::default()).ok()?;
        (tensor.dtype.is_float() && tensor.rank() > 0 && !matches!(self.role, Role::Residual { .. }))
            .then(|| tensor.rank())
    }

    /// `None` unless the column holds vectors that all have one width.
    fn width(&self) -> Option<usize> {
        let (min, max) = self.range.filter(|_| self.tensor_rank() == Some(1))?;
        (min == max && max > 0.0).then_some(max as usize)
    }
}

fn input(path: &str, columns: &[ColumnProfile]) -> String {
    let line = |column: &ColumnProfile| printable(&format!("#   {}: {}", column.field.name(), type_name(column.field)));
    format!(
        r#"# Save this in the current folder, as pipeline.toml, say: its paths are relative to it.
# `rocpipe check pipeline.toml` shows the plan, and `rocpipe run pipeline.toml` runs it.
#
# The input's columns:
{}

[input]
path = {}
# on_error = "skip"  # drop and count bad rows, where the default stops at the first
"#,
        columns.iter().map(line).collect::<Vec<_>>().join("\n"),
        quoted(path)
    )
}

fn tokenize(text: &str, ids: &str, count: &str, tokenizer: &str, eos: Option<&str>) -> String {
    format!(
        r#"[[stage]]
op = "tokenize"
input = {}
output = {}
tokenizer = {}  # a Hugging Face Hub name, or a tokenizer.json, .tiktoken or Crayon file
{}eos = {}  # the token that ends each row, by its text or its id
# count = {}  # adds a column of lengths
"#,
        quoted(text),
        quoted(ids),
        quoted(tokenizer),
        if eos.is_some() { "" } else { "# " },
        quoted(eos.unwrap_or(DEFAULT_EOS)),
        quoted(count)
    )
}

fn gemm(columns: &[ColumnProfile], output: &str) -> Option<String> {
    let (vectors, width) = columns.iter().find_map(|column| Some((column.field.name(), column.width()?)))?;
    Some(format!(
        r#"# To project vectors, give weights as torch.nn.Linear({width}, …) saves them:
# [[stage]]
# op = "gemm"
# input = {}
# output = {}
# weights = "projection.safetensors"
"#,
        quoted(vectors),
        quoted(output)
    ))
}

/// A `sheaf` stage over several vector columns of one width, or else over the rows of a matrix.
fn sheaf(columns: &[ColumnProfile], output: &str) -> Option<String> {
    let of_width = |width| columns.iter().filter(|column| column.width() == Some(width)).collect::<Vec<_>>();
    let vectors = columns.iter().filter_map(ColumnProfile::width).map(of_width).find(|group| group.len() > 1);
    let sections = vectors.or_else(|| Some(vec![columns.iter().find(|column| column.tensor_rank() == Some(2))?]))?;
    Some(format!(
        r#"[[stage]]
op = "sheaf"  # how far a row's sections disagree
sections = [{}]
output = {}
# metric = "cosine"  # or "l1" (the default), "l2", "linf"
# tolerance = 0.5  # adds a column that says which rows pass; choose it with `rocpipe inspect`
"#,
        sections.iter().map(|column| quoted(column.field.name())).collect::<Vec<_>>().join(", "),
        quoted(output)
    ))
}

fn packing(ids: &str) -> String {
    let ids = quoted(ids);
    format!(
        "# pack = {{ column = {ids}, length = 2048, mode = \"best_fit\" }}  # or \"concat\"; leaves out other columns\n"
    )
}

fn output(packing: &str) -> String {
    "# The output has the columns that no stage reads, then each stage's own. List `columns` to choose others.\n"
        .to_owned()
        + &output_table(&format!("# shuffle = {{ seed = 1 }}  # within each file\n{packing}"))
}

fn output_table(keys: &str) -> String {
    let path = quoted(&(free_name("out", |name| Path::new(name).exists()) + "/"));
    format!("[output]\npath = {path}\n# compression = \"zstd\"  # smaller and slower than the default\n{keys}")
}

/// The first of `stem`, `stem_2`, `stem_3` and so on that is not taken.
fn free_name(stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut names = [stem.to_owned()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
    names.find(|name| !is_taken(name)).unwrap_or_default()
}

/// A TOML string, with every character that could drive a terminal escaped.
pub(super) fn quoted(text: &str) -> String {
    let escaped = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if !printable(&c.to_string()).starts_with(c) => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}
