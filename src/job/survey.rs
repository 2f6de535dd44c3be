//! Reads the types of many inputs at once, for the schema that a pipeline is planned for.

use arrow_schema::SchemaRef;

use super::input_pool::InputPool;
use crate::batch::import::FieldUse;
use crate::error::Result;
use crate::plan::{InputRules, Plan, Renames};
use crate::source::{Depth, FileTypes, Survey};
use crate::store::Entry;

/// So many files are read at once, and their types are added in order, so that the schema does not depend on timing.
const FILES_AT_ONCE: usize = 64;

/// A file whose types take more memory than this is read again by itself. This is enough for one object with the most
/// keys allowed.
const SMALL_TYPES_BYTES: usize = 768 << 10;

/// The schema in which a pipeline with no stages would write `first` and `files`. It fails if `first` cannot be read.
pub fn schema_of_all(first: &Entry, files: &[&Entry], pool: &InputPool) -> Result<SchemaRef> {
    let (rules, uses) = (InputRules::for_any_column(Renames::default()), FieldUse::WRITTEN);
    let (first, mut survey) = (FileTypes::read(first, &rules, Depth::LongSample)?, Survey::default());
    survey.add(&first, uses);
    for_each(files, &rules, Depth::ShortSample, pool, |types| survey.add(&types, uses))?;
    Ok(survey.schema(Some(&first.schema(uses)), uses))
}

/// Adds the files that suit `plan`, which is that of their input table, to `survey`.
pub fn add_for_plan(survey: &mut Survey, files: &[&Entry], plan: &Plan, depth: Depth, pool: &InputPool) -> Result<()> {
    for_each(files, &plan.input_rules, depth, pool, |types| add_if_it_suits(survey, &types, plan))
}

pub fn add_if_it_suits(survey: &mut Survey, types: &FileTypes, plan: &Plan) {
    let uses = plan.input_rules.uses.root();
    match plan.table() {
        _ if !types.suits(plan) => {}
        Some(table) => survey.add_pinned(types, table.types.root(), uses.after_pinning()),
        None => survey.add(types, uses),
    }
}

/// Adds every column of the files to `survey`, for a pipeline that has no plan yet.
pub fn add_unplanned(
    survey: &mut Survey,
    files: &[&Entry],
    rules: &InputRules,
    pins: FieldUse,
    pool: &InputPool,
) -> Result<()> {
    for_each(files, rules, Depth::ShortSample, pool, |types| survey.add_pinned(&types, pins, FieldUse::UNKNOWN))
}

/// A file that cannot be read is left out. The run reports it when it opens it.
fn for_each(
    files: &[&Entry],
    rules: &InputRules,
    depth: Depth,
    pool: &InputPool,
    mut add: impl FnMut(FileTypes),
) -> Result<()> {
    for files in files.chunks(FILES_AT_ONCE) {
        let read = |file: &&Entry| FileTypes::read_if_small(file, rules, depth, SMALL_TYPES_BYTES);
        let all = if let Depth::Whole { .. } = depth { pool.map_on_cores(files, read) } else { pool.map(files, read) };
        for (file, small) in files.iter().zip(all?) {
            if let Ok(types) = small.transpose().unwrap_or_else(|| FileTypes::read(file, rules, depth)) {
                add(types);
            }
            pool.cancel.check()?;
        }
    }
    Ok(())
}
