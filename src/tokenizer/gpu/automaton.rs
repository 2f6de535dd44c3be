//! Turns a [`Machine`] into the transition table that the `split` kernel runs.
//!
//! A thread that starts in the middle of the text knows only that the machine is in one of a set of states. By the
//! subset construction, each such set is a state of the table too, starting with the set of all states. So the kernel
//! needs no rule for where it is safe to start.

use crate::tokenizer::split::{Actions, CUT_HERE, MARKS, Machine, Numbering, Step};

/// The column of a character's continuation bytes.
const CONTINUATION: usize = 0;
/// The column of an added token's bytes.
const ADDED: usize = 1;
/// The machine's classes have the columns from this one on.
pub const FIRST_CLASS: u8 = 2;

/// A set beyond this many is replaced by the set of all states, so a thread only takes longer to learn its state.
const MAX_SETS: usize = 1024;

pub struct Automaton {
    /// Each entry is the offset of the next row, above a byte of actions.
    pub table: Vec<u32>,
    /// The rows before this offset are for sets of states.
    pub first_known: usize,
    /// A row has each column twice. The one that is this many further on is for the start of a text row.
    pub at_row_start: usize,
}

/// Where a set of states goes on one column: to the set of that number, or to one known state.
enum Transition {
    Set(usize),
    Known(Step),
}

impl Automaton {
    pub fn new(machine: &Machine) -> Automaton {
        let at_row_start = usize::from(FIRST_CLASS) + machine.classes();
        let columns = 2 * at_row_start;
        // One more state is for being within an added token.
        let all_states: Vec<usize> = (0..=machine.states.len()).collect();
        let row = |&state: &usize| {
            let steps = |starts_row| (0..at_row_start).map(move |column| step(machine, state, column, starts_row));
            steps(false).chain(steps(true)).collect()
        };
        let rows: Vec<Vec<Step>> = all_states.iter().map(row).collect();

        let mut sets = Numbering::starting_with(all_states);
        let mut transitions = Vec::new();
        while let Some(set) = sets.items().get(transitions.len() / columns).cloned() {
            transitions.extend((0..columns).map(|column| {
                let steps: Vec<Step> = set.iter().map(|&state| rows[state][column]).collect();
                match known_step(machine, &steps).filter(|_| column != CONTINUATION) {
                    Some(step) => Transition::Known(step),
                    None => Transition::Set(next_set(&steps, &mut sets)),
                }
            }));
        }
        transitions.extend(rows.into_iter().flatten().map(Transition::Known));

        let sets = sets.items().len();
        let entry = |transition: &Transition| {
            let (row, actions) = match *transition {
                Transition::Set(set) => (set, 0),
                Transition::Known(step) => (sets + step.next, step.actions),
            };
            ((row * columns) as u32) << Actions::BITS | u32::from(actions)
        };
        Automaton { table: transitions.iter().map(entry).collect(), first_known: sets * columns, at_row_start }
    }
}

/// The machine's own step, or the one that ends a text and starts another at a row's start or an added token.
fn step(machine: &Machine, state: usize, column: usize, starts_row: bool) -> Step {
    let within_added = machine.states.len();
    let cuts_at_end = machine.states.get(state).map_or(0, |state| state.cuts_at_end);
    let restart = |first: Step| Step { actions: first.actions | CUT_HERE | cuts_at_end, ..first };
    match column {
        CONTINUATION if !starts_row => Step { next: state, actions: 0 },
        ADDED if !starts_row && state == within_added => Step { next: state, actions: 0 },
        // The byte after the text's end counts as a row's start, and may be anything.
        CONTINUATION | ADDED => restart(Step { next: within_added, actions: 0 }),
        _ => {
            let class = column - usize::from(FIRST_CLASS);
            if starts_row || state == within_added {
                restart(machine.states[0].steps[class])
            } else {
                machine.states[state].steps[class]
            }
        }
    }
}

/// A thread takes over once it knows the state, and where the marks in use are. The cuts of this step are still made by
/// the previous thread.
fn known_step(machine: &Machine, steps: &[Step]) -> Option<Step> {
    let next = steps[0].next;
    let marks_to_set = machine.states.get(next).map_or(0, |state| state.undecided << MARKS);
    let is_known = steps.iter().all(|step| step.next == next && step.actions & marks_to_set == marks_to_set);
    is_known.then_some(Step { next, actions: marks_to_set })
}

fn next_set(steps: &[Step], sets: &mut Numbering<Vec<usize>>) -> usize {
    let mut set: Vec<usize> = steps.iter().map(|step| step.next).collect();
    set.sort_unstable();
    set.dedup();
    if sets.items().len() < MAX_SETS { sets.number(set) } else { sets.find(&set).unwrap_or(0) }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::tokenizer::split::tests::{Case, cases};
    use crate::tokenizer::split::{cut_mark, set_mark};

    /// The cuts of a thread that starts at `from`, and the position at which it learned the state.
    fn cuts_from(automaton: &Automaton, columns: &[u8], text: &str, from: usize) -> (BTreeSet<usize>, usize) {
        let (mut row, mut marks) = (0, [usize::MAX; MARKS]);
        let (mut cuts, mut known_after) = (BTreeSet::new(), 0);
        for (at, c) in text.char_indices().chain([(text.len(), '!')]).filter(|&(at, _)| at >= from) {
            if row < automaton.first_known {
                known_after = at;
            }
            let row_start = if at == 0 || at == text.len() { automaton.at_row_start } else { 0 };
            let entry = automaton.table[row + row_start + usize::from(columns[c as usize])];
            let has = |action: Actions| entry as Actions & action != 0;
            cuts.extend(has(CUT_HERE).then_some(at));
            for (mark, position) in marks.iter_mut().enumerate() {
                cuts.extend(has(cut_mark(mark)).then_some(*position));
                *position = if has(set_mark(mark)) { at } else { *position };
            }
            row = (entry >> Actions::BITS) as usize;
        }
        (cuts, known_after)
    }

    #[test]
    fn cuts_are_those_of_the_regex_wherever_a_thread_starts() {
        let mut random = fastrand::Rng::with_seed(1);
        for Case { splits, machine, classes, texts } in cases(1) {
            let (automaton, columns) = (Automaton::new(&machine), classes.table(FIRST_CLASS));
            for (text, expected) in texts {
                for from in [0, random.usize(..text.len())] {
                    let (cuts, known_after) = cuts_from(&automaton, &columns, &text, from);
                    let mut due = expected.iter().filter(|&&cut| cut > known_after);
                    let is_right = cuts.is_subset(&expected) && due.all(|cut| cuts.contains(cut));
                    assert!(is_right, "{splits:?} cuts {text:?} from {from} at {cuts:?}, not {expected:?}");
                }
            }
        }
    }
}
