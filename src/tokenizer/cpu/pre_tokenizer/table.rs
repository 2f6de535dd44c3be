//! Runs the [`Machine`] of a pattern that has no rules of its own.
//!
//! A late cut may be any distance back, so a whole segment is cut at once, into a mask with a bit for each byte. The
//! loop over the bytes only looks up the next state and notes the actions. Bit masks then carry those out.

use super::spans::{FoundPieces, MAX_PIECES, Span, Spans, TARGET_PIECES};
use crate::cancel::{Cancel, TEXT_BYTES_PER_CHECK};
use crate::error::Result;
use crate::tokenizer::cpu::simd::{self, BLOCK, Simd, SimdTask};
use crate::tokenizer::split::{Actions, CUT_HERE, CharClasses, MARKS, MAX_STATES, Machine, cut_mark, set_mark};

/// The column of a character's continuation bytes, which leave the state as it is. The classes have the next ones.
const CONTINUATION: u8 = 0;

pub struct MachineTable {
    char_columns: Vec<u8>,
    /// These are right for all bytes but the first of a longer character.
    byte_columns: [u8; 256],
    /// By column and then by state, the next state and the actions. Any two bytes are within its bounds.
    steps: Box<[[[u8; 2]; MAX_STATES]; 256]>,
    cuts_at_end: Vec<Actions>,
}

impl MachineTable {
    pub fn new(machine: &Machine, classes: &CharClasses) -> Self {
        let char_columns = classes.table(CONTINUATION + 1);
        let byte_columns = std::array::from_fn(|byte| if byte < 0x80 { char_columns[byte] } else { CONTINUATION });
        let mut steps: Box<[[[u8; 2]; MAX_STATES]; 256]> = bytemuck::zeroed_box();
        for (number, state) in machine.states.iter().enumerate() {
            steps[usize::from(CONTINUATION)][number] = [number as u8, 0];
            for (column, step) in steps[usize::from(CONTINUATION) + 1..].iter_mut().zip(&state.steps) {
                column[number] = [step.next as u8, step.actions];
            }
        }
        let cuts_at_end = machine.states.iter().map(|state| state.cuts_at_end).collect();
        Self { char_columns, byte_columns, steps, cuts_at_end }
    }

    /// Sets `cuts` to a mask with a bit at the start of each piece, and one at the end of the text.
    pub fn cut(&self, text: &str, cuts: &mut Vec<u64>, cancel: &Cancel) -> Result<()> {
        cuts.clear();
        cuts.resize(text.len() / BLOCK + 1, 0);
        simd::dispatch(Cut { table: self, text, cuts, cancel })
    }

    /// The column of each byte of the block at `origin`. Past the end of the text, they change nothing.
    #[inline(always)]
    fn columns(&self, simd: impl Simd, text: &str, origin: usize) -> [u8; BLOCK] {
        let rest = &text.as_bytes()[origin..];
        let block = rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0x80; BLOCK];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        let mut columns = [0; BLOCK];
        for (column, byte) in columns.iter_mut().zip(block) {
            *column = self.byte_columns[usize::from(byte)];
        }
        for at in bits(simd.between(&block, 0xC0, 0xFF)) {
            let c = text[origin + at..].chars().next().unwrap_or_default();
            columns[at % BLOCK] = self.char_columns[c as usize];
        }
        columns
    }
}

struct Cut<'a> {
    table: &'a MachineTable,
    text: &'a str,
    cuts: &'a mut [u64],
    cancel: &'a Cancel,
}

impl SimdTask for Cut<'_> {
    type Output = Result<()>;

    #[inline(always)]
    fn run(self, simd: impl Simd) -> Result<()> {
        let Self { table, text, cuts, cancel } = self;
        let (mut state, mut marks) = (0, [0; MARKS]);
        for origin in (0..text.len()).step_by(BLOCK) {
            if origin % TEXT_BYTES_PER_CHECK < BLOCK {
                cancel.check()?;
            }
            let mut actions = [0; BLOCK];
            for (action, column) in actions.iter_mut().zip(table.columns(simd, text, origin)) {
                let step = &table.steps[usize::from(column)][usize::from(state)];
                (state, *action) = (step[0], step[1]);
            }
            cuts[origin / BLOCK] = having(simd, actions, CUT_HERE);
            for (mark, position) in marks.iter_mut().enumerate() {
                let sets = having(simd, actions, set_mark(mark));
                let last_of = |sets: u64| sets.checked_ilog2().map_or(*position, |at| origin + at as usize);
                for at in bits(having(simd, actions, cut_mark(mark))) {
                    set_bit(cuts, last_of(sets & ((1 << at) - 1)));
                }
                *position = last_of(sets);
            }
        }
        for mark in (0..MARKS).filter(|&mark| table.cuts_at_end[usize::from(state)] & cut_mark(mark) != 0) {
            set_bit(cuts, marks[mark]);
        }
        set_bit(cuts, text.len());
        Ok(())
    }
}

/// Lists pieces from `start`, as the mask that [`MachineTable::cut`] made has them.
pub fn next_pieces(cuts: &[u64], mut start: usize, spans: &mut Spans) -> FoundPieces {
    let (mut count, mut wanted) = (0, !1 << (start % BLOCK));
    for (index, word) in cuts.iter().enumerate().skip(start / BLOCK) {
        for at in bits(word & std::mem::replace(&mut wanted, !0)) {
            let end = index * BLOCK + at;
            spans[count % MAX_PIECES] = Span { start, end };
            (count, start) = (count + 1, end);
        }
        if count >= TARGET_PIECES {
            break;
        }
    }
    FoundPieces { count, next: start }
}

/// A bit for each step that has `action`.
#[inline(always)]
fn having(simd: impl Simd, mut actions: [Actions; BLOCK], action: Actions) -> u64 {
    actions.iter_mut().for_each(|actions| *actions &= action);
    simd.between(&actions, action, action)
}

#[inline(always)]
fn set_bit(mask: &mut [u64], at: usize) {
    mask[at / BLOCK] |= 1 << (at % BLOCK);
}

/// The positions of the set bits.
#[inline(always)]
fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (word != 0).then_some(word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        at
    })
}
