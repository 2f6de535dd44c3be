//! The columns that exist at a point of the pipeline: the input's fields, and what earlier stages made.

mod names;
mod outputs;
mod paths;
mod windows;

use std::collections::{BTreeMap, HashSet};

use arrow_schema::{DataType, Field, FieldRef, Fields, SchemaRef};
use foldhash::HashMap;

use self::names::Resolved;
pub use self::paths::find_spelling;
use super::column::{ColumnInfo, ColumnKind, InputColumn};
use super::document::{Located, TomlDocument};
use super::stage::LabelledTokens;
use super::table::Table;
use crate::batch::{ColumnId, DType, DeclaredTensor, TensorType, import};

/// Pinned versions: for each name whose meaning can change, such as a Hub model, what it first resolved to.
pub type Pins = BTreeMap<String, String>;

/// Resolves column names while a plan is built. A lookup that fails reports its own mistake and returns `None`.
pub struct Scope<'a> {
    document: &'a TomlDocument<'a>,
    /// `None` if no input could be read. That is already reported, so lookups then fail silently.
    schema: Option<SchemaRef>,
    /// The index of each top-level field, so that planning is linear in their number.
    positions: HashMap<String, usize>,
    /// The Hive partitions. Any other column of the same name hides one.
    partition_fields: Fields,
    /// The file that `schema` is from.
    file: String,
    /// What each input table's `tensors` says of a column.
    declared: BTreeMap<String, Vec<DeclaredTensor>>,
    used: ScopeColumns,
    /// The columns that each input field is loaded as.
    loaded: HashMap<Vec<String>, Vec<ColumnId>>,
    /// The columns that stages have made, and no later stage has replaced.
    stage_outputs: Vec<ColumnId>,
    /// The input's columns that are left out of the default output, because a stage has made something else of them.
    used_up: HashSet<String>,
    /// Whether the stage being built uses up the columns that it reads.
    uses_up_inputs: bool,
    vocabularies: BTreeMap<ColumnId, TokenLookup>,
    labels: Vec<LabelledTokens>,
    /// The stage outputs that have an axis whose length a stage decides for each row, such as its number of windows.
    windowed: Vec<ColumnId>,
    /// The output names of stages that failed to build. Using one is not reported, as it follows from the first
    /// mistake.
    unbuilt: Vec<String>,
    /// The output names of the stages after the one being built.
    upcoming: Vec<String>,
    reads: Vec<ColumnId>,
    writes: Vec<ColumnId>,
}

/// The columns that have been looked up or defined.
#[derive(Default)]
pub struct ScopeColumns {
    pub columns: Vec<ColumnInfo>,
    pub inputs: Vec<InputColumn>,
    pub partitions: Vec<(ColumnId, FieldRef)>,
    /// The names under which a stage's output takes the place of an input's column, in any file that has one.
    pub replaced: Vec<String>,
}

/// Finds a token's id from its text.
type TokenLookup = Box<dyn Fn(&str) -> Option<u32>>;

