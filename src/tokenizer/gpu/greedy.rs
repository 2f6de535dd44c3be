//! Greedy longest match over a trie, on the device.

use super::resources::DeviceResources;
use super::tables::TrieTable;
use super::text::{Text, TokenFormat, Tokens};
use crate::error::Result;
use crate::gpu::{Kernel, Slot, args};
use crate::tokenizer::trie::Trie;

const FILE: &str = "tokenize_trie";
const TILE: usize = 512;

/// The kernels store a token's end in 16 bits, counted from the start of its tile.
pub const MAX_TOKEN_BYTES: usize = u16::MAX as usize - TILE;

pub struct TrieKernels {
    match_everywhere: Kernel,
    follow_rows: Kernel,
    mark_chains: Kernel,
    trie: TrieTable,
    unk: u32,
}

impl TrieKernels {
    pub fn new(resources: &DeviceResources, trie: &Trie, unk: u32) -> Result<TrieKernels> {
        Ok(TrieKernels {
            match_everywhere: resources.kernel(FILE, "match_everywhere")?,
            follow_rows: resources.kernel(FILE, "follow_rows")?,
            mark_chains: resources.kernel(FILE, "mark_chains")?,
            trie: TrieTable::new(resources, trie)?,
            unk,
        })
    }

    pub fn encode(&self, text: &Text, wide: bool, slot: &mut Slot) -> Result<Tokens> {
        let tokens = Tokens::new(text.len(), TokenFormat { wide, has_added: false }, slot)?;
        let tiles = text.len().div_ceil(TILE);
        let unknown_bytes = text.tallies();
        slot.scratch(|slot| {
            let hops = slot.alloc::<u32>(tiles * TILE)?;
            let entries = slot.zeroed::<u32>(tiles + 1)?;
            slot.launch(&self.match_everywhere, tiles, &args![text, self.trie, self.unk, tokens, hops])?;
            slot.launch(&self.follow_rows, self.follow_rows.blocks_for(text.rows()), &args![text, hops, entries])?;
            let blocks = self.mark_chains.blocks_for(tiles);
            slot.launch(&self.mark_chains, blocks, &args![text, hops, entries, tokens, unknown_bytes])
        })?;
        Ok(tokens)
    }
}
