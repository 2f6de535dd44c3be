//! What the passes so far have decided about a part's rows, and how a later pass applies that.

use super::scan::{ROWS_SECTION, ScanStatus, Scanned, ScannedPart};
use super::scratch::ScratchFile;
use crate::batch::StageCounts;
use crate::error::{Error, Result};
use crate::job::record::{Counts, Part, add_by_name};
use crate::sink::Draws;
use crate::source::Reader;

/// The passes of one `dedup` stage, or of a mix. A `position` is an index into the parts of their scan.
pub trait VerdictSource: Sync {
    fn scan(&self) -> &ScanStatus;

    /// The file of their last task, once that is done. Only then may the other methods be called.
    fn file(&self) -> Option<&ScratchFile>;

    /// A digest of all that these passes and the earlier ones have decided about the part.
    fn digest(&self, position: usize) -> String;

    /// Makes `reader` drop or flag the rows that these passes have judged so.
    fn apply(&self, position: usize, reader: Box<dyn Reader>) -> Result<Box<dyn Reader>>;

    /// How often a mix takes each of the part's rows.
    fn draws(&self, _position: usize) -> Option<&Draws> {
        None
    }
}

impl dyn VerdictSource + '_ {
    /// `None` until the passes are done, and for a part that was left out.
    pub fn verdicts(&self, input: &str, part: &Part) -> Option<PartVerdicts<'_>> {
        let Scanned { part: scanned, unreadable, .. } = &self.scan().parts_of(input).get(part.index)?.facts;
        let file = self.file().filter(|_| scanned.split == part.split && unreadable.is_none())?;
        Some(PartVerdicts { source: self, file, position: self.scan().position_of(input) + part.index })
    }
}

#[derive(Clone, Copy)]
pub struct PartVerdicts<'a> {
    source: &'a dyn VerdictSource,
    file: &'a ScratchFile,
    position: usize,
}

impl<'a> PartVerdicts<'a> {
    /// What is made from the part stays current for as long as this stays the same.
    pub fn digest(self) -> String {
        self.source.digest(self.position)
    }

    /// Fails if another run has replaced the verdicts.
    pub fn check_in_force(self) -> Result<()> {
        self.file.check_present()
    }

    pub fn scanned(self) -> &'a ScannedPart {
        &self.source.scan().parts[self.position]
    }

    pub fn draws(self) -> Option<Draws> {
        self.source.draws(self.position).cloned()
    }

    /// Makes `reader` give the part's rows as they are after these passes, but for the large columns.
    pub fn recall(self, reader: Box<dyn Reader>) -> Result<Box<dyn Reader>> {
        let ScannedPart { file, facts, .. } = self.scanned();
        self.apply(self.source.scan().stored.recall(reader, file.section(ROWS_SECTION)?, rows_changed(&facts.input)))
    }

    pub fn apply(self, reader: Box<dyn Reader>) -> Result<Box<dyn Reader>> {
        self.source.apply(self.position, reader)
    }

    /// Fills in the funnel of a pass that has [recalled](Self::recall) the part, for the stages that it skipped.
    pub fn fill_funnel(self, counts: &mut Counts) -> Result<()> {
        let (Scanned { input, counts: before, .. }, index) = (&self.scanned().facts, self.source.scan().index);
        if counts.rows_in != before.rows_in {
            return Err(rows_changed(input));
        }
        if let (Some(signed), Some(kept)) = (before.stages.get(index), counts.stages.get_mut(index)) {
            let rows_dropped = signed.rows_in.saturating_sub(kept.rows_in);
            *kept = StageCounts {
                rows_in: signed.rows_in,
                rows_null: signed.rows_null,
                rows_dropped,
                bytes_in: signed.bytes_in,
                bytes_dropped: signed.bytes_in.saturating_sub(kept.bytes_out),
                dropped_by_reason: (rows_dropped > 0).then_some((kept.name, rows_dropped)).into_iter().collect(),
                ..std::mem::take(kept)
            };
        }
        counts.stages.iter_mut().zip(&before.stages).take(index).for_each(|(stage, before)| stage.clone_from(before));
        counts.rows_flagged.clear();
        counts.stages.iter().for_each(|stage| add_by_name(&mut counts.rows_flagged, &stage.flagged_by_reason));
        // Readers and some stages work in both passes, so a sum would count their rows twice. Such a stage has seen all
        // of its rows only in the first.
        for (counter, &count) in &before.counters {
            counts.counters.entry(counter.clone()).and_modify(|later| *later = count.max(*later)).or_insert(count);
        }
        Ok(())
    }
}

/// The error for an input whose rows have changed between two passes, although its identity has not.
pub fn rows_changed(input: &str) -> Error {
    Error::input(input, "it has other rows than in an earlier pass; give it a new modification time, and run again")
}