/// For stages and the sink.
impl Scope<'_> {
    /// The column name under the required `key`.
    pub fn name(table: &Table, key: &str) -> Option<Located<String>> {
        table.required_item(key)?.located()
    }

    /// Keeps the columns that the stage being built reads in the default output. Call it before looking them up.
    pub fn keep_inputs(&mut self) {
        self.uses_up_inputs = false;
    }

    /// Looks up a text column.
    pub fn text(&mut self, name: &Located<String>) -> Option<ColumnId> {
        let found = match self.find(name)? {
            Resolved::Field(path, field) if import::is_text(&field) => {
                return Some(self.load(name, path, ColumnKind::Text));
            }
            Resolved::Field(_, field) => field.data_type().to_string(),
            Resolved::StageOutput(id) => match self.read(id) {
                ColumnKind::Text => return Some(id),
                ColumnKind::Arrow(field) => field.data_type().to_string(),
                _ => "a stage's numbers".to_owned(),
            },
            Resolved::Partition(_) => {
                "a partition's value, which only `filter`, `compute` and `columns` take".to_owned()
            }
        };
        self.mistake(name, format!("column `{}` is not text", name.value), format!("it holds {found}"))
    }

    /// If a stage reads the strings of `name` as text, the output can write that column, so that they are decoded once.
    /// Also returns their field.
    pub fn written_text(&mut self, name: &Located<String>) -> Option<(ColumnId, FieldRef)> {
        let (path, field) = self.field(&name.value).filter(|(_, field)| import::is_plain_string(field))?;
        let id = self.loaded_as(&path, &ColumnKind::Text)?;
        self.read(id);
        Some((id, field))
    }

    /// Whether there is such a column. It loads and reports nothing.
    pub fn has(&self, name: &str) -> bool {
        self.resolve(name).is_some()
    }

    /// Whether [`Scope::text`] would accept `name`. It loads and reports nothing.
    pub fn is_text(&self, name: &str) -> bool {
        self.stage_output(name).is_some_and(|id| self.column(id).kind == ColumnKind::Text)
            || self.field(name).is_some_and(|(_, field)| import::is_text(&field))
    }

    /// Whether `name` is text that needs no other type: not binary, categories or JSON.
    pub fn is_plain_text(&self, name: &str) -> bool {
        self.is_text(name) && self.field(name).is_none_or(|(_, field)| import::is_plain_string(&field))
    }

    /// Looks up a numeric column of any rank. A token column counts as a vector of integers.
    pub fn tensor(&mut self, name: &Located<String>) -> Option<(ColumnId, TensorType)> {
        let not_a_tensor = format!("column `{}` is not a tensor", name.value);
        match self.find(name)? {
            Resolved::StageOutput(id) => match self.read(id).clone() {
                ColumnKind::Tensor(tensor) => Some((id, tensor)),
                ColumnKind::Tokens { .. } => Some((id, TensorType::vector(DType::I32, None))),
                ColumnKind::Text | ColumnKind::Stored { .. } => self.mistake(name, not_a_tensor, "it holds text"),
                ColumnKind::Arrow(field) => self.mistake(name, not_a_tensor, format!("it holds {}", field.data_type())),
            },
            Resolved::Field(path, field) => {
                match import::tensor_type(&field, &self.declaration(&name.value, Some(&field))) {
                    Ok(tensor) => Some((self.load(name, path, ColumnKind::Tensor(tensor.clone())), tensor)),
                    Err(hint) => self.mistake(name, not_a_tensor, hint),
                }
            }
            Resolved::Partition(_) => {
                self.mistake(name, not_a_tensor, "it is a partition, which only `filter`, `compute` and `columns` take")
            }
        }
    }

    /// Looks up a column for a stage that takes any type, and returns it with the type that is planned for it.
    pub fn stored(&mut self, name: &Located<String>, is_optional: bool) -> Option<(ColumnId, FieldRef)> {
        if let Resolved::Field(path, field) = self.find(name)? {
            return Some((self.load(name, path, ColumnKind::Stored { is_optional }), field));
        }
        let id = self.any(name)?;
        match &self.column(id).kind {
            ColumnKind::Arrow(field) => Some((id, field.clone())),
            ColumnKind::Text => Some((id, Field::new(&name.value, DataType::Utf8, true).into())),
            _ => {
                self.mistake(name, format!("column `{}` cannot be read here", name.value), "it holds a stage's numbers")
            }
        }
    }

    /// Looks up a stage's output, or an input field as an unchanged Arrow array.
    pub fn any(&mut self, name: &Located<String>) -> Option<ColumnId> {
        match self.find(name)? {
            Resolved::StageOutput(id) => {
                self.read(id);
                Some(id)
            }
            Resolved::Field(path, field) => Some(self.load(name, path, ColumnKind::Arrow(field))),
            Resolved::Partition(field) => {
                let known = self.used.partitions.iter().find(|(_, known)| *known == field).map(|(id, _)| *id);
                let id = known.unwrap_or_else(|| {
                    let id = self.push(name, ColumnKind::Arrow(field.clone()));
                    self.used.partitions.push((id, field));
                    id
                });
                self.read(id);
                Some(id)
            }
        }
    }

    /// Lets later tables name the tokens of a column by their text.
    pub fn set_vocabulary(&mut self, id: ColumnId, lookup: impl Fn(&str) -> Option<u32> + 'static) {
        self.vocabularies.insert(id, Box::new(lookup));
    }

    pub fn token_id(&self, id: ColumnId, text: &str) -> Option<u32> {
        self.vocabularies.get(&id)?(text)
    }

    pub fn column(&self, id: ColumnId) -> &ColumnInfo {
        &self.used.columns[id.0]
    }

    /// The names of the token columns that stages make.
    pub fn token_columns(&self) -> Vec<String> {
        let outputs = self.stage_outputs.iter().map(|&id| self.column(id));
        outputs
            .filter(|column| matches!(column.kind, ColumnKind::Tokens { .. }))
            .map(|column| column.name.clone())
            .collect()
    }

    /// Every column of tokens that a stage has made, even if a later one has replaced it.
    pub fn token_ids(&self) -> Vec<ColumnId> {
        let ids = (0..self.used.columns.len()).map(ColumnId);
        ids.filter(|&id| matches!(self.column(id).kind, ColumnKind::Tokens { .. })).collect()
    }

    /// Whether `name` has lists of integers, which may be token ids. It loads nothing.
    pub fn may_hold_ids(&self, name: &str) -> bool {
        match self.stage_output(name).map(|id| &self.column(id).kind) {
            Some(ColumnKind::Tensor(tensor)) => tensor.rank() == 1 && !tensor.dtype.is_float(),
            Some(kind) => matches!(kind, ColumnKind::Tokens { .. }),
            None => self.is_integer_list(name),
        }
    }

    /// The names of the input's columns that hold lists of integers or booleans. It loads nothing.
    pub fn integer_lists(&self) -> Vec<String> {
        self.names().into_iter().filter(|name| self.is_integer_list(name)).map(str::to_owned).collect()
    }

    fn is_integer_list(&self, name: &str) -> bool {
        let tensor_type =
            |(_, field): (_, FieldRef)| import::tensor_type(&field, &self.declaration(name, Some(&field))).ok();
        let tensor = self.field(name).and_then(tensor_type);
        tensor.is_some_and(|tensor| tensor.rank() == 1 && !tensor.dtype.is_float())
    }

    /// Each of the input's columns as it is read, even if a stage replaces it. Strings that are already loaded as text
    /// are not loaded again.
    pub fn input_columns(&mut self) -> Vec<(ColumnId, FieldRef)> {
        let fields = self.schema.as_ref().map(|schema| schema.fields().clone()).unwrap_or_default();
        let load = |field: &FieldRef| {
            let (name, path) = (Located { value: field.name().clone(), span: 0..0 }, vec![field.name().clone()]);
            let is_text = import::is_plain_string(field) && self.loaded_as(&path, &ColumnKind::Text).is_some();
            let kind = if is_text { ColumnKind::Text } else { ColumnKind::Arrow(field.clone()) };
            (self.load(&name, path, kind), field.clone())
        };
        fields.iter().map(load).collect()
    }

    pub fn has_input_columns(&self) -> bool {
        !self.positions.is_empty()
    }

    /// The input's fields that no stage has used up, then every stage's outputs.
    pub fn default_outputs(&self) -> Vec<String> {
        self.names().into_iter().filter(|name| !self.used_up.contains(*name)).map(str::to_owned).collect()
    }
}

