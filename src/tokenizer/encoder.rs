//! One thread's handle for encoding rows on the CPU, with whichever engine the tokenizer has.

use super::cpu::CpuEncoder;
use super::hf::HfEngine;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::Budget;

/// Made by `Tokenizer::encoder`. Keep it for a batch: its scratch memory is freed when it is dropped.
pub enum RowEncoder<'a> {
    Native(Box<CpuEncoder<'a>>),
    Hf { engine: &'a HfEngine, memory: Option<Budget>, cancel: &'a Cancel },
}

pub enum RowOutcome {
    /// The row's ids were appended. `unknown_bytes` counts the bytes that a trie had no token for.
    Encoded { unknown_bytes: u64 },
    /// The tokenizer cannot encode this text, for the reason given. Nothing was appended.
    Unencodable(String),
    /// The text needs more scratch memory than there is. The message gives the way out. Nothing was appended.
    NeedsMemory(String),
}

impl RowEncoder<'_> {
    /// Makes the `tokenizers` crate reserve its scratch memory from `budget`. Our own engines need too little to count.
    pub fn with_scratch_memory(mut self, budget: Option<&Budget>) -> Self {
        if let Self::Hf { memory, .. } = &mut self {
            *memory = budget.cloned();
        }
        self
    }

    /// Appends the ids of one row, without special tokens. After an error, which means that the run should stop, `ids`
    /// may hold some of the row.
    pub fn encode(&mut self, text: &str, ids: &mut Vec<u32>) -> Result<RowOutcome> {
        Ok(match self {
            Self::Native(encoder) => RowOutcome::Encoded { unknown_bytes: encoder.encode(text, ids)? },
            Self::Hf { engine, memory, cancel } => engine.encode(text, ids, memory.as_ref(), cancel)?,
        })
    }
}
