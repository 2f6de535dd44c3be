//! The list of the parts that one run has to do.

use std::collections::{BTreeMap, HashMap};

use super::folder::{OutputFolder, REJECTED};
use super::input_pool::InputPool;
use super::inputs::{self, InputFiles};
use super::passes::verdicts::VerdictSource;
use super::pending::{PendingReason, PendingReasons};
use super::record::Part;
use super::shard::Shard;
use super::state::JobState;
use super::status::DatasetStatus;
use crate::batch::import::Drift;
use crate::error::{Error, Result};
use crate::pipeline::CheckedPipeline;
use crate::plan::OnError;
use crate::sink::Sink;
use crate::source;
use crate::store::Entry;

/// One part to do.
pub struct WorkItem {
    /// The input's name.
    pub input: String,
    pub entry: Entry,
    pub part: Part,
    pub reason: PendingReason,
}

#[derive(Default)]
pub struct WorkList {
    /// In the order of the inputs' rows.
    pub items: Vec<WorkItem>,
    /// How many of this shard's parts are done already.
    pub up_to_date: usize,
    /// By name, this shard's inputs that cannot be read or whose schema conflicts with the plan.
    pub unreadable: BTreeMap<String, Error>,
}

impl WorkList {
    /// Reads the footer of every pending input, in any shard. A part's shard depends on its name, and that depends on
    /// how its input is split.
    pub fn build(JobState { folder, pool, planned, status, .. }: &JobState, shard: Shard) -> Result<Self> {
        let pending: Vec<&String> = status.pending().collect();
        let scanned = status.passes.last_done();
        let splits = pool.map(&pending, |name| split_input(&status.inputs, name, scanned))?;

        let mut names = OutputNames { folder, sink: &planned.checked.sink, inputs: HashMap::new() };
        let mut list = Self::default();
        for record in status.current().filter(|record| status.is_done(&record.input.name)) {
            names.reserve(&record.part, &record.input.name)?;
            list.up_to_date += usize::from(shard.contains(&record.part.name));
        }
        let reasons = PendingReasons::new(status);
        for (input, split) in pending.into_iter().zip(splits) {
            let (entry, parts) = match split {
                Ok(split) => split,
                Err(error) => {
                    list.unreadable.extend(shard.contains(inputs::stem(input)).then(|| (input.clone(), error)));
                    continue;
                }
            };
            parts.iter().try_for_each(|part| names.reserve(part, input))?;
            for part in parts.into_iter().filter(|part| shard.contains(&part.name)) {
                if status.is_part_done(input, &part) {
                    list.up_to_date += 1;
                } else if let Some(cause) = scanned.and_then(|it| it.scan().why_left_out(input, &part)) {
                    list.unreadable.insert(input.clone(), Error::input(&entry.location, cause));
                } else {
                    let reason = reasons.of_part(input, &part);
                    list.items.push(WorkItem { input: input.clone(), entry: entry.clone(), part, reason });
                }
            }
        }
        names.check_no_file_is_a_folder()?;
        Ok(list)
    }

    /// Moves the inputs whose schema conflicts with the plan from `items` to `unreadable`.
    pub fn exclude_schema_conflicts(&mut self, checked: &CheckedPipeline, pool: &InputPool) -> Result<()> {
        self.exclude_conflicts_of(|_| true, checked, pool)
    }

    fn exclude_conflicts_of(
        &mut self,
        is_checked: impl Fn(&str) -> bool,
        checked: &CheckedPipeline,
        pool: &InputPool,
    ) -> Result<()> {
        let files = self.items.chunk_by(|a, b| a.input == b.input).map(|parts| &parts[0]);
        let files: Vec<&WorkItem> = files.filter(|item| is_checked(&item.input)).collect();
        let conflicts =
            pool.map(&files, |item| source::check_fit(&item.entry, &checked.plan.for_input(&item.input)).err())?;
        self.unreadable
            .extend(files.iter().zip(conflicts).filter_map(|(item, error)| Some((item.input.clone(), error?))));
        self.items.retain(|item| !self.unreadable.contains_key(&item.input));
        Ok(())
    }

