//! What the manifest says of a `dedup` stage: the sizes of its clusters, and some rows that matched.
//!
//! It holds no text of the rows. [`SourceColumn`] and [`ExampleInput`] tell `inspect` where to read that.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::corpus::Corpus;
use super::status::DedupStatus;
use crate::batch::{ColumnId, import};
use crate::dedup::{Member, Method};
use crate::interned::Interned;
use crate::job::inputs::InputFiles;
use crate::plan::{ColumnKind, Plan};
use crate::stages::Dedup;
use crate::store::Identity;

const EXAMPLES_PER_SIZE: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Duplicates {
    /// The stage's number, from 1.
    pub stage: usize,
    pub name: Interned,
    /// The column that it compares.
    pub input: String,
    /// `None` if an earlier stage made `input` from several text columns, or from none.
    pub source: Option<SourceColumn>,
    #[serde(flatten)]
    pub method: Method,
    /// The column of `within` and its type, in words.
    pub within: Option<String>,
    /// The key of its cluster task, through which `against` finds its keys.
    pub task: String,
    /// The rows that reached it, nulls aside.
    pub rows: u64,
    #[serde(flatten)]
    pub clusters: ClusterSummary,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterSummary {
    /// The rows that it drops or flags.
    pub duplicates: u64,
    /// Those of them whose kept row is in an earlier output. Their clusters are not among the others here.
    pub duplicates_of_earlier_outputs: u64,
    /// The clusters of 2 rows, of 3 to 4, of 5 to 8, and so on. Empty classes are left out.
    pub sizes: Vec<SizeClass>,
    pub largest: Option<Example>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SizeClass {
    pub min_size: u64,
    pub max_size: u64,
    pub clusters: u64,
    /// The kept rows are among them.
    pub rows: u64,
    /// From the first few clusters that have a duplicate, in the order of the inputs' rows.
    pub examples: Vec<Example>,
}

/// Two rows of one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Example {
    pub kept: RowName,
    pub duplicate: RowName,
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowName {
    /// The input's name.
    pub file: String,
    /// From 0.
    pub row: u64,
}

/// The column of the inputs that a stage's text is, or was made from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceColumn {
    /// A column's name after `rename`, then the struct fields within it.
    pub path: Vec<String>,
    /// The number of the last stage that edited or made the text, if any did.
    pub changed_by: Option<usize>,
}

/// An input that an example names, as it was when its rows were compared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExampleInput {
    /// An absolute path, or a URL.
    pub location: String,
    pub identity: Identity,
}

impl Display for RowName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.row)
    }
}

impl Duplicates {
    /// `None` until the clusters are known.
    pub(in crate::job) fn new(status: &DedupStatus, plan: &Plan) -> Option<Self> {
        let (clustered, (_, dedup)) = (status.clustered.as_ref()?, Dedup::all(plan)[status.nth]);
        Some(Self {
            stage: status.scan.index + 1,
            name: Interned::new(dedup.outputs.verdicts.name()),
            input: plan.column(dedup.input).name.clone(),
            source: SourceColumn::of(dedup.input, plan),
            method: dedup.method,
            within: dedup.within(),
            task: clustered.key.clone(),
            rows: status.scan.parts.iter().map(|part| part.facts.rows.rows_with_keys).sum(),
            clusters: clustered.facts.summary.clone(),
        })
    }
}

impl SourceColumn {
    fn of(id: ColumnId, plan: &Plan) -> Option<Self> {
        if let Some(input) = plan.inputs.iter().find(|input| input.id == id) {
            return Some(Self { path: input.path.clone(), changed_by: None });
        }
        let index = plan.stages.iter().position(|planned| planned.writes.contains(&id))?;
        let is_text = |read: &ColumnId| match &plan.column(*read).kind {
            ColumnKind::Arrow(field) => import::is_text(field),
            kind => *kind == ColumnKind::Text,
        };
        let texts: Vec<ColumnId> = plan.stages[index].reads.iter().copied().filter(is_text).collect();
        let edited = texts.iter().find(|&&read| plan.column(read).name == plan.column(id).name);
        let source = Self::of(*edited.or(texts.first().filter(|_| texts.len() == 1))?, plan)?;
        Some(Self { changed_by: Some(index + 1), ..source })
    }
}

impl ExampleInput {
    /// By name. Clusters count as known only while each input is as it was signed, so `inputs` has those identities.
    pub fn all(stages: &[Duplicates], inputs: &InputFiles) -> BTreeMap<String, Self> {
        let examples = stages.iter().flat_map(|Duplicates { clusters, .. }| {
            clusters.sizes.iter().flat_map(|class| &class.examples).chain(&clusters.largest)
        });
        let input = |name: &String| {
            let entry = inputs.entry(name)?;
            let location = entry.location.absolute().ok()?.to_string();
            Some((name.clone(), Self { location, identity: entry.identity.clone() }))
        };
        examples.flat_map(|example| [&example.kept.file, &example.duplicate.file]).filter_map(input).collect()
    }
}

/// Takes the job's own rows among the members of all clusters.
#[derive(Default)]
pub struct Summarizer {
    summary: ClusterSummary,
    /// By their largest size, each with the kept rows of its examples.
    classes: BTreeMap<u64, (SizeClass, Vec<u64>)>,
}

impl Summarizer {
    pub fn add(&mut self, &Member { row, kept, size }: &Member, corpus: &Corpus) {
        self.summary.duplicates += u64::from(row != kept);
        if !corpus.is_own(kept) {
            self.summary.duplicates_of_earlier_outputs += 1;
            return;
        }
        let max_size = size.next_power_of_two();
        let empty = || (SizeClass { min_size: max_size / 2 + 1, max_size, ..SizeClass::default() }, Vec::new());
        let (class, shown) = self.classes.entry(max_size).or_insert_with(empty);
        class.rows += 1;
        if row == kept {
            class.clusters += 1;
            return;
        }
        let example = || Example { kept: corpus.name_of(kept), duplicate: corpus.name_of(row), size };
        if shown.len() < EXAMPLES_PER_SIZE && !shown.contains(&kept) {
            shown.push(kept);
            class.examples.push(example());
        }
        if self.summary.largest.as_ref().is_none_or(|largest| size > largest.size) {
            self.summary.largest = Some(example());
        }
    }

    pub fn finish(self) -> ClusterSummary {
        ClusterSummary { sizes: self.classes.into_values().map(|(class, _)| class).collect(), ..self.summary }
    }
}
