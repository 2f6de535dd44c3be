//! Megatron's indexed dataset: a `.bin` of all ids, and an `.idx` that says where each document lies.

use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::path::PathBuf;

use tempfile::SpooledTempFile;

use super::context::WriterContext;
use super::output_file::OutputFile;
use crate::batch::DType;
use crate::error::Result;
use crate::memory::spill_error;

const MAGIC: &[u8] = b"MMIDIDX\0\0";
const VERSION: u64 = 1;
const UINT16_CODE: u8 = 8;
const INT32_CODE: u8 = 4;

/// Megatron's own tools use 16 bits below this size.
const SHORT_VOCABULARY: usize = 65_500;

pub fn id_type(vocabulary: Option<usize>) -> DType {
    if vocabulary.is_some_and(|vocabulary| vocabulary < SHORT_VOCABULARY) { DType::U16 } else { DType::I32 }
}

/// The start of an index. The sequences' lengths follow it.
pub struct Header {
    pub dtype: DType,
    pub sequences: u64,
}

impl Header {
    pub const BYTES: u64 = 34;

    /// The error says what is wrong with the file.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let fields = || {
            let (version, rest) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
            let (&code, rest) = rest.split_first()?;
            Some((u64::from_le_bytes(*version), code, u64::from_le_bytes(*rest.first_chunk()?)))
        };
        match fields().ok_or("it is not a Megatron index")? {
            (VERSION, UINT16_CODE, sequences) => Ok(Self { dtype: DType::U16, sequences }),
            (VERSION, INT32_CODE, sequences) => Ok(Self { dtype: DType::I32, sequences }),
            (VERSION, code, _) => Err(format!("its ids have type code {code}; only uint16 and int32 are read")),
            (version, ..) => Err(format!("it has version {version}; only version {VERSION} is read")),
        }
    }

    /// For an index with one document for each sequence.
    fn to_bytes(&self) -> Vec<u8> {
        let code = if self.dtype == DType::U16 { UINT16_CODE } else { INT32_CODE };
        let counts = [self.sequences, self.sequences + 1].map(u64::to_le_bytes);
        [MAGIC, &VERSION.to_le_bytes(), &[code], counts.as_flattened()].concat()
    }
}

/// Each document is one sequence.
pub struct MegatronFiles {
    bin: OutputFile,
    idx: OutputFile,
    dtype: DType,
    /// An `i32` for each document. The index starts with the number of documents, so these wait until the end.
    lengths: BufWriter<SpooledTempFile>,
    spill_dir: PathBuf,
    documents: u64,
}

impl MegatronFiles {
    pub fn new(bin: OutputFile, idx: OutputFile, dtype: DType, context: &WriterContext) -> Self {
        let lengths = BufWriter::new(SpooledTempFile::new_in(context.memory.part_bytes / 16, &context.spill_dir));
        Self { bin, idx, dtype, lengths, spill_dir: context.spill_dir.clone(), documents: 0 }
    }

    /// Adds documents of these `lengths`, whose ids follow each other.
    pub fn push(&mut self, ids: &[u8], lengths: impl Iterator<Item = usize>) -> Result<()> {
        self.bin.write(ids)?;
        for length in lengths {
            self.lengths.write_all(&(length as i32).to_le_bytes()).map_err(spill_error(&self.spill_dir))?;
            self.documents += 1;
        }
        Ok(())
    }

    /// Returns the number of documents.
    pub fn finish(mut self) -> Result<u64> {
        let documents = self.documents;
        self.idx.write(&Header { dtype: self.dtype, sequences: documents }.to_bytes())?;
        self.write_for_each_document(i32::to_le_bytes)?;
        let id_bytes = self.dtype.size() as i64;
        let mut next_offset = 0;
        self.write_for_each_document(|length| {
            let offset = next_offset;
            next_offset += i64::from(length) * id_bytes;
            i64::to_le_bytes(offset)
        })?;
        (0..=documents).try_for_each(|index| self.idx.write(&index.to_le_bytes()))?;

        self.bin.finish()?;
        self.idx.finish()?;
        Ok(documents)
    }

    /// Adds to the index what `entry` makes of each document's length.
    fn write_for_each_document<const N: usize>(&mut self, mut entry: impl FnMut(i32) -> [u8; N]) -> Result<()> {
        self.lengths.rewind().map_err(spill_error(&self.spill_dir))?;
        let mut lengths = BufReader::new(self.lengths.get_mut());
        for _ in 0..self.documents {
            let mut length = [0; 4];
            lengths.read_exact(&mut length).map_err(spill_error(&self.spill_dir))?;
            self.idx.write(&entry(i32::from_le_bytes(length)))?;
        }
        Ok(())
    }
}
