//! Runs every kernel of the tokenizer against the CPU engine.

use std::sync::Arc;

use arrow_buffer::NullBuffer;

use super::resources::DeviceResources;
use super::rows::RowKernels;
use super::steps::{GpuEncoding, GpuTokenizer};
use super::unigram_sample::unigram;
use crate::batch::{DeviceColumn, HostColumn, Layout};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::gpu::{SelfTestCase, Slot, expect_equal};
use crate::tokenizer::cpu::CpuEngine;
use crate::tokenizer::normalizer::{BertOptions, Normalizer};
use crate::tokenizer::patterns::Pattern;
use crate::tokenizer::post_processor::PostProcessor;
use crate::tokenizer::samples::{self, FREE_ID, LONG_TOKEN, added_token};
use crate::tokenizer::spec::{AddedToken, MetaspaceSplit, PreTokenizer, PrependScheme, Spec};
use crate::tokenizer::special_text::SpecialText;

/// The kernels that every BPE tokenizer launches.
const BPE: &[&str] =
    &["tokenize_split", "tokenize_pieces/look_up", "tokenize_pieces/merge", "tokenize_long", "tokenize_rows"];
const SENTENCEPIECE: &[&str] = &["tokenize_rewrite", "tokenize_words"];
const UNIGRAM: &[&str] = &["tokenize_rewrite", "tokenize_words", "tokenize_unigram"];

pub fn self_test_cases() -> Vec<SelfTestCase> {
    let seeded = (0..)
        .zip(pattern_cases().chain(other_cases()).chain(unigram_cases()).chain([special_text_case()]))
        .map(|(seed, case)| {
            SelfTestCase::new(format!("tokenize: {}", case.name), case.subjects, move |slot| case.check(seed, slot))
        });
    seeded
        .chain([SelfTestCase::new("tokenize: prefix sums", &["tokenize_rows/prefix_sums"], check_prefix_sums)])
        .collect()
}

struct Case {
    name: String,
    subjects: &'static [&'static str],
    /// A run lists every case, and usually needs none, so the vocabulary is not made before the case runs.
    spec: Box<dyn Fn() -> Spec + Send + Sync>,
    post_processor: PostProcessor,
    wide: bool,
    /// Rows besides the seeded ones: those that the kernels must encode, and those that they must leave to the host.
    device_rows: Vec<String>,
    host_rows: Vec<String>,
    /// Rows that are one piece, which is too long for the model's kernel.
    long_pieces: Vec<String>,
    /// Characters to remove from the seeded rows, since they would leave them to the host.
    avoided: &'static [char],
    /// The special tokens that are not matched, and whose rows are counted.
    special_text: &'static [&'static str],
}

fn pattern_cases() -> impl Iterator<Item = Case> {
    use Pattern::*;
    let named = Pattern::NAMED.into_iter().map(|pattern| {
        let pre_tokenizer = PreTokenizer::ByteLevel { pattern, add_prefix_space: pattern == Qwen };
        Case {
            long_pieces: vec![format!(" {}", "ab".repeat(300)), format!(" {}", "日本語".repeat(300))],
            // Where digits are taken in threes, a thread cannot tell where it is among them.
            host_rows: Vec::from_iter([Cl100k, O200k].contains(&pattern).then(|| "7".repeat(4300))),
            wide: pattern == O200k,
            ..Case::new(pattern.name(), BPE, move || samples::bpe(Normalizer::None, pre_tokenizer, Vec::new()))
        }
    });
    named.chain([Case::new("a pattern with no name", BPE, samples::bpe_with_own_pattern)])
}

