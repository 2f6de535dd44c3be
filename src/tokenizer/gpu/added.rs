//! Finds added tokens on the device. The few kinds that the kernel cannot match exactly leave their row to the host.

use super::resources::DeviceResources;
use super::tables::TrieTable;
use super::text::{SPAN_BYTES, Text, Tokens};
use crate::error::Result;
use crate::gpu::{DeviceSlice, Kernel, Slot, args, kernel_struct};
use crate::tokenizer::normalizer::Normalizer;
use crate::tokenizer::spec::{AddedToken, PreTokenizer, PrependScheme, SubwordSpec};
use crate::tokenizer::special_text::SpecialText;
use crate::tokenizer::trie::Trie;
use crate::tokenizer::vocab::METASPACE;

const LSTRIP: u32 = 1 << 27;
const RSTRIP: u32 = 1 << 28;
const NEEDS_HOST: u32 = 1 << 29;
const DISABLED: u32 = 1 << 30;

const FIRST_BYTE: u8 = 1;
const SECOND_BYTE: u8 = 2;

kernel_struct! {
    struct TokenSet {
        trie: TrieTable,
        roles: DeviceSlice<u8>,
        inner_pairs: DeviceSlice<u8>,
    }
}

/// One search of the text.
pub struct AddedTokenKernel {
    kernel: Kernel,
    set: TokenSet,
}

/// The value to store in the trie, and the text to look for.
type TrieKey = (u32, String);

impl AddedTokenKernel {
    /// The search before the text is rewritten. `None` if no token is enabled for it.
    pub fn raw(resources: &DeviceResources, spec: &SubwordSpec) -> Result<Option<AddedTokenKernel>> {
        AddedTokenKernel::new(resources, &trie_keys(spec, false))
    }

    /// The search after the text is rewritten. `None` if no token is enabled for it.
    pub fn normalized(resources: &DeviceResources, spec: &SubwordSpec) -> Result<Option<AddedTokenKernel>> {
        let mut keys = trie_keys(spec, true);
        if matches!(spec.pre_tokenizer, PreTokenizer::Metaspace { .. }) {
            keys.iter_mut().for_each(|(_, text)| *text = text.replace(METASPACE, " "));
        }
        // The rewrite kernels have then already made the pre-tokenizer's changes, which should come after this search.
        // So a match may be wrong, and any row that has one goes to the host.
        if pre_tokenizer_rewrites(spec) {
            keys.retain(|&(value, _)| value != DISABLED);
            keys.iter_mut().for_each(|(value, _)| *value = NEEDS_HOST);
        }
        AddedTokenKernel::new(resources, &keys)
    }

    fn new(resources: &DeviceResources, keys: &[TrieKey]) -> Result<Option<AddedTokenKernel>> {
        if keys.iter().all(|&(value, _)| value == DISABLED) {
            return Ok(None);
        }
        Ok(Some(AddedTokenKernel {
            kernel: resources.kernel("tokenize_added", "find_added")?,
            set: TokenSet::new(resources, keys)?,
        }))
    }

    /// Adds to `tokens`. If `follows_search`, it looks only between the added tokens that are already there.
    pub fn find(&self, text: &Text, tokens: Tokens, follows_search: bool, slot: &mut Slot) -> Result<()> {
        slot.scratch(|slot| {
            let mut taken = DeviceSlice::null();
            if follows_search {
                taken = slot.alloc(tokens.added.len())?;
                slot.copy(taken, tokens.added)?;
            }
            let blocks = self.kernel.blocks_for(text.len().div_ceil(SPAN_BYTES));
            slot.launch(&self.kernel, blocks, &args![text, self.set, taken, tokens])
        })
    }
}

/// Finds the rows for which [`SpecialText::is_in`] is true.
pub struct SpecialTextKernel {
    kernel: Kernel,
    set: TokenSet,
}

impl SpecialTextKernel {
    /// `None` if there is nothing to look for.
    pub fn new(resources: &DeviceResources, special_text: &SpecialText) -> Result<Option<SpecialTextKernel>> {
        let keys: Vec<TrieKey> = special_text.spellings().iter().map(|text| (0, text.clone())).collect();
        if keys.is_empty() {
            return Ok(None);
        }
        let kernel = resources.kernel("tokenize_added", "find_special_text")?;
        Ok(Some(SpecialTextKernel { kernel, set: TokenSet::new(resources, &keys)? }))
    }

    /// `rows` has a bit for each row, and starts as zeros.
    pub fn find(&self, text: &Text, rows: DeviceSlice<u32>, slot: &mut Slot) -> Result<()> {
        let blocks = self.kernel.blocks_for(text.len().div_ceil(SPAN_BYTES));
        slot.launch(&self.kernel, blocks, &args![text, self.set, rows])
    }
}

fn trie_keys(spec: &SubwordSpec, normalized: bool) -> Vec<TrieKey> {
    let tokens = spec.added_tokens.iter().filter(|token| token.normalized == normalized);
    // If some token starts or ends with whitespace, the result of stripping depends on the order of the matches.
    let is_spaced = |token: &AddedToken| token.text.trim() != token.text;
    let can_strip = !tokens.clone().any(|token| token.enabled && is_spaced(token));
    // Rewriting has turned each `▁` into a space, which would be stripped although `▁` must not be.
    let can_strip = can_strip && !(normalized && matches!(spec.pre_tokenizer, PreTokenizer::Metaspace { .. }));
    let value = |token: &AddedToken| match token {
        AddedToken { enabled: false, .. } => DISABLED,
        _ if token.single_word || ((token.lstrip || token.rstrip) && !can_strip) => NEEDS_HOST,
        _ => token.id | if token.lstrip { LSTRIP } else { 0 } | if token.rstrip { RSTRIP } else { 0 },
    };
    tokens.map(|token| (value(token), token.text.clone())).collect()
}

fn pre_tokenizer_rewrites(spec: &SubwordSpec) -> bool {
    match spec.pre_tokenizer {
        PreTokenizer::ByteLevel { add_prefix_space, .. } => add_prefix_space,
        PreTokenizer::Metaspace { prepend: PrependScheme::Never, .. } => {
            !matches!(spec.normalizer, Normalizer::Metaspace { .. })
        }
        PreTokenizer::Metaspace { .. } => true,
        PreTokenizer::Bert => false,
    }
}

impl TokenSet {
    fn new(resources: &DeviceResources, keys: &[TrieKey]) -> Result<TokenSet> {
        let keys = keys.iter().map(|(value, text)| (*value, text.as_bytes()));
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
        Ok(TokenSet {
            trie: TrieTable::new(resources, &Trie::from_tokens(keys))?,
            roles: resources.constant(&roles)?,
            inner_pairs: resources.constant(&inner_pairs)?,
        })
    }
}
