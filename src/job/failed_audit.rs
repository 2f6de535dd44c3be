//! The marks in `_rocpipe/failed_audits/`, one for each part in which a GPU gave a wrong result.
//!
//! A mark has two effects. Schedulers retry a run that failed, and the retry would audit other rows, so every row of a
//! marked part is audited. And audits see only a sample, so all that the same kernels made is in doubt until `verify` has
//! recomputed it.

use serde::{Deserialize, Serialize};

use super::folder::OutputFolder;
use super::json::{self, Stored, digest};
use super::name_list::abbreviated;
use super::record::{Producer, Record};
use super::status::DatasetStatus;
use crate::error::{Error, Result};
use crate::store::{IfPresent, Location};

/// The way out, for the error of a failed audit.
const ADVICE: &str =
    "Finish the job with `--device cpu`, or with another card or compiler, and then run `rocpipe verify`.";

#[derive(Serialize, Deserialize)]
pub struct AuditMark {
    pub part: String,
    /// As in a record's `made_by`.
    pub compiler: String,
    pub cause: String,
}

#[derive(Default)]
pub struct AuditMarks(Vec<AuditMark>);

impl AuditMark {
    pub fn write(&self, folder: &OutputFolder) -> Result<()> {
        folder.write_json(&self.location(folder), self, IfPresent::Replace).map(drop)
    }

    fn location(&self, folder: &OutputFolder) -> Location {
        marks_folder(folder).join(&format!("{}.json", digest(format!("{} {}", self.part, self.compiler))))
    }
}

impl AuditMarks {
    pub fn list(folder: &OutputFolder) -> Result<Self> {
        let (marks, mut intact) = (marks_folder(folder), Vec::new());
        for name in marks.list_names(&folder.cancel)? {
            match json::read(&marks.join(&name))? {
                Stored::Intact(mark) => intact.push(mark),
                Stored::Damaged(error) => {
                    let advice = "It told of a failed audit. Delete it, and run `rocpipe verify` with a `--sample` of every file.";
                    return Err(error.with_line(advice));
                }
                Stored::Absent => {}
            }
        }
        Ok(Self(intact))
    }

    pub fn push(&mut self, mark: AuditMark) {
        self.0.push(mark);
    }

    pub fn has(&self, part: &str) -> bool {
        self.0.iter().any(|mark| mark.part == part)
    }

    /// Whether its kernels have failed an audit, in any run or shard.
    pub fn distrust(&self, producer: &Producer) -> bool {
        self.0.iter().any(|mark| producer.compiler.as_deref() == Some(&mark.compiler))
    }

    /// Whether such kernels worked on this part, in any pass.
    pub fn cast_doubt_on(&self, record: &Record, status: &DatasetStatus) -> bool {
        let scans = status.passes.verdicts_on(record).map(|verdicts| &verdicts.scanned().facts.made_by);
        let mut producers = scans.chain([&record.made_by]);
        !self.0.is_empty() && producers.any(|producer| self.distrust(producer))
    }

    pub fn files_in_doubt(&self, status: &DatasetStatus) -> Vec<String> {
        let mut records = Vec::from_iter(status.current().filter(|record| self.cast_doubt_on(record, status)));
        // A global shuffle spreads a part over all data files.
        let shuffle = status.shuffle.as_ref().filter(|_| !records.is_empty());
        records.extend(shuffle.iter().flat_map(|shuffle| shuffle.done.values()));
        records.into_iter().flat_map(|record| &record.files).map(|file| file.name.clone()).collect()
    }

    /// Call this once every part in doubt has been recomputed, and the wrong ones are marked as damaged. A mark stays
    /// until its part is done, since it still has to force a full audit.
    pub fn remove_settled(&self, folder: &OutputFolder, status: &DatasetStatus) -> Result<()> {
        let mut settled = self.0.iter().filter(|mark| status.current().any(|record| record.part.name == mark.part));
        settled.try_for_each(|mark| mark.location(folder).remove())
    }
}

/// Names the files that are in doubt, if there are any.
pub fn doubt_warning(files: &[String]) -> Option<String> {
    (!files.is_empty()).then(|| {
        format!(
            "kernels that failed an audit also made these files in data/, which `rocpipe verify` will recompute: {}",
            abbreviated(files)
        )
    })
}

/// Adds the way out to the error of a failed audit. `in_doubt` is `None` if the output folder could not be read after it.
pub fn advise(error: Error, in_doubt: Option<&[String]>) -> Error {
    let finished = match in_doubt.map(doubt_warning) {
        Some(Some(doubt)) => format!("The {doubt}."),
        Some(None) => "These kernels made no finished file.".to_owned(),
        None => "Every finished file that these kernels made is in doubt.".to_owned(),
    };
    error.with_line(format!("That part was not committed. {finished}")).with_line(ADVICE)
}

fn marks_folder(folder: &OutputFolder) -> Location {
    folder.metadata().join("failed_audits")
}
