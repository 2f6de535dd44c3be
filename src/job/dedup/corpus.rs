//! Numbers the rows that a `dedup` stage compares. Those of earlier outputs come first, so that they win.

use super::earlier::EarlierOutput;
use super::status::DedupStatus;
use super::summary::RowName;
use crate::job::passes::scan::ScannedPart;

pub struct Corpus<'a> {
    pub parts: Vec<CorpusPart<'a>>,
    /// The index in `parts` of the job's own first part.
    pub first_own: usize,
    pub rows: u64,
    pub keys: u64,
}

pub struct CorpusPart<'a> {
    pub signed: &'a ScannedPart,
    /// The number of its first row in the corpus.
    pub start: u64,
    /// For a part of an earlier output, that output and the part's position in it.
    pub earlier: Option<(&'a EarlierOutput, usize)>,
}

impl<'a> Corpus<'a> {
    pub fn new(dedup: &'a DedupStatus) -> Self {
        let earlier = dedup.earlier.iter().flat_map(|output| {
            output.parts.iter().enumerate().map(move |(position, signed)| (signed, Some((output, position))))
        });
        let mut corpus = Self { parts: Vec::new(), first_own: earlier.clone().count(), rows: 0, keys: 0 };
        for (signed, earlier) in earlier.chain(dedup.scan.parts.iter().map(|signed| (&**signed, None))) {
            corpus.parts.push(CorpusPart { signed, start: corpus.rows, earlier });
            corpus.rows += signed.facts.counts.rows_in;
            corpus.keys += signed.facts.rows.rows_with_keys * dedup.method.keys_per_row() as u64;
        }
        corpus
    }

    /// The index of the part that has this row, and the row's index there.
    pub fn locate(&self, row: u64) -> (usize, u32) {
        let part = self.parts.partition_point(|part| part.start <= row) - 1;
        (part, (row - self.parts[part].start) as u32)
    }

    pub fn is_own(&self, row: u64) -> bool {
        self.parts.get(self.first_own).is_some_and(|first| row >= first.start)
    }

    pub fn name_of(&self, row: u64) -> RowName {
        let (part, index) = self.locate(row);
        let CorpusPart { signed: ScannedPart { facts, .. }, earlier, .. } = self.parts[part];
        // Two jobs' inputs often have the same names.
        let file =
            earlier.map_or_else(|| facts.input.clone(), |(output, _)| format!("{}/{}", output.name, facts.input));
        RowName { file, row: facts.rows.first_row + u64::from(index) }
    }
}