fn other_cases() -> [Case; 6] {
    let gpt2 = PreTokenizer::ByteLevel { pattern: Pattern::Gpt2, add_prefix_space: false };
    let normalized = |text, id| AddedToken { normalized: true, ..added_token(text, id) };
    let overlapping = vec![
        added_token("<a>", FREE_ID),
        AddedToken { enabled: false, ..added_token("<a><b>", FREE_ID + 1) },
        AddedToken { single_word: true, ..added_token("<mask>", FREE_ID + 2) },
        AddedToken { lstrip: true, rstrip: true, ..added_token("X", FREE_ID + 5) },
        normalized("  ", FREE_ID + 3),
        normalized("     ", FREE_ID + 4),
        normalized("><", 70_000),
    ];
    let metaspace = |prepend, split| PreTokenizer::Metaspace { prepend, split };
    let specials = || vec![added_token("<a>", FREE_ID), AddedToken { rstrip: true, ..added_token("<b>", FREE_ID + 1) }];
    let legacy = || Normalizer::Metaspace { prepend: true };
    let bert = BertOptions { clean_text: true, handle_chinese_chars: true, strip_accents: true, lowercase: true };
    let post_processor = PostProcessor { prefix: vec![FREE_ID, 3], suffix: vec![4], max_text_tokens: Some(150) };
    [
        Case {
            wide: true,
            host_rows: vec!["a <mask>".into(), " ".repeat(4300)],
            ..Case::new("added tokens", &["tokenize_added/find_added"], move || {
                samples::bpe(Normalizer::None, gpt2, overlapping.clone())
            })
        },
        Case {
            post_processor: post_processor.clone(),
            device_rows: vec!["<a>\u{338}".into()],
            host_rows: vec![format!("a{}", "\u{301}".repeat(200))],
            ..Case::new("NFC, with a frame", &["tokenize_rewrite", "tokenize_rows/frame_rows"], move || {
                samples::bpe(Normalizer::Nfc, gpt2, specials())
            })
        },
        Case {
            long_pieces: vec![" ".repeat(600)],
            ..Case::new("SentencePiece", SENTENCEPIECE, move || {
                samples::bpe(Normalizer::None, metaspace(PrependScheme::First, MetaspaceSplit::Never), specials())
            })
        },
        Case::new("older SentencePiece", SENTENCEPIECE, move || {
            samples::bpe(legacy(), metaspace(PrependScheme::Never, MetaspaceSplit::BeforeEachSpace), specials())
        }),
        Case {
            post_processor,
            device_rows: vec!["\0\0".into(), "a".repeat(4096)],
            long_pieces: vec!["a".repeat(4097)],
            host_rows: vec!["a\u{1d16d}\u{1d165}".into()],
            ..Case::new("WordPiece", &["tokenize_rewrite", "tokenize_pieces/word_pieces"], move || {
                samples::word_piece(Normalizer::Bert(bert))
            })
        },
        Case { device_rows: vec!["^".repeat(LONG_TOKEN + 30)], ..Case::new("trie", &["tokenize_trie"], samples::trie) },
    ]
}

fn unigram_cases() -> [Case; 2] {
    let graphemes = "X\u{323}a\u{323}\u{323}\u{323} a\u{323}\u{323}\r\n\u{323}\r\r\u{1c}\n".repeat(33);
    let case = |name, collapse_spaces, split| Case {
        device_rows: vec![graphemes.clone(), "ſ".repeat(900), "-".repeat(1100), "x<unk>y xy  axyb ".into()],
        host_rows: vec!["a ▁ b".into(), "\u{600}a".into(), "©\u{200d}©".into()],
        long_pieces: vec![format!(" {}", "ab".repeat(2100))],
        avoided: &['▁'],
        wide: collapse_spaces,
        ..Case::new(name, UNIGRAM, move || unigram(collapse_spaces, split, vec![added_token("<a>", FREE_ID)]))
    };
    [
        case("Unigram", false, MetaspaceSplit::Whitespace),
        case("Unigram, spaces collapsed", true, MetaspaceSplit::BeforeEachSpace),
    ]
}

fn special_text_case() -> Case {
    let gpt2 = PreTokenizer::ByteLevel { pattern: Pattern::Gpt2, add_prefix_space: false };
    // A token at each place of a thread's span, and then tokens that are cut by the end of a row.
    let whole = (0..32).map(|offset| format!("{}<|end|>", "<| ".repeat(offset)));
    let cut = ["<|en", "d|>", "", "<", "|end|>", "<|end|"].map(String::from);
    Case {
        special_text: &["<|end|>", "<a><b>", "\u{958}"],
        device_rows: whole.chain(cut).collect(),
        ..Case::new("special text", &["tokenize_added/find_special_text"], move || {
            samples::bpe(Normalizer::None, gpt2, Vec::new())
        })
    }
}

