//! Reads the types of many inputs at once, for the schema that a pipeline is planned for.

use arrow_schema::SchemaRef;

use super::parallel;
use crate::batch::import::FieldUse;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::plan::{InputRules, Plan, Renames};
use crate::source::{Depth, FileTypes, Survey};
use crate::store::Entry;

/// The types of so many files are held at once. They are added in order, so the schema does not depend on timing.
const FILES_AT_ONCE: usize = 128;

/// The schema in which a pipeline with no stages would write `first` and `files`. It fails if `first` cannot be read.
pub fn schema_of_all(first: &Entry, files: &[&Entry], cancel: &Cancel) -> Result<SchemaRef> {
    let (rules, uses) = (InputRules::for_any_column(Renames::default()), FieldUse::WRITTEN);
    let (first, mut survey) = (FileTypes::read(first, &rules, Depth::LongSample)?, Survey::default());
    survey.add(&first, uses);
    for_each(files, &rules, Depth::ShortSample, cancel, |types| survey.add(&types, uses))?;
    Ok(survey.schema(Some(&first.schema(uses)), uses))
}

/// Adds the files that suit `plan` to `survey`.
pub fn add_for_plan(survey: &mut Survey, files: &[&Entry], plan: &Plan, depth: Depth, cancel: &Cancel) -> Result<()> {
    for_each(files, &plan.input_rules, depth, cancel, |types| add_if_it_suits(survey, &types, plan))
}

pub fn add_if_it_suits(survey: &mut Survey, types: &FileTypes, plan: &Plan) {
    if types.suits(plan) {
        survey.add(types, plan.input_rules.uses.root());
    }
}

/// Adds every column of the files to `survey`, for a pipeline that has no plan yet.
pub fn add_unplanned(survey: &mut Survey, files: &[&Entry], rules: &InputRules, cancel: &Cancel) -> Result<()> {
    for_each(files, rules, Depth::ShortSample, cancel, |types| survey.add(&types, FieldUse::UNKNOWN))
}

/// A file that cannot be read is left out. The run reports it when it opens it.
fn for_each(
    files: &[&Entry],
    rules: &InputRules,
    depth: Depth,
    cancel: &Cancel,
    mut add: impl FnMut(FileTypes),
) -> Result<()> {
    for files in files.chunks(FILES_AT_ONCE) {
        let types = parallel::map(files, cancel, |file| FileTypes::read(file, rules, depth))?;
        types.into_iter().flatten().for_each(&mut add);
    }
    Ok(())
}
