//! Turns a pipeline file into a checked plan.
//!
//! This takes two steps, because the stages cannot be checked until the schema of an input is known.
//! [`PipelineFile::read`] finds the input and output paths, and [`PipelineFile::plan`] builds the stages and the sink.
//! Each step reports every mistake in the file at once.

mod input;
mod input_tables;
mod only;
mod stages;
mod types;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::{Fields, SchemaRef};

pub use input::InputPath;

use self::input_tables::{Section, sections};
use crate::batch::ColumnId;
use crate::batch::import::FieldUses;
use crate::error::{Error, Result};
use crate::gpu::SelfTestCase;
use crate::memory::{measure_growth, return_freed_memory};
use crate::plan::{
    ColumnKind, InputRules, InputTables, Interpreter, Pins, Plan, Scope, ScopeColumns, Table, TomlDocument, suggestion,
};
use crate::sink::{self, Sink};
use crate::source;
use crate::store::Location;

/// What a command adds to a pipeline's text.
#[derive(Clone, Default)]
pub struct ReadOptions {
    /// Empty, or the same folder as an absolute path.
    pub working_folder: PathBuf,
    /// These two replace the file's paths, and are relative to the working folder.
    pub input: Vec<String>,
    pub output: Option<String>,
    /// Whether the command writes no output, so that the pipeline need not name one.
    pub needs_no_output: bool,
    pub interpreter: Option<Arc<dyn Interpreter>>,
}

/// The columns that a pipeline is planned for.
pub struct InputSchema {
    /// With their new names. They have the pinned types of `[[input]]` tables, but not yet those of a lone `[input]`.
    pub columns: SchemaRef,
    pub partitions: Fields,
    /// The file that messages say the columns are from.
    pub file: String,
}

impl InputSchema {
    /// Reports at `key` that there is no column `name`.
    fn report_missing(&self, table: &Table, key: &str, name: &str) {
        let names = Vec::from_iter(self.columns.fields().iter().map(|field| field.name().as_str()));
        let hint = suggestion(name, names.iter().copied()).unwrap_or(format!("the columns are {}", names.join(", ")));
        table.mistake(key, format!("no column `{name}` in {}", self.file), hint);
    }
}

/// A pipeline that has been checked against its input's schema.
pub struct CheckedPipeline {
    pub plan: Arc<Plan>,
    pub sink: Arc<Sink>,
    /// The host memory that loading the stages' tokenizers and weights took, where it can be measured.
    pub model_bytes: Option<u64>,
}

/// A pipeline file whose paths are known, and whose stages are not yet built.
pub struct PipelineFile {
    text: PipelineText,
    input_tables: InputTables,
    /// The paths of each input table.
    input_paths: Vec<Vec<InputPath>>,
    output: Option<Location>,
}

impl PipelineFile {
    pub fn read(path: &Path, options: ReadOptions) -> Result<Self> {
        let unreadable = || Error::usage(format!("cannot read the pipeline {}", path.display()));
        let bytes = read_limited(path).map_err(|error| unreadable().caused_by(error))?;
        let not_text = || unreadable().caused_by("it is not UTF-8 text; give a TOML file saved as UTF-8");
        let text = crate::unicode::decode(&bytes).ok_or_else(not_text)?;
        Self::new(PipelineText { path: path.to_owned(), text, is_from_dict: false, options })
    }

    /// `text` is a Python dict as TOML with inline tables. Its paths are relative to the working folder.
    #[cfg(feature = "python")]
    pub fn from_dict(text: String, options: ReadOptions) -> Result<Self> {
        Self::new(PipelineText { path: options.working_folder.join("(a dict)"), text, is_from_dict: true, options })
    }

    fn new(text: PipelineText) -> Result<Self> {
        let document = text.parse()?;
        let (inputs, output) = text.paths(&document);
        let mut input_tables = input_tables::read(&sections(&document));
        stages::note_skipped(&document, &mut input_tables);
        match inputs.zip(output) {
            Some((input_paths, output)) => Ok(Self { text, input_tables, input_paths, output }),
            None => Err(text.all_mistakes(&document)),
        }
    }

    /// `None` for a Python dict.
    pub fn path(&self) -> Option<&Path> {
        Some(self.text.path.as_path()).filter(|_| !self.text.is_from_dict)
    }

    /// These have what needs no schema: names, weights, `on_error`, `rename` and the skipped stages. A plan's
    /// tables have the rest too.
    pub fn input_tables(&self) -> &InputTables {
        &self.input_tables
    }

