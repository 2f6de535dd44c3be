//! The columns that exist at a point of the pipeline: the input's fields, and what earlier stages made.

use std::collections::{BTreeMap, HashSet};

use arrow_schema::{DataType, FieldRef, Fields, SchemaRef};
use foldhash::HashMap;

use super::column::{ColumnInfo, ColumnKind, InputColumn};
use super::document::{Located, TomlDocument, suggestion};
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
    declared: BTreeMap<String, DeclaredTensor>,
    used: ScopeColumns,
    /// The columns that each input field is loaded as.
    loaded: HashMap<Vec<String>, Vec<ColumnId>>,
    stage_outputs: Vec<ColumnId>,
    vocabularies: BTreeMap<ColumnId, TokenLookup>,
    /// The output names of stages that failed to build. Using one is not reported, as it follows from the first
    /// mistake.
    unbuilt: Vec<String>,
    reads: Vec<ColumnId>,
    writes: Vec<ColumnId>,
}

/// The columns that have been looked up or defined. They become the plan's fields of the same names.
#[derive(Default)]
pub struct ScopeColumns {
    pub columns: Vec<ColumnInfo>,
    pub inputs: Vec<InputColumn>,
    pub partitions: Vec<(ColumnId, FieldRef)>,
}

/// Finds a token's id from its text.
type TokenLookup = Box<dyn Fn(&str) -> Option<u32>>;

/// What a column name refers to.
enum Resolved {
    StageOutput(ColumnId),
    Field(Vec<String>, FieldRef),
    Partition(FieldRef),
}

