//! A nondeterministic automaton that guesses, before each character, whether to cut. A wrong guess leads to a dead end,
//! so each text has exactly one path from the start to a state that may end it, and that path makes the right cuts.

use std::hash::Hash;

use super::Behavior;
use super::nfa::{Nfa, Thread};
use super::numbering::Numbering;

/// This bounds the time that a pattern takes to compile or to be refused. Real patterns have about a hundred.
const MAX_GUESSES: usize = 2048;

pub const TOO_COMPLEX: &str = "an automaton this large";

pub const START: usize = 0;

#[derive(Clone, Copy)]
pub struct Edge<S = usize> {
    pub to: S,
    pub cuts: bool,
}

pub struct Guesses {
    pub classes: usize,
    /// By state, and then by class. None leads to a dead end that is already certain.
    edges: Vec<Vec<Edge>>,
    /// By state, whether the text may end there.
    pub may_end: Vec<bool>,
}

/// A state of the automaton for one `Split`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Guess {
    within: Within,
    /// The guess is wrong if one of these ever matches, because the regex engine would have preferred that match to
    /// what was guessed. They are sorted.
    must_fail: Vec<Thread>,
}

/// What the last character belongs to.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Within {
    Nothing,
    Gap,
    /// A match, which one of these threads has yet to complete.
    Match(Vec<Thread>),
}

impl Guesses {
    pub fn edges(&self, state: usize, class: usize) -> &[Edge] {
        &self.edges[state * self.classes + class]
    }

    /// Cuts only at the start of the text.
    pub fn uncut(classes: usize) -> Guesses {
        let edges = [true, false].into_iter().flat_map(|cuts| vec![vec![Edge { to: 1, cuts }]; classes]).collect();
        Guesses { classes, edges, may_end: vec![true; 2] }
    }

    pub fn of_split(nfa: &Nfa, behavior: Behavior, classes: usize) -> Result<Guesses, String> {
        let start = Guess { within: Within::Nothing, must_fail: Vec::new() };
        let may_end = |guess: &Guess| {
            let is_complete = match &guess.within {
                Within::Match(threads) => nfa.advance(threads, None).matched,
                Within::Nothing | Within::Gap => true,
            };
            is_complete && !nfa.advance(&guess.must_fail, None).matched
        };
        let (guesses, possible) = explore(start, classes, |guess, class| guess.step(nfa, behavior, class), may_end)?;
        if behavior == Behavior::MatchesOnly && possible.iter().any(|guess| guess.within == Within::Gap) {
            return Err("the removal of unmatched text".into());
        }
        Ok(guesses)
    }

    /// Cuts as `self` does, and then each piece as `next` does. To `next`, each piece is a whole text.
    pub fn then(&self, next: &Guesses) -> Result<Guesses, String> {
        let step = |&(outer, inner): &(usize, usize), class| {
            let mut edges = Vec::new();
            for first in self.edges(outer, class).iter().filter(|first| !first.cuts || next.may_end[inner]) {
                for second in next.edges(if first.cuts { START } else { inner }, class) {
                    edges.push(Edge { to: (first.to, second.to), cuts: first.cuts || second.cuts });
                }
            }
            edges
        };
        let may_end = |&(outer, inner): &(usize, usize)| self.may_end[outer] && next.may_end[inner];
        Ok(explore((START, START), self.classes, step, may_end)?.0)
    }
}

impl Guess {
    fn step(&self, nfa: &Nfa, behavior: Behavior, class: usize) -> Vec<Edge<Guess>> {
        let failing = nfa.advance(&self.must_fail, Some(class));
        if failing.matched {
            return Vec::new();
        }
        let (mut must_fail, mut edges) = (failing.threads, Vec::new());
        let mut guess = |within, must_fail: &[Thread], cuts| {
            let mut must_fail = must_fail.to_vec();
            must_fail.sort_unstable();
            must_fail.dedup();
            edges.push(Edge { to: Guess { within, must_fail }, cuts });
        };
        if let Within::Match(threads) = &self.within {
            // Either the match goes on, or it ends here and every thread that is preferred to it must fail.
            let longer = nfa.advance(threads, Some(class));
            if !longer.threads.is_empty() {
                guess(Within::Match(longer.threads.clone()), &must_fail, false);
            }
            if !longer.matched {
                return edges;
            }
            must_fail.extend(longer.threads);
        }
        // Either a match starts here, or the character is in a gap and every thread that starts here must fail.
        let starting = nfa.advance(&[nfa.start], Some(class)).threads;
        if !starting.is_empty() {
            guess(Within::Match(starting.clone()), &must_fail, self.cuts_before(true, behavior));
        }
        must_fail.extend(starting);
        guess(Within::Gap, &must_fail, self.cuts_before(false, behavior));
        edges
    }

    /// Whether there is a cut before a new match, or else before a character of a gap.
    fn cuts_before(&self, is_match: bool, behavior: Behavior) -> bool {
        let after_match = matches!(self.within, Within::Match(_));
        match behavior {
            Behavior::Isolated | Behavior::MatchesOnly => after_match || is_match,
            Behavior::MergedWithPrevious => after_match,
            Behavior::MergedWithNext => is_match,
            Behavior::Contiguous => after_match != is_match,
        }
    }
}

/// Numbers the states that `start` leads to. Also returns those that are on the right path for some text.
fn explore<S: Clone + Eq + Hash>(
    start: S,
    classes: usize,
    step: impl Fn(&S, usize) -> Vec<Edge<S>>,
    may_end: impl Fn(&S) -> bool,
) -> Result<(Guesses, Vec<S>), String> {
    let mut states = Numbering::starting_with(start);
    let mut edges: Vec<Vec<Edge>> = Vec::new();
    while let Some(state) = states.items().get(edges.len() / classes).cloned() {
        for class in 0..classes {
            let numbered =
                step(&state, class).into_iter().map(|Edge { to, cuts }| Edge { to: states.number(to), cuts });
            edges.push(numbered.collect());
        }
        if states.items().len() > MAX_GUESSES {
            return Err(TOO_COMPLEX.into());
        }
    }
    let may_end: Vec<bool> = states.items().iter().map(may_end).collect();

    // Dropping a doomed guess at once is what lets most cuts be made without delay.
    let mut sources = vec![Vec::new(); may_end.len()];
    for (index, edges) in edges.iter().enumerate() {
        edges.iter().for_each(|edge| sources[edge.to].push(index / classes));
    }
    let mut is_possible = vec![false; may_end.len()];
    let mut stack: Vec<usize> = (0..may_end.len()).filter(|&state| may_end[state]).collect();
    while let Some(state) = stack.pop() {
        if !std::mem::replace(&mut is_possible[state], true) {
            stack.extend(&sources[state]);
        }
    }
    edges.iter_mut().for_each(|edges| edges.retain(|edge| is_possible[edge.to]));
    let possible = states.items().iter().zip(is_possible).filter(|(_, possible)| *possible).map(|(state, _)| state);
    Ok((Guesses { classes, edges, may_end }, possible.cloned().collect()))
}