    /// Under `on_error = "fail"`, fails if an input is known to be unreadable. A run that cannot finish then stops
    /// before it reads a row.
    pub fn check_readable(&mut self, checked: &CheckedPipeline, pool: &InputPool) -> Result<()> {
        let fails = |input: &str| checked.plan.input_tables.of(input).on_error == OnError::Fail;
        self.exclude_conflicts_of(fails, checked, pool)?;
        let errors = self.unreadable.iter().filter(|(input, _)| fails(input)).map(|(_, error)| error);
        // A file that no schema can help comes first, since the run would stop at it after widening.
        errors.min_by_key(|error| Drift::of(error).is_some()).cloned().map_or(Ok(()), Err)
    }

    /// Fails if an output would replace a file that is not ours.
    pub fn check_replaceable(
        &self,
        status: &DatasetStatus,
        checked: &CheckedPipeline,
        folder: &OutputFolder,
    ) -> Result<()> {
        let of_parts = self.items.iter().flat_map(|item| file_names(&item.part, &checked.sink));
        // A global shuffle would otherwise find out only after it has read every input.
        let shuffled = status.shuffle.iter().flat_map(|shuffle| shuffle.names_to_write(&checked.sink));
        status.inventory.check_replaceable(folder, of_parts.chain(shuffled))
    }
}

/// An input's parts. After a scan they are those that were scanned, so its footer is not read again.
pub fn split_input<'a>(
    inputs: &'a InputFiles,
    name: &str,
    scanned: Option<&dyn VerdictSource>,
) -> Result<(&'a Entry, Vec<Part>)> {
    let entry = inputs.files[name].as_ref().map_err(Error::clone)?;
    let parts = match scanned {
        Some(source) => source.scan().parts_of(name).iter().map(|scanned| scanned.facts.part.clone()).collect(),
        None => Part::all(inputs::stem(name), source::split(entry)?),
    };
    Ok((entry, parts))
}

/// The names of a part's data files, relative to `data/`.
pub fn file_names(part: &Part, sink: &Sink) -> Vec<String> {
    let rejected = sink.rejected().map(|_| format!("{REJECTED}{}.parquet", part.name));
    let splits = if sink.global_shuffle().is_some() { 0 } else { sink.splits.count() };
    (0..splits).flat_map(|split| sink.file_names(split, &part.name)).chain(rejected).collect()
}

/// Detects two inputs that would be written to the same name, over the whole dataset.
struct OutputNames<'a> {
    folder: &'a OutputFolder,
    sink: &'a Sink,
    /// For each data file, the name of its input.
    inputs: HashMap<String, &'a str>,
}

impl<'a> OutputNames<'a> {
    fn reserve(&mut self, part: &Part, input: &'a str) -> Result<()> {
        // Under a global shuffle a part has no data file, but its name still has to be its own.
        let own = self.sink.global_shuffle().map(|_| format!("../_rocpipe/bad_rows/{}.jsonl", part.name));
        for name in file_names(part, self.sink).into_iter().chain(own) {
            if let Some(other) = self.inputs.insert(name.clone(), input) {
                return Err(self.collision(other, input, &name));
            }
        }
        Ok(())
    }

    /// Spark writes folders with names like `x.parquet`. An input `x.jsonl` beside one would need that name for a file.
    fn check_no_file_is_a_folder(&self) -> Result<()> {
        for (name, input) in &self.inputs {
            let mut parents = name.match_indices('/').map(|(at, _)| &name[..at]);
            if let Some((parent, other)) = parents.find_map(|parent| self.inputs.get_key_value(parent)) {
                return Err(self.collision(other, input, parent));
            }
        }
        Ok(())
    }

    fn collision(&self, first: &str, second: &str, name: &str) -> Error {
        let output = self.folder.file(name);
        Error::usage(format!(
            "the inputs {first} and {second} would both be written to {output}; rename one or leave it out"
        ))
    }
}
