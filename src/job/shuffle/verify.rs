//! `verify` for a global shuffle: that every data file is there, and that together they have every row.

use super::status::ShuffleStatus;
use crate::error::Result;
use crate::job::name_list::abbreviated;
use crate::job::passes::Pass;
use crate::job::passes::verify::check_files;
use crate::job::state::JobState;
use crate::job::verify::{ProblemKind, VerifyReport};

pub fn check(state: &JobState, report: &mut VerifyReport) -> Result<()> {
    let JobState { planned, status, .. } = state;
    let Some(shuffle) = &status.shuffle else { return Ok(()) };
    if !shuffle.gone.is_empty() {
        let cause = format!("it has rows of inputs that are gone: {}", abbreviated(&shuffle.gone));
        report.add(ProblemKind::Stale, Pass::Scatter.path(), cause);
    } else if shuffle.splits.is_empty() && status.passes.are_done() {
        let pending = abbreviated(&Vec::from_iter(status.pending().cloned()));
        report.add(ProblemKind::Missing, Pass::Scatter.path(), format!("this pass is not done for {pending}"));
    }
    for file in shuffle.pending() {
        let names = ShuffleStatus::file_names(file, &planned.checked.sink).into_iter();
        for name in names.filter(|name| !status.inventory.files.contains_key(name)) {
            report.add_for_output(ProblemKind::Missing, &name, "the global shuffle has rows for it");
        }
    }
    for (index, split) in shuffle.splits.iter().enumerate().filter(|_| shuffle.is_written()) {
        let gathered = shuffle.done.values().filter_map(|record| record.gathered.as_ref());
        let documents: u64 = gathered.filter(|file| file.split == index).map(|file| file.documents).sum();
        if documents != split.rows {
            let cause = format!("its files were made from {documents} rows, but {} were shuffled", split.rows);
            report.add_for_output(ProblemKind::Damaged, &planned.checked.sink.splits.folder(index), cause);
        }
    }
    let files = Vec::from_iter(status.current().filter_map(|record| status.inventory.scattered_file(record)));
    check_files(state, Pass::Scatter, files.iter().collect(), report).map(drop)
}