/// For the code that builds a plan.
impl<'a> Scope<'a> {
    pub fn new(document: &'a TomlDocument<'a>, schema: Option<SchemaRef>, file: String, pins: Pins) -> Self {
        let fields = schema.iter().flat_map(|schema| schema.fields());
        *document.pins() = pins;
        Self {
            document,
            positions: fields.map(|field| field.name().clone()).zip(0..).collect(),
            schema,
            partition_fields: Fields::empty(),
            file,
            declared: BTreeMap::new(),
            used: ScopeColumns::default(),
            loaded: HashMap::default(),
            stage_outputs: Vec::new(),
            used_up: HashSet::new(),
            uses_up_inputs: true,
            vocabularies: BTreeMap::new(),
            labels: Vec::new(),
            windowed: Vec::new(),
            unbuilt: Vec::new(),
            upcoming: Vec::new(),
            reads: Vec::new(),
            writes: Vec::new(),
        }
    }

    pub fn with_partitions(self, partition_fields: Fields) -> Self {
        Self { partition_fields, ..self }
    }

    /// Attaches a declaration from `[input.tensors]` to an input field.
    pub fn declare(&mut self, name: &Located<String>, declared: DeclaredTensor) {
        if self.find(name).is_some() {
            self.declared.entry(name.value.clone()).or_default().push(declared);
        }
    }

