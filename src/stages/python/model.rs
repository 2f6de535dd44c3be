//! What a stage of `rocpipe.models` has beyond any other function: its model is pinned, as a tokenizer is.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use twox_hash::XxHash3_128;

use super::columns::OutputColumn;
use crate::batch::import::{list_item, type_name};
use crate::plan::{Argument, Arguments, Located, Scope, Table};
use crate::store::ModelPath;

pub const MODULE: &str = "rocpipe.models";
/// Rows are sorted by length within a call, so more of them mean less padding.
pub const BATCH_ROWS: usize = 8192;
/// One call runs on the GPU while the next ones are tokenized and padded.
pub const CONCURRENCY: usize = 3;

/// The file that every model of `transformers` has.
const CONFIG: &str = "config.json";
/// The `args` that are recorded in another form, or that change no result beyond rounding.
const UNRECORDED_ARGS: [&str; 5] = ["model", "revision", "output", "device", "batch_tokens"];
/// The files of a local model that can change its results.
const MODEL_SUFFIXES: [&str; 5] = ["json", "safetensors", "bin", "txt", "model"];

/// Checks the stage's columns, and rewrites `args` so that they name exactly the model that the settings record.
pub fn prepare(
    stage: &Table,
    args: &mut Arguments,
    inputs: &[Located<String>],
    outputs: &[OutputColumn],
    scope: &Scope,
) -> Option<()> {
    let ([input], [output]) = (inputs, outputs) else {
        let key = if inputs.len() == 1 { "outputs" } else { "inputs" };
        stage.mistake(
            key,
            "a model has one input and one output",
            "it cannot take a pair of texts; use a stage for each, or join them with `compute`",
        );
        return None;
    };
    if scope.has(&input.value) && !scope.is_text(&input.value) && !scope.may_hold_ids(&input.value) {
        stage.mistake(
            "inputs",
            format!("a model cannot read `{}`", input.value),
            "it takes text, or lists of token ids",
        );
    }
    if !list_item(output.field.data_type()).is_some_and(|(item, _)| item.data_type().is_floating()) {
        let title = format!("a model gives a list of floats, and not {}", type_name(&output.field));
        stage.mistake("outputs", title, "write \"list<float32>\"; SQL reads the first value as NAME[1]");
    }
    let table = stage.table_or_empty("args");
    let recorded = args.iter().filter(|(key, _)| !UNRECORDED_ARGS.contains(&key.as_str()));
    recorded.for_each(|(key, value)| table.record(key, value));
    let mut set = |key: &str, text: &str| {
        args.retain(|(other, _)| other != key);
        args.push((key.to_owned(), Argument::Plain(text.into())));
    };
    set("output", output.field.name());

    let name: String = table.required_item("model")?.unrecorded()?;
    let folder = table.document().resolve(&name);
    let pinned = match ModelPath::of_hub_name(&name).filter(|_| !folder.exists()) {
        Some(model) => commit(&table, model).map(|commit| {
            table.record("model", format!("{name}@{commit}"));
            set("revision", &commit);
        }),
        None => folder_hash(&folder).map(|hash| {
            table.record("model", hash);
            set("model", &folder.to_string_lossy());
        }),
    };
    let title = format!("`{name}` is neither a model's folder nor a model that the Hugging Face Hub gives");
    pinned.map_err(|cause| table.unreadable("model", title, cause)).ok()
}

/// The commit that the job first resolved the model's revision to.
fn commit(args: &Table, model: ModelPath) -> io::Result<String> {
    let model = model.with_revision(args.unrecorded::<String>("revision").as_deref())?;
    let config = model.join(CONFIG).read(&mut args.document().pins())?;
    config.commit.ok_or_else(|| io::Error::other("the Hub named no commit"))
}

/// `sentence-transformers` keeps its further layers in folders whose names start with their number.
fn folder_hash(folder: &Path) -> io::Result<String> {
    if !folder.join(CONFIG).is_file() {
        return Err(io::Error::other(format!("there is no {}", folder.join(CONFIG).display())));
    }
    let root = glob::Pattern::escape(&folder.to_string_lossy());
    let (mut hasher, mut block) = (XxHash3_128::new(), vec![0; 1 << 20]);
    for pattern in ["*", "[0-9]*/*"] {
        for path in glob::glob(&format!("{root}/{pattern}")).map_err(io::Error::other)? {
            let path = path.map_err(io::Error::other)?;
            if path.is_file() && path.extension().is_some_and(|suffix| MODEL_SUFFIXES.iter().any(|it| suffix == *it)) {
                hasher.write(path.strip_prefix(folder).unwrap_or(&path).as_os_str().as_encoded_bytes());
                let mut file = File::open(&path)?;
                while let read @ 1.. = file.read(&mut block)? {
                    hasher.write(&block[..read]);
                }
            }
        }
    }
    Ok(format!("xxh3:{:032x}", hasher.finish_128()))
}