impl Case {
    fn new(name: &str, subjects: &'static [&'static str], spec: impl Fn() -> Spec + Send + Sync + 'static) -> Case {
        Case {
            name: name.into(),
            subjects,
            spec: Box::new(spec),
            post_processor: PostProcessor::default(),
            wide: false,
            device_rows: Vec::new(),
            host_rows: Vec::new(),
            long_pieces: Vec::new(),
            avoided: &[],
            special_text: &[],
        }
    }

    fn check(&self, seed: u64, slot: &mut Slot) -> Result<()> {
        let mut rows = samples::rows(seed);
        rows.iter_mut().flatten().for_each(|row| row.retain(|c| !self.avoided.contains(&c)));
        let middle = rows.len() / 2;
        let for_host = || self.host_rows.iter().chain(&self.long_pieces);
        rows.splice(middle..middle, self.device_rows.iter().chain(for_host()).cloned().map(Some));
        let engine = Arc::new(CpuEngine::new((self.spec)()));
        let special_text = SpecialText::new(self.special_text.iter().map(|&text| text.into()).collect());
        let special_text = Arc::new(special_text.expect("these few tokens fit the search"));
        let tokenizer = GpuTokenizer::new(
            slot.gpu(),
            Arc::clone(&engine),
            Arc::clone(&special_text),
            &self.post_processor,
            self.wide,
        )?;
        let text = DeviceColumn::upload(&text_column(&rows), slot)?;
        let cancel = Cancel::default();
        let keep: Vec<bool> = (0..rows.len()).map(|row| row != rows.len() / 3).collect();
        let GpuEncoding { ids, truncated_rows, unknown_bytes, special_text_rows, host_rows, host_bytes } =
            tokenizer.encode(&text, &keep, &cancel, slot)?;
        let ids = ids.download(slot)?;

        let (mut encoder, mut expected_truncated, mut expected_unknown) = (engine.encoder(usize::MAX, &cancel), 0, 0);
        let mut expected_special = 0;
        for (row, text) in rows.iter().enumerate() {
            let mut expected = Vec::new();
            if let Some(text) = text.as_ref().filter(|_| keep[row]) {
                expected_unknown += encoder.encode(text, &mut expected)?;
                expected_special += u64::from(special_text.is_in(text));
                expected_truncated += u64::from(self.post_processor.apply(&mut expected, 0));
            }
            let found: Vec<u32> = match self.wide {
                true => ids.row::<i32>(row).iter().map(|&id| id as u32).collect(),
                false => ids.row::<u16>(row).iter().map(|&id| id.into()).collect(),
            };
            expect_equal(&format!("row {row}, ids"), &found, &expected)?;
        }
        expect_equal("rows with special text", &[special_text_rows], &[expected_special])?;
        let expected_bytes = for_host().map(|row| row.len() as u64).sum();
        let expected = [expected_truncated, expected_unknown, self.host_rows.len() as u64, expected_bytes];
        let found = [truncated_rows, unknown_bytes, host_rows, host_bytes];
        expect_equal("cut rows, unknown bytes, and the host's rows and bytes", &found, &expected)
    }
}

fn text_column(rows: &[Option<String>]) -> HostColumn {
    let (mut bytes, mut offsets) = (Vec::new(), vec![0]);
    for row in rows {
        bytes.extend(row.iter().flat_map(|text| text.bytes()));
        offsets.push(bytes.len() as u32);
    }
    let nulls: NullBuffer = rows.iter().map(Option::is_some).collect();
    HostColumn::from_vec(Layout::lists(offsets, Some(nulls)), bytes)
}

/// The kernel's loop takes a second turn only from 16 MB of text on, so the kernel is tested on its own.
fn check_prefix_sums(slot: &mut Slot) -> Result<()> {
    let resources = DeviceResources::new(slot.gpu());
    let values: Vec<u32> = (0..=2 * 8192).map(|index| index % 7).collect();
    let sums = slot.upload(&values)?;
    RowKernels::new(&resources, &PostProcessor::default(), false)?.prefix_sums(sums, slot)?;
    let expected: Vec<u32> = values.iter().scan(0, |sum, value| Some(std::mem::replace(sum, *sum + value))).collect();
    expect_equal("sums", &slot.download_vec(sums)?, &expected)
}
