//! Each part's verdicts: how the cluster pass stores them, and how a later pass applies them.
//!
//! The scratch file has two sections for each part. The first is empty unless the stage has `cluster`. It then has
//! [row values](row_values) for the rows that are not alone in their clusters: the cluster's size as a little-endian
//! `u64`, and the kept row's name. The second has a bit for each row, lowest first, which is set for a duplicate.

use std::hash::Hasher;

use arrow_buffer::bit_util::{get_bit, set_bit};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::corpus::Corpus;
use super::status::DedupStatus;
use super::summary::ClusterSummary;
use crate::dedup::Member;
use crate::error::{Error, Result};
use crate::job::passes::row_values::{self, RowValues};
use crate::job::passes::scan::{ScanStatus, Scanned};
use crate::job::passes::scratch::{Frames, ScratchFile, ScratchWriter};
use crate::job::passes::verdicts::{PartVerdicts, VerdictSource, rows_changed};
use crate::source::{self, AddedMemory, Reader};
use crate::stages::RowCluster;

const FRAME_BYTES: usize = 64 << 10;
/// About what the `cluster` columns take for a row, beside the name of a file.
const CLUSTER_BYTES: usize = 64;

/// The record of the cluster pass.
#[derive(Serialize, Deserialize)]
pub struct Clustered {
    /// In the order of their sections.
    pub parts: Vec<ClusteredPart>,
    pub summary: ClusterSummary,
}

#[derive(Serialize, Deserialize)]
pub struct ClusteredPart {
    /// The name of its scratch file in the sign pass.
    pub signed_file: String,
    /// A digest of all that the passes so far have decided about its rows.
    pub digest: String,
}

/// The bits of the duplicates in the part at `position`, which has `rows` rows.
pub fn read_duplicates(verdicts: &ScratchFile, position: usize, rows: u64) -> Result<Bytes> {
    let bits = verdicts.section(2 * position + 1)?.next().transpose()?;
    bits.filter(|bits| bits.len() as u64 == rows.div_ceil(8)).ok_or_else(|| verdicts.damaged())
}

/// Takes the members of all clusters, in the order of their rows.
pub struct VerdictWriter<'a> {
    file: &'a mut ScratchWriter,
    corpus: &'a Corpus<'a>,
    previous: Option<&'a dyn VerdictSource>,
    names_clusters: bool,
    finished: Vec<ClusteredPart>,
    // These three belong to the part that is being written.
    duplicates: Vec<u8>,
    members: Vec<u8>,
    digest: XxHash3_64,
}

impl<'a> VerdictWriter<'a> {
    pub fn new(
        file: &'a mut ScratchWriter,
        corpus: &'a Corpus,
        dedup: &DedupStatus,
        previous: Option<&'a dyn VerdictSource>,
    ) -> Self {
        let (finished, duplicates, members, digest) = Default::default();
        let names_clusters = dedup.outputs.names_clusters();
        Self { file, corpus, previous, names_clusters, finished, duplicates, members, digest }
    }

    /// `member` must be one of the job's own rows.
    pub fn push(&mut self, member: &Member) -> Result<()> {
        let (part, row) = self.corpus.locate(member.row);
        self.finish_parts_before(part)?;
        if member.row != member.kept {
            self.duplicates.resize(row as usize / 8 + 1, 0);
            set_bit(&mut self.duplicates, row as usize);
        }
        if self.names_clusters {
            let kept = self.corpus.name_of(member.kept).to_string();
            row_values::append(&mut self.members, row, &[&member.size.to_le_bytes(), kept.as_bytes()].concat());
        }
        if self.members.len() >= FRAME_BYTES { self.write_members() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Vec<ClusteredPart>> {
        self.finish_parts_before(self.corpus.parts.len())?;
        Ok(self.finished)
    }

    fn write_members(&mut self) -> Result<()> {
        let members = std::mem::take(&mut self.members);
        self.digest.write(&members);
        if members.is_empty() { Ok(()) } else { self.file.write_frame(&members) }
    }

    fn finish_parts_before(&mut self, end: usize) -> Result<()> {
        for part in &self.corpus.parts[self.corpus.first_own + self.finished.len()..end] {
            let Scanned { input, part: signed_part, rows, counts, .. } = &part.signed.facts;
            self.write_members()?;
            self.file.end_section();
            let mut duplicates = std::mem::take(&mut self.duplicates);
            duplicates.resize(counts.rows_in.div_ceil(8) as usize, 0);
            self.file.write_frame(&duplicates)?;
            self.file.end_section();

            let previous = self.previous.and_then(|previous| previous.verdicts(input, signed_part));
            let mut digest = std::mem::take(&mut self.digest);
            digest.write(&duplicates);
            digest.write(rows.drops_digest.as_bytes());
            digest.write(previous.map(PartVerdicts::digest).unwrap_or_default().as_bytes());
            let (signed_file, digest) = (part.signed.file.name().to_owned(), format!("{:016x}", digest.finish()));
            self.finished.push(ClusteredPart { signed_file, digest });
        }
        Ok(())
    }
}

impl VerdictSource for DedupStatus {
    fn scan(&self) -> &ScanStatus {
        &self.scan
    }

    fn file(&self) -> Option<&ScratchFile> {
        self.clustered.as_ref().map(|clustered| &clustered.file)
    }

    fn digest(&self, position: usize) -> String {
        self.clustered.iter().map(|clustered| clustered.facts.parts[position].digest.as_str()).collect()
    }

    /// Also adds the `cluster` columns.
    fn apply(&self, position: usize, reader: Box<dyn Reader>) -> Result<Box<dyn Reader>> {
        let file = self.file().cloned().ok_or_else(|| Error::internal("the clusters are not known"))?;
        let (Scanned { input, rows: signed, counts, .. }, outputs) =
            (&self.scan.parts[position].facts, self.outputs.clone());
        let (input, first_row, rows_in) = (input.clone(), signed.first_row, counts.rows_in);
        let duplicates = read_duplicates(&file, position, rows_in)?;
        let members = outputs.names_clusters().then(|| RowValues::new(file.section(2 * position)?));
        let mut members = members.transpose()?;
        let bytes_per_row = if outputs.names_clusters() { input.len() + CLUSTER_BYTES } else { 0 };
        let memory = AddedMemory { held_bytes: duplicates.len() + Frames::BUFFER_BYTES, bytes_per_row };
        Ok(source::amend(reader, memory, move |rows| {
            if rows.start < first_row || rows.end - first_row > rows_in {
                return Err(rows_changed(&input));
            }
            let (start, end) = ((rows.start - first_row) as u32, (rows.end - first_row) as u32);
            let mut clusters = Vec::new();
            if let Some(members) = &mut members {
                for row in start..end {
                    clusters
                        .push(members.get(row)?.map(|it| row_cluster(it).ok_or_else(|| file.damaged())).transpose()?);
                }
            }
            let (outputs, input, duplicates) = (outputs.clone(), input.clone(), duplicates.clone());
            let is_duplicate = move |row: usize| get_bit(&duplicates, start as usize + row);
            Ok(Box::new(move |batch| outputs.put(batch, &input, &is_duplicate, |row| clusters[row].as_ref())))
        }))
    }
}

fn row_cluster(value: &Bytes) -> Option<RowCluster> {
    let (size, kept) = value.split_first_chunk()?;
    Some(RowCluster { kept: str::from_utf8(kept).ok()?.to_owned(), size: u64::from_le_bytes(*size) })
}