/// For stages and the sink.
impl Scope<'_> {
    /// The column name under the required `key`.
    pub fn name(table: &Table, key: &str) -> Option<Located<String>> {
        table.required_item(key)?.located()
    }

    /// Looks up a text column of the input.
    pub fn text(&mut self, name: &Located<String>) -> Option<ColumnId> {
        let found = match self.find(name)? {
            Resolved::Field(path, field) if import::is_text(&field) => {
                return Some(self.load(name, path, ColumnKind::Text));
            }
            Resolved::Field(_, field) => field.data_type().to_string(),
            Resolved::StageOutput(_) => "a stage's numbers".to_owned(),
            Resolved::Partition(_) => "a partition's value, which only `filter` and `columns` take".to_owned(),
        };
        self.mistake(name, format!("column `{}` is not text", name.value), format!("it holds {found}"))
    }

    /// If a stage reads the strings of `name` as text, the output can write that column, so that they are decoded once.
    /// Also returns their field.
    pub fn written_text(&mut self, name: &Located<String>) -> Option<(ColumnId, FieldRef)> {
        let is_made = self.stage_outputs().any(|id| self.column(id).name == name.value);
        let (path, field) = self.field(&name.value).filter(|(_, field)| !is_made && import::is_plain_string(field))?;
        let id = *self.loaded.get(&path)?.iter().find(|&&id| self.column(id).kind == ColumnKind::Text)?;
        self.read(id);
        Some((id, field))
    }

    /// Whether [`Scope::text`] would accept `name`. It loads and reports nothing.
    pub fn is_text(&self, name: &str) -> bool {
        self.field(name).is_some_and(|(_, field)| import::is_text(&field))
    }

    /// Looks up a numeric column of any rank. A token column counts as a vector of integers.
    pub fn tensor(&mut self, name: &Located<String>) -> Option<(ColumnId, TensorType)> {
        match self.find(name)? {
            Resolved::StageOutput(id) => match self.read(id).clone() {
                ColumnKind::Tensor(tensor) => Some((id, tensor)),
                _ => Some((id, TensorType::vector(DType::I32, None))),
            },
            Resolved::Field(path, field) => match import::tensor_type(&field, &self.declaration(&name.value)) {
                Ok(tensor) => Some((self.load(name, path, ColumnKind::Tensor(tensor.clone())), tensor)),
                Err(hint) => self.mistake(name, format!("column `{}` is not a tensor", name.value), hint),
            },
            Resolved::Partition(_) => {
                let hint = "it is a partition, which only `filter` and `columns` take";
                self.mistake(name, format!("column `{}` is not a tensor", name.value), hint)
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

    /// Defines a new column, which the stage being built will put in every batch.
    pub fn define(&mut self, name: &Located<String>, kind: ColumnKind) -> Option<ColumnId> {
        if name.value.is_empty() {
            return self.mistake(name, "a column needs a name", "this one is empty");
        }
        if self.names().contains(&name.value.as_str()) {
            return self.mistake(name, format!("there is already a column `{}`", name.value), "choose another name");
        }
        let id = self.push(name, kind);
        self.writes.push(id);
        self.stage_outputs.push(id);
        Some(id)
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
        let outputs = self.stage_outputs().map(|id| self.column(id));
        outputs
            .filter(|column| matches!(column.kind, ColumnKind::Tokens { .. }))
            .map(|column| column.name.clone())
            .collect()
    }

    pub fn has_input_columns(&self) -> bool {
        !self.positions.is_empty()
    }

    /// The input's fields that no stage reads, then every stage's outputs.
    pub fn default_outputs(&self) -> Vec<String> {
        let is_read = |name: &str| self.loaded.contains_key(&[name.to_owned()][..]);
        self.names().into_iter().filter(|name| !is_read(name)).map(str::to_owned).collect()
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
            vocabularies: BTreeMap::new(),
            unbuilt: Vec::new(),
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
            self.declared.insert(name.value.clone(), declared);
        }
    }

    /// Notes that the stage which writes `output` failed to build. Later uses of that name, and of names that start
    /// with it, are then not reported as further mistakes.
    pub fn mark_unbuilt(&mut self, output: Option<String>) {
        self.unbuilt.extend(output);
    }

    /// The columns looked up and defined since the last call.
    pub fn take_uses(&mut self) -> (Vec<ColumnId>, Vec<ColumnId>) {
        let mut seen = HashSet::new();
        self.reads.retain(|id| seen.insert(id.0));
        (std::mem::take(&mut self.reads), std::mem::take(&mut self.writes))
    }

    pub fn finish(self) -> (ScopeColumns, Pins) {
        (self.used, self.document.pins().clone())
    }

    fn stage_outputs(&self) -> impl Iterator<Item = ColumnId> {
        self.stage_outputs.iter().copied()
    }

    fn field(&self, name: &str) -> Option<(Vec<String>, FieldRef)> {
        let fields = self.schema.as_ref()?.fields();
        find_field(self.positions.get(name).map_or(fields, |&at| &fields[at..=at]), name)
    }

    fn names(&self) -> Vec<&str> {
        let fields = self.schema.iter().flat_map(|schema| schema.fields()).map(|field| field.name().as_str());
        fields.chain(self.stage_outputs().map(|id| self.column(id).name.as_str())).collect()
    }

    fn find(&self, name: &Located<String>) -> Option<Resolved> {
        if let Some(id) = self.stage_outputs().find(|&id| self.column(id).name == name.value) {
            return Some(Resolved::StageOutput(id));
        }
        self.schema.as_ref()?;
        if let Some((path, field)) = self.field(&name.value) {
            return Some(Resolved::Field(path, field));
        }
        if let Some((_, field)) = self.partition_fields.find(&name.value) {
            return Some(Resolved::Partition(field.clone()));
        }
        if self.unbuilt.iter().any(|output| name.value.starts_with(output)) {
            return None;
        }
        let mut names = self.names();
        let partitions = self.partition_fields.iter().map(|field| field.name().as_str());
        names.extend(partitions.filter(|name| !self.positions.contains_key(*name)));
        let nearest = suggestion(&name.value, names.iter().copied()).map_or(String::new(), |hint| format!("; {hint}"));
        let title = format!("no column `{}` in {}", name.value, self.file);
        if names.is_empty() {
            return self.mistake(name, title, "the file has no columns at all; is it empty?");
        }
        self.mistake(name, title, format!("the columns are {}{nearest}", names.join(", ")))
    }

    /// Returns the column that holds the field at `path` as `kind`, and adds it to the inputs if this is its first use.
    fn load(&mut self, name: &Located<String>, path: Vec<String>, kind: ColumnKind) -> ColumnId {
        let loaded = self.loaded.get(&path).into_iter().flatten().copied().find(|&id| self.column(id).kind == kind);
        let id = loaded.unwrap_or_else(|| {
            let id = self.push(name, kind);
            self.loaded.entry(path.clone()).or_default().push(id);
            self.used.inputs.push(InputColumn { id, path, declared: self.declaration(&name.value) });
            id
        });
        self.read(id);
        id
    }

    fn read(&mut self, id: ColumnId) -> &ColumnKind {
        self.reads.push(id);
        &self.column(id).kind
    }

    fn push(&mut self, name: &Located<String>, kind: ColumnKind) -> ColumnId {
        self.used.columns.push(ColumnInfo { name: name.value.clone(), kind });
        ColumnId(self.used.columns.len() - 1)
    }

    fn declaration(&self, name: &str) -> DeclaredTensor {
        self.declared.get(name).cloned().unwrap_or_default()
    }

    fn mistake<T>(&self, name: &Located<String>, title: impl AsRef<str>, hint: impl AsRef<str>) -> Option<T> {
        self.document.mistake(name.span.clone(), title, hint);
        None
    }
}

/// Finds the field with a dotted name, and its path. A field whose own name contains the dots is preferred to a nested
/// one.
fn find_field(fields: &[FieldRef], name: &str) -> Option<(Vec<String>, FieldRef)> {
    if let Some(field) = fields.iter().find(|field| field.name() == name) {
        return Some((vec![name.to_owned()], field.clone()));
    }
    fields.iter().find_map(|parent| {
        let DataType::Struct(children) = parent.data_type() else { return None };
        let (mut path, field) = find_field(children, name.strip_prefix(parent.name().as_str())?.strip_prefix('.')?)?;
        path.insert(0, parent.name().clone());
        // A null parent makes the field null.
        let nullable = field.is_nullable() || parent.is_nullable();
        Some((path, field.as_ref().clone().with_nullable(nullable).into()))
    })
}