    /// The paths of the input table at `index`.
    pub fn input_paths(&self, index: usize) -> &[InputPath] {
        &self.input_paths[index]
    }

    /// Fails only for a pipeline that was read with [`ReadOptions::needs_no_output`].
    pub fn output(&self) -> Result<&Location> {
        self.output.as_ref().ok_or_else(|| Error::internal("the pipeline has no output"))
    }

    /// The error for an input path that matches no file. It also lists the pipeline's other mistakes.
    pub fn input_mistake(&self, path: &InputPath, title: &str, hint: &str) -> Error {
        let Some(span) = path.span.clone() else { return Error::usage(format!("{title}: {hint}")) };
        match self.text.parse() {
            Ok(document) => {
                document.mistake(span, title, hint);
                self.text.all_mistakes(&document)
            }
            Err(error) => error,
        }
    }

    /// Checks the `rename` and `types` of the table at `index` against its own files' columns, and returns its pins.
    pub fn check_table(&self, index: usize, schema: &InputSchema) -> Result<FieldUses> {
        let document = self.text.parse()?;
        let table = &sections(&document)[index].table;
        input::check_renames(table, &self.input_tables.all()[index].renames, schema);
        let pins = types::of_table(table, schema);
        document.check().map(|()| pins).map_err(|_| self.text.all_mistakes(&document))
    }

    /// Builds the stages and the sink.
    pub fn plan(&self, schema: InputSchema, pins: Pins) -> Result<CheckedPipeline> {
        let document = self.text.parse()?;
        self.text.paths(&document);
        // Otherwise the models could reuse what reading the schema has freed, and seem to need no memory.
        return_freed_memory();
        let (checked, model_bytes) = measure_growth(|| build(&document, Some(schema), pins));
        document.check()?;
        checked.map(|checked| CheckedPipeline { model_bytes, ..checked }).ok_or_else(missing_mistake)
    }
}

/// The text of a pipeline file. A [`TomlDocument`] borrows from it, so each step parses it again.
struct PipelineText {
    path: PathBuf,
    text: String,
    is_from_dict: bool,
    options: ReadOptions,
}

impl PipelineText {
    fn parse(&self) -> Result<TomlDocument<'_>> {
        Ok(TomlDocument::parse(&self.path, &self.text)?
            .with_python(self.options.interpreter.as_deref(), self.is_from_dict))
    }

    /// The paths of each input table, and the output if there is one. Either is `None` after a mistake.
    fn paths(&self, document: &TomlDocument) -> (Option<Vec<Vec<InputPath>>>, Option<Option<Location>>) {
        let sections = sections(document);
        let inputs = match (self.options.input.as_slice(), &sections[0]) {
            // Every table is read, so that all their mistakes are reported.
            ([], _) => Vec::from_iter(sections.iter().map(input::paths)).into_iter().collect(),
            (given, Section { name, is_usable: true, .. }) if name.is_empty() => Some(vec![
                given.iter().map(|as_written| InputPath::new(&self.options.working_folder, as_written, None)).collect(),
            ]),
            (_, Section { table, .. }) => {
                let hint = "it does not say which table's `path` to replace; leave it out, and change the paths here";
                table.mistake("path", "--input does not go with [[input]] tables", hint);
                None
            }
        };
        let (output, given) = (section(document, "output"), self.options.output.as_deref());
        let is_left_out = self.options.needs_no_output && given.is_none() && !output.has("path");
        (inputs, if is_left_out { Some(None) } else { output_location(&output, given).map(Some) })
    }

    /// Reports the mistakes found so far, together with all others that can be found without an input.
    fn all_mistakes(&self, document: &TomlDocument) -> Error {
        build(document, None, Pins::new());
        document.check().err().unwrap_or_else(missing_mistake)
    }
}

/// Reads a file of at most 16 MiB, so that a data file given in the pipeline's place is not read whole.
fn read_limited(path: &Path) -> std::io::Result<Vec<u8>> {
    use std::io::Read;
    const MAX_BYTES: u64 = 16 << 20;
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(std::io::Error::other("it is over 16 MiB; give the pipeline's TOML file, not the data"));
    }
    Ok(bytes)
}

/// The error for code that gave up on a pipeline without reporting a mistake.
fn missing_mistake() -> Error {
    Error::internal("the pipeline was refused with no reason given")
}

fn section<'a>(document: &'a TomlDocument<'a>, name: &str) -> Table<'a> {
    document.root().table_or_empty(name)
}

