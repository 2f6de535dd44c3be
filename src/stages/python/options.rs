//! The keys of a `python` stage.

use std::sync::Arc;

use arrow_schema::{Field, Schema};

use super::PythonStage;
use super::columns::{Inputs, OutputColumn};
use super::model;
use crate::batch::import::{TYPE_NAMES, children, is_json, parse_type, type_name};
use crate::plan::{Argument, FunctionRequest, Located, Module, Scope, Stage, Table};

const KEYS: &[&str] = &["op", "function", "inputs", "outputs", "args", "version", "batch_rows", "concurrency"];
const DEFAULT_BATCH_ROWS: usize = 1024;
const MAX_CONCURRENCY: usize = 1024;

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    table.allow(KEYS);
    scope.keep_inputs();
    let written: Option<String> = table.required_item("function").and_then(|item| item.unrecorded());
    let function = written.as_ref().and_then(|written| parse_function(table, written));
    let is_model = matches!(&function, Some((Module::Dotted(module), _)) if module == model::MODULE);
    let names = input_names(table);
    let inputs = names.as_ref().and_then(|names| Inputs::find(names, scope));
    let outputs = define_outputs(table, scope);
    let (batch_rows, concurrency) =
        if is_model { (model::BATCH_ROWS, model::CONCURRENCY) } else { (DEFAULT_BATCH_ROWS, 1) };
    let batch_rows = count(table, "batch_rows", batch_rows, u32::MAX as usize);
    let concurrency = count(table, "concurrency", concurrency, MAX_CONCURRENCY);
    let version = table.optional::<toml::Value>("version");
    let args = table.item("args").map_or(Some(Vec::new()), |item| Argument::read_all(&item.table()?));

    let Some(interpreter) = table.document().interpreter() else {
        let hint = "use the `rocpipe` command that comes with the Python package, or `python -m rocpipe`; \
                    `pip install .` in the source folder installs it";
        table.mistake("op", "this build of rocpipe cannot run Python", hint);
        return None;
    };
    let ((module, name), mut args, outputs) = (function?, args?, outputs?);
    table.record("function", &name);
    if is_model {
        model::prepare(table, &mut args, &names?, &outputs, scope)?;
    } else {
        args.iter().for_each(|(key, value)| table.record(&format!("args.{key}"), value));
    }
    let request = FunctionRequest {
        stage: table.span("function").start,
        folder: table.document().folder().to_owned(),
        module,
        name,
        is_model,
        args,
        outputs: Arc::new(Schema::new(Vec::from_iter(outputs.iter().map(|output| output.field.clone())))),
        concurrency: concurrency?,
    };
    let function = interpreter.import(&request).map_err(|it| table.mistake(&it.key, it.title, it.hint)).ok()?;
    match function.source() {
        // Our own source changes with every release, and finished outputs must stay valid.
        _ if is_model => {}
        Some(source) => table.record_content("source", source),
        None if version.is_some() => {}
        None => {
            let hint = "put it in a file, or add `version = 1` and raise that whenever you change it";
            table.mistake("function", "the function has no source file, so a change to it would go unnoticed", hint);
        }
    }
    Some(Box::new(PythonStage {
        function,
        name: written?,
        inputs: inputs?,
        outputs,
        batch_rows: batch_rows?,
        result_bytes_per_row: Default::default(),
        model_device: Default::default(),
    }))
}

fn parse_function(table: &Table, written: &str) -> Option<(Module, String)> {
    let Some((module, name)) = written.rsplit_once(':').filter(|(module, name)| !module.is_empty() && !name.is_empty())
    else {
        let hint =
            "write a file or a module, a colon and a name, as in \"score.py:score\" or \"package.module:Scorer\"";
        table.mistake("function", "`function` does not name a function", hint);
        return None;
    };
    let module = match module.ends_with(".py") || module.contains('/') {
        true => Module::File(table.document().resolve(module)),
        false => Module::Dotted(module.to_owned()),
    };
    Some((module, name.to_owned()))
}

fn input_names(table: &Table) -> Option<Vec<Located<String>>> {
    let item = table.required_item("inputs")?;
    if item.list()?.is_empty() {
        item.mistake("`inputs` is empty", "name the columns that the function reads");
        return None;
    }
    item.column_names()
}

/// In the order in which they are written.
fn define_outputs(table: &Table, scope: &mut Scope) -> Option<Vec<OutputColumn>> {
    let outputs = table.required_item("outputs")?.table()?;
    let locate = |key: &str| Located { value: key.to_owned(), span: outputs.span(key) };
    let names = Vec::from_iter(outputs.keys_as_written().into_iter().map(locate));
    if names.is_empty() {
        table.mistake(
            "outputs",
            "`outputs` is empty",
            "give each result's name and type, as in { score = \"float32\" }",
        );
        return None;
    }
    let define = |name: &Located<String>| {
        let text: String = outputs.unrecorded(&name.value)?;
        let (title, hint) = match parse_type(&name.value, &text) {
            Some(field) if !has_json(&field) => {
                outputs.record(&name.value, type_name(&field));
                return OutputColumn::define(name, field, scope);
            }
            Some(_) => ("a function cannot return json".to_owned(), "return `json.dumps` of it as a string".to_owned()),
            None => (format!("unknown type `{text}`"), format!("use {TYPE_NAMES}")),
        };
        outputs.mistake(&name.value, title, hint);
        None
    };
    Vec::from_iter(names.iter().map(define)).into_iter().collect()
}

fn has_json(field: &Field) -> bool {
    is_json(field) || children(field.data_type()).into_iter().any(has_json)
}

/// A key that affects only speed and memory.
fn count(table: &Table, key: &str, default: usize, max: usize) -> Option<usize> {
    let value = table.item(key).map_or(Some(default), |item| item.unrecorded())?;
    if !(1..=max).contains(&value) {
        table.mistake(key, format!("`{key}` is out of range"), format!("expected 1 to {max}"));
        return None;
    }
    Some(value)
}
