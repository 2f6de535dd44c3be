//! Finds added tokens on the device. A row in which one has effects beyond its own bytes is left to the host.

use bytemuck::{Pod, Zeroable};

use super::loader::{Loader, kernel_arguments};
use super::tables::TrieTable;
use super::text::{CHUNK, Text, Tokens};
use crate::error::Result;
use crate::gpu::{DeviceSlice, Kernel, Slot, args};
use crate::stages::tokenize::spec::{AddedToken, METASPACE, Normalizer, Prepend, Split, Subword};
use crate::stages::tokenize::trie::Trie;

const STAYS_TEXT: u32 = 1 << 30;
const NEEDS_HOST: u32 = 1 << 29;
const FIRST_BYTE: u8 = 1;
const SECOND_BYTE: u8 = 2;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct TokenSet {
    trie: TrieTable,
    roles: u64,
    inner_pairs: u64,
    before_normalizing: u64,
}
kernel_arguments!(TokenSet);

pub struct AddedTokens {
    kernel: Kernel,
    /// The tokens that are cut out before the text is normalized, and after.
    raw: Option<TokenSet>,
    normalized: Option<TokenSet>,
}

impl AddedTokens {
    /// `None` if no added token is ever cut out.
    pub fn new(loader: &Loader, subword: &Subword) -> Result<Option<AddedTokens>> {
        let raw = TokenSet::new(loader, &raw_keys(subword), true)?;
        let normalized = TokenSet::new(loader, &normalized_keys(subword), false)?;
        if raw.is_none() && normalized.is_none() {
            return Ok(None);
        }
        Ok(Some(AddedTokens { kernel: loader.kernel("tokenize_added", "find_added")?, raw, normalized }))
    }

    /// Looks through the text as it was before rewriting, for tokens that the rewriting may have damaged.
    pub fn check_original(&self, text: &Text, slot: &mut Slot) -> Result<()> {
        let Some(raw) = self.raw else { return Ok(()) };
        let nothing = DeviceSlice::<u32>::null();
        slot.launch(&self.kernel, self.blocks(text), &args![text, raw, nothing, Tokens::zeroed(), nothing, nothing])
    }

    /// Writes the tokens' ids, adds their starts to `cuts`, and returns a mask of their bytes.
    pub fn find(
        &self,
        text: &Text,
        tokens: Tokens,
        cuts: DeviceSlice<u32>,
        slot: &mut Slot,
    ) -> Result<DeviceSlice<u32>> {
        let taken = text.empty_mask(slot)?;
        for (round, &set) in self.raw.iter().chain(&self.normalized).enumerate() {
            let mut walls = DeviceSlice::null();
            if round > 0 {
                walls = slot.alloc(taken.len())?;
                slot.copy(walls, taken)?;
            }
            slot.launch(&self.kernel, self.blocks(text), &args![text, set, walls, tokens, cuts, taken])?;
        }
        Ok(taken)
    }

    fn blocks(&self, text: &Text) -> usize {
        self.kernel.blocks_for(text.len().div_ceil(CHUNK))
    }
}

/// What to look for, and its value in the trie.
type Key = (String, u32);

fn key_value(token: &AddedToken, for_host: bool) -> u32 {
    match token.active {
        false => STAYS_TEXT,
        true if for_host || token.single_word || token.lstrip || token.rstrip => NEEDS_HOST,
        true => token.id,
    }
}

/// Whether each stretch between added tokens may be given a space. The kernels do that only at a row's start.
fn split_prepends(split: Split) -> bool {
    match split {
        Split::Pattern { prefix_space, .. } => prefix_space,
        Split::Metaspace { prepend, .. } => prepend != Prepend::Never,
        Split::Bert => false,
    }
}

/// The kernels rewrite before they search. That is harmless only for NFC, in the rows that it does not change.
fn raw_keys(subword: &Subword) -> Vec<Key> {
    let only_nfc = matches!(subword.normalizer, Normalizer::None | Normalizer::Nfc);
    let for_host = !only_nfc || split_prepends(subword.split) || matches!(subword.split, Split::Metaspace { .. });
    let tokens = subword.added.iter().filter(|token| !token.normalized);
    tokens.map(|token| (token.text.clone(), key_value(token, for_host))).collect()
}

fn normalized_keys(subword: &Subword) -> Vec<Key> {
    let metaspace = matches!(subword.split, Split::Metaspace { .. });
    let split_replaces = metaspace && !matches!(subword.normalizer, Normalizer::Metaspace { .. });
    let for_host = split_prepends(subword.split) || split_replaces;
    // The text is then not quite what the search is meant for, so nothing may hide a token.
    let tokens = subword.added.iter().filter(|token| token.normalized && (token.active || !for_host));
    let spelled = |text: &String| if metaspace { text.replace(METASPACE, " ") } else { text.clone() };
    tokens.map(|token| (spelled(&token.text), key_value(token, for_host))).collect()
}

impl TokenSet {
    fn new(loader: &Loader, keys: &[Key], before_normalizing: bool) -> Result<Option<TokenSet>> {
        if keys.iter().all(|&(_, value)| value == STAYS_TEXT) {
            return Ok(None);
        }
        let keys = keys.iter().map(|(text, value)| (*value, text.as_bytes()));
        let mut roles = [0; 256];
        let mut inner_pairs = vec![0u32; (1 << 16) / 32];
        for (_, text) in keys.clone() {
            let [first, rest @ ..] = text else { continue };
            roles[usize::from(*first)] |= FIRST_BYTE;
            match rest.first() {
                Some(&second) => roles[usize::from(second)] |= SECOND_BYTE,
                None => roles.iter_mut().for_each(|role| *role |= SECOND_BYTE),
            }
            for pair in text.windows(2).map(|pair| usize::from(u16::from_le_bytes([pair[0], pair[1]]))) {
                inner_pairs[pair / 32] |= 1 << (pair % 32);
            }
        }
        Ok(Some(TokenSet {
            trie: TrieTable::new(loader, &Trie::from_tokens(keys))?,
            roles: loader.constant(&roles)?,
            inner_pairs: loader.constant(&inner_pairs)?,
            before_normalizing: before_normalizing.into(),
        }))
    }
}
