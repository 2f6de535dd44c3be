//! A pre-tokenizer as a state machine that reads a character at a time and never goes back.
//!
//! Where a regex would look ahead or backtrack, the machine saves the position in a *mark*, and may cut there later.

use foldhash::HashMap;

/// With one more, the actions would not fit in a byte. hip/tokenize_split.hip has the same number and bits.
pub const MARKS: usize = 3;

/// A state's number fits in a byte.
pub const MAX_STATES: usize = 256;

/// What a step does, as bits. Marks are set after the cuts are made.
pub type Actions = u8;

/// Cuts before the character that the step reads.
pub const CUT_HERE: Actions = 1;

pub const fn cut_mark(mark: usize) -> Actions {
    2 << mark
}

pub const fn set_mark(mark: usize) -> Actions {
    cut_mark(mark) << MARKS
}

#[derive(Debug, PartialEq, Eq)]
pub struct Machine {
    /// A text starts in the first, whose steps all cut.
    pub states: Vec<State>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    /// By class.
    pub steps: Vec<Step>,
    /// The marks to cut at if the text ends in this state.
    pub cuts_at_end: Actions,
    /// The `cut_mark` bits of the marks that are in use.
    pub undecided: Actions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub next: usize,
    pub actions: Actions,
}

impl Machine {
    pub fn classes(&self) -> usize {
        self.states[0].steps.len()
    }

    /// Merges the states that act alike on every text, by Moore's algorithm. On a GPU, a thread that starts within the
    /// text then learns the state as soon as can be. Returns `None` if more than [`MAX_STATES`] are left.
    pub fn minimized(self) -> Option<Machine> {
        let mut groups = vec![0; self.states.len()];
        let mut count = 1;
        loop {
            let (mut numbers, mut states) = (HashMap::default(), Vec::new());
            let regroup = |state: &State| {
                let steps: Vec<Step> =
                    state.steps.iter().map(|&step| Step { next: groups[step.next], ..step }).collect();
                *numbers.entry((steps, state.cuts_at_end)).or_insert_with_key(|(steps, _)| {
                    states.push(State { steps: steps.clone(), ..*state });
                    states.len() - 1
                })
            };
            groups = self.states.iter().map(regroup).collect();
            if states.len() > MAX_STATES {
                return None;
            }
            // Groups are numbered by their first states, so if none was divided, each has kept its number.
            if std::mem::replace(&mut count, states.len()) == states.len() {
                return Some(Machine { states });
            }
        }
    }
}
