//! Rewrites text on the device, by a rule for each character: NFC, BERT's normalizer, a SentencePiece charsmap, a space
//! for each `▁`, and a space before the text.

use super::resources::DeviceResources;
use super::rows::RowKernels;
use super::rules::RuleTable;
use super::tables::PairTable;
use super::text::{SPAN_BYTES, Text, TokenFormat, Tokens};
use crate::error::Result;
use crate::gpu::{DeviceSlice, Kernel, Slot, args, kernel_struct};
use crate::tokenizer::normalizer::Normalizer;
use crate::tokenizer::spec::{MetaspaceSplit, PreTokenizer, PrependScheme, SubwordSpec};

const FILE: &str = "tokenize_rewrite";

const PREFIX_ROWS: u32 = 1;
const PREFIX_AFTER_ADDED: u32 = 2;
const PREFIX_SPACES_TOO: u32 = 4;

kernel_struct! {
    struct GraphemeRules {
        units: DeviceSlice<u8>,
        by_leaf: DeviceSlice<u8>,
    }
}

kernel_struct! {
    struct Rules {
        by_character: DeviceSlice<u8>,
        expansions: DeviceSlice<u8>,
        compositions: PairTable,
        graphemes: GraphemeRules,
        last: u32,
        composes: u32,
        keeps_ascii: u32,
        prefix: u32,
    }
}

pub struct RewriteKernels {
    measure: Kernel,
    write: Kernel,
    move_rows: Kernel,
    rules: Rules,
}

impl RewriteKernels {
    /// `None` if the tokenizer takes text as it is.
    pub fn new(resources: &DeviceResources, spec: &SubwordSpec) -> Result<Option<RewriteKernels>> {
        let prefix = prefix(spec);
        let is_metaspace = matches!(spec.pre_tokenizer, PreTokenizer::Metaspace { .. });
        if matches!(spec.normalizer, Normalizer::None) && !is_metaspace && prefix == 0 {
            return Ok(None);
        }
        let table = RuleTable::new(spec);
        let graphemes = match &spec.normalizer {
            Normalizer::Charsmap(charsmap) => GraphemeRules {
                units: resources.constant(charsmap.units())?,
                by_leaf: resources.constant(&table.by_leaf)?,
            },
            _ => GraphemeRules { units: DeviceSlice::null(), by_leaf: DeviceSlice::null() },
        };
        let rules = Rules {
            by_character: resources.constant(&table.rules)?,
            expansions: resources.constant(&table.expansions)?,
            compositions: PairTable::new(resources, &table.compositions)?,
            graphemes,
            last: table.rules.len() as u32 - 1,
            composes: (!table.compositions.is_empty()).into(),
            keeps_ascii: table.keeps_ascii().into(),
            prefix,
        };
        Ok(Some(RewriteKernels {
            measure: resources.kernel(FILE, "measure_rewrite")?,
            write: resources.kernel(FILE, "write_rewrite")?,
            move_rows: resources.kernel(FILE, "move_rows")?,
            rules,
        }))
    }

    /// Returns the new text, which shares the rows' states, and the added tokens `found` in the old text at their new
    /// positions. Returns `None` if nothing changes.
    pub fn rewrite(
        &self,
        text: &Text,
        found: Tokens,
        format: TokenFormat,
        rows: &RowKernels,
        slot: &mut Slot,
    ) -> Result<Option<(Text, Tokens)>> {
        let blocks = self.measure.blocks_for(text.len() / SPAN_BYTES + 1);
        let measures = slot.alloc::<u32>(blocks * self.measure.threads())?;
        let block_lens = slot.zeroed::<u32>(blocks + 2)?;
        slot.launch(&self.measure, blocks, &args![text, found, self.rules, measures, block_lens])?;
        rows.prefix_sums(block_lens.slice(0..blocks + 1), slot)?;
        let outcome = slot.download_vec(block_lens.slice(blocks..blocks + 2))?;
        let (len, changed) = (outcome[0] as usize, outcome[1] != 0);
        if !changed {
            return Ok(None);
        }

        let (bytes, offsets) = (slot.alloc::<u8>(len)?, slot.alloc::<u32>(text.offsets.len())?);
        let tokens = Tokens::new(len, format, slot)?;
        slot.launch(&self.write, blocks, &args![text, found, self.rules, measures, block_lens, bytes, tokens])?;
        let row_blocks = self.move_rows.blocks_for(offsets.len());
        slot.launch(&self.move_rows, row_blocks, &args![text, found, self.rules, measures, offsets])?;
        Ok(Some((rows.mark(bytes, offsets, text.row_states, slot)?, tokens)))
    }
}

/// The `PREFIX_*` flags for where the tokenizer inserts a space, or 0 if it never does.
fn prefix(spec: &SubwordSpec) -> u32 {
    match (&spec.normalizer, &spec.pre_tokenizer) {
        (Normalizer::Metaspace { prepend: true }, _)
        | (_, PreTokenizer::Metaspace { split: MetaspaceSplit::Whitespace, .. }) => {
            PREFIX_ROWS | PREFIX_AFTER_ADDED | PREFIX_SPACES_TOO
        }
        (
            _,
            PreTokenizer::ByteLevel { add_prefix_space: true, .. }
            | PreTokenizer::Metaspace { prepend: PrependScheme::Always, .. },
        ) => PREFIX_ROWS | PREFIX_AFTER_ADDED,
        (_, PreTokenizer::Metaspace { prepend: PrependScheme::First, .. }) => PREFIX_ROWS,
        _ => 0,
    }
}
