//! The state machines of the pre-tokenizers that have no pattern.

use crate::tokenizer::split::{CUT_HERE, Machine, State, Step};

/// In the order of the machine's classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Space,
    Caseless,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grammar {
    /// For SentencePiece and BERT. A piece is a space, or several with `joins_spaces`, and the `Caseless` characters
    /// that follow. A character of any other class is a piece of its own.
    Words { joins_spaces: bool },
}

impl Grammar {
    pub fn machine(self) -> Machine {
        let Grammar::Words { joins_spaces } = self;
        // A state is the class of the last character. A text starts as if after `Other`.
        let states = [Class::Other, Class::Space, Class::Caseless];
        let step = |last: Class, class: Class| {
            let continues = match class {
                Class::Space => joins_spaces && last == Class::Space,
                Class::Caseless => last != Class::Other,
                Class::Other => false,
            };
            let next = states.iter().position(|&state| state == class).expect("each class is a state");
            Step { next, actions: if continues { 0 } else { CUT_HERE } }
        };
        let state = |last| {
            let steps = [Class::Space, Class::Caseless, Class::Other].map(|class| step(last, class)).into();
            State { steps, cuts_at_end: 0, undecided: 0 }
        };
        Machine { states: states.map(state).into() }
    }
}