fn output_location(output: &Table, given: Option<&str>) -> Option<Location> {
    if given.is_none() && !output.has("path") {
        output.mistake("path", "the output has no `path`", "add `path = \"out/\"` under [output], or pass --output");
        return None;
    }
    let as_written = given.map(str::to_owned).or_else(|| output.unrecorded("path"))?;
    let location = match given {
        _ if as_written.is_empty() => Err(Error::usage("name a folder")),
        _ if Location::is_url(&as_written) => Location::parse_output(&as_written),
        Some(_) => Ok(Location::Local(as_written.into())),
        None => Ok(Location::Local(output.document().resolve(&as_written))),
    };
    location.map_err(|error| output.mistake("path", "the output path cannot be used", error.to_string())).ok()
}

fn build<'a>(document: &'a TomlDocument<'a>, mut schema: Option<InputSchema>, pins: Pins) -> Option<CheckedPipeline> {
    document.root().allow(&["input", "stage", "output"]);
    let sections = sections(document);
    let mut input_tables = input_tables::read(&sections);
    for (section, table) in sections.iter().zip(input_tables.all()) {
        schema.iter().for_each(|schema| input::check_renames(&section.table, &table.renames, schema));
    }
    let uses = types::pin(&sections, &mut input_tables, schema.as_mut());
    let mut scope = match schema {
        Some(InputSchema { columns, partitions, file }) => {
            Scope::new(document, Some(columns), file, pins).with_partitions(partitions)
        }
        None => Scope::new(document, None, String::new(), pins),
    };
    input::declare_tensors(&sections, &mut input_tables, &mut scope);

    let stages = stages::build_all(document, &mut scope, &mut input_tables);

    let output = section(document, "output");
    output.allow(&[&["path"], sink::KEYS].concat());
    let sink = Sink::build(&output, &mut scope, &input_tables)?;
    let (outputs, _) = scope.take_uses();
    let sink = sink.with_rejected(&output, &mut scope)?;
    let (rejected, _) = scope.take_uses();

    let stages: Vec<_> = stages.into_iter().collect::<Option<_>>()?;
    let (ScopeColumns { columns, inputs, partitions, replaced }, pins) = scope.finish();
    let writes_new_columns = !output.has("columns") && sink.takes_any_column();
    let takes_new_columns = writes_new_columns || sink.rejected().is_some();
    let renames = input_tables.all()[0].renames.clone();
    let mut input_rules = InputRules { renames, uses, takes_new_columns, reports_drift: true, ..InputRules::default() };
    let all_outputs = [&outputs[..], &rejected].concat();
    input_rules.note_uses(&columns, &inputs, &stages, &all_outputs);
    // A file may have a column that a stage replaces without reading it.
    replaced.into_iter().for_each(|name| _ = input_rules.uses.entry(&[name]));
    input_rules.partitions = partitions.iter().map(|(_, field)| field.name().clone()).collect();
    let written = sink.schema();
    let written = written.fields().iter().map(|field| field.name().clone());
    if !writes_new_columns {
        let made = stages.iter().flat_map(|stage| &stage.writes).map(|id| columns[id.0].name.clone());
        input_rules.ignored = made.chain(written.clone()).collect();
    }
    input_rules.made = written.filter(|name| input_rules.would_lose(name)).collect();
    let read: BTreeSet<ColumnId> = stages.iter().flat_map(|stage| &stage.reads).copied().collect();
    let is_compared = |id: &ColumnId| columns[id.0].kind != ColumnKind::Text && read.contains(id);
    let written_text = sink.text_columns().filter(|id| !is_compared(id)).collect();
    let used: BTreeSet<_> = read.iter().chain(&outputs).collect();
    let only_rejected = rejected.into_iter().filter(|id| !used.contains(id)).collect();
    let mut plan = Plan {
        columns,
        inputs,
        partitions,
        input_rules,
        input_tables,
        input_table: None,
        stages,
        outputs,
        written_text,
        only_rejected,
        settings: document.settings(),
        equivalent_settings: document.equivalent_settings(),
        pins,
        self_test_cases,
    };
    plan.note_table_needs(&all_outputs);
    Some(CheckedPipeline { plan: Arc::new(plan), sink: Arc::new(sink), model_bytes: None })
}

/// The cases of every kernel that a run can launch.
pub fn self_test_cases() -> Vec<SelfTestCase> {
    [source::self_test_cases(), crate::stages::self_test_cases(), sink::self_test_cases()]
        .into_iter()
        .flatten()
        .collect()
}
