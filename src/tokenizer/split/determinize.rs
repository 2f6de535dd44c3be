//! Follows all of the [`Guesses`] at once, by the subset construction.
//!
//! While the guesses disagree about a cut, a mark holds its position. The cut is made once all remaining guesses have
//! it, and the mark is free again once all or none have it.

use super::guesses::{Guesses, START, TOO_COMPLEX};
use super::machine::{Actions, CUT_HERE, MARKS, Machine, State, Step, cut_mark, set_mark};
use super::numbering::Numbering;

/// The most guesses in all the sets together, which bounds the time. Real patterns have under a thousand.
const MAX_MEMBERS: usize = 1 << 13;

/// Each guess that is still open, in order, and the cuts that it has made and the machine has not.
type GuessSet = Vec<(usize, Actions)>;

/// The error names what stands in the way.
pub fn determinize(guesses: &Guesses) -> Result<Machine, String> {
    let mut sets: Numbering<GuessSet> = Numbering::starting_with(vec![(START, 0)]);
    let (mut states, mut members) = (Vec::new(), 0);
    while let Some(set) = sets.items().get(states.len()).cloned() {
        members += set.len();
        if members > MAX_MEMBERS {
            return Err(TOO_COMPLEX.into());
        }
        let steps = (0..guesses.classes).map(|class| {
            let (next, actions) = step(guesses, &set, class)?;
            Ok(Step { next: sets.number(next), actions })
        });
        let steps = steps.collect::<Result<_, String>>()?;
        let right_at_end = set.iter().find(|&&(guess, _)| guesses.may_end[guess]);
        let &(_, cuts_at_end) = right_at_end.expect("every text has one right path");
        states.push(State { steps, cuts_at_end, undecided: any_cuts(&set) });
    }
    Machine { states }.minimized().ok_or_else(|| TOO_COMPLEX.into())
}

fn step(guesses: &Guesses, set: &GuessSet, class: usize) -> Result<(GuessSet, Actions), String> {
    let mut next = GuessSet::new();
    for &(guess, cuts) in set {
        let edges = guesses.edges(guess, class).iter();
        next.extend(edges.map(|edge| (edge.to, if edge.cuts { cuts | CUT_HERE } else { cuts })));
    }
    next.sort_unstable();
    let mut actions = next.iter().fold(Actions::MAX, |agreed, &(_, cuts)| agreed & cuts);
    next.iter_mut().for_each(|(_, cuts)| *cuts &= !actions);

    let undecided = any_cuts(&next);
    if undecided & CUT_HERE != 0 {
        let free = (0..MARKS).find(|&mark| undecided & cut_mark(mark) == 0);
        let mark = free.ok_or_else(|| format!("more than {MARKS} cuts that wait for later text"))?;
        actions |= set_mark(mark);
        for (_, cuts) in next.iter_mut().filter(|(_, cuts)| cuts & CUT_HERE != 0) {
            *cuts ^= CUT_HERE | cut_mark(mark);
        }
    }
    Ok((next, actions))
}

fn any_cuts(set: &GuessSet) -> Actions {
    set.iter().fold(0, |any, &(_, cuts)| any | cuts)
}