    /// Notes that the stage which writes `output` failed to build. Later uses of that name, and of names that start
    /// with it, are then not reported as further mistakes.
    pub fn mark_unbuilt(&mut self, output: String) {
        self.unbuilt.push(output);
    }

    /// Gives the output names of the later stages, so that using one too early gets that advice.
    pub fn set_upcoming(&mut self, outputs: Vec<String>) {
        self.upcoming = outputs;
    }

    /// The columns looked up and defined since the last call.
    pub fn take_uses(&mut self) -> (Vec<ColumnId>, Vec<ColumnId>) {
        self.uses_up_inputs = true;
        self.note_windowed_outputs();
        let mut seen = HashSet::new();
        self.reads.retain(|id| seen.insert(id.0));
        (std::mem::take(&mut self.reads), std::mem::take(&mut self.writes))
    }

    pub fn finish(self) -> (ScopeColumns, Pins) {
        (self.used, self.document.pins().clone())
    }

    /// Returns the column that holds the field at `path` as `kind`, and adds it to the inputs if this is its first use.
    fn load(&mut self, name: &Located<String>, path: Vec<String>, kind: ColumnKind) -> ColumnId {
        let id = self.loaded_as(&path, &kind).unwrap_or_else(|| {
            let id = self.push(name, kind);
            self.loaded.entry(path.clone()).or_default().push(id);
            self.used.inputs.push(InputColumn { id, path, declared: self.declaration(&name.value, None) });
            id
        });
        self.read(id);
        id
    }

    fn loaded_as(&self, path: &[String], kind: &ColumnKind) -> Option<ColumnId> {
        self.loaded.get(path)?.iter().copied().find(|&id| self.column(id).kind == *kind)
    }

    fn read(&mut self, id: ColumnId) -> &ColumnKind {
        self.reads.push(id);
        let name = &self.used.columns[id.0].name;
        if self.uses_up_inputs && self.positions.contains_key(name) {
            self.used_up.insert(name.clone());
        }
        &self.column(id).kind
    }

    fn push(&mut self, name: &Located<String>, kind: ColumnKind) -> ColumnId {
        self.used.columns.push(ColumnInfo { name: name.value.clone(), kind });
        ColumnId(self.used.columns.len() - 1)
    }

    /// Input tables may store a tensor in different ways, and the schema has one of those. This gives the declaration
    /// that suits `field`, or else the first.
    fn declaration(&self, name: &str, field: Option<&FieldRef>) -> DeclaredTensor {
        let all = self.declared.get(name).map_or(&[][..], Vec::as_slice);
        let suits = |declared: &&DeclaredTensor| field.is_some_and(|it| import::tensor_type(it, declared).is_ok());
        all.iter().find(suits).or(all.first()).cloned().unwrap_or_default()
    }

    fn mistake<T>(&self, name: &Located<String>, title: impl AsRef<str>, hint: impl AsRef<str>) -> Option<T> {
        self.document.mistake(name.span.clone(), title, hint);
        None
    }
}
