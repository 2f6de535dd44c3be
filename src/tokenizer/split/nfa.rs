//! Thompson's automaton for one expression. Its *threads* are kept in the order in which a backtracking engine would
//! try them, as in Pike's VM.

use super::alphabet::Alphabet;
use super::syntax::Expr;

/// Real patterns have under a hundred.
const MAX_NODES: usize = 512;

/// The node that a thread has reached.
pub type Thread = u16;

const MATCH: Thread = 0;

/// `classes` has a bit for each class of the alphabet.
enum Node {
    Match,
    Char {
        classes: u128,
        next: Thread,
    },
    LookAhead {
        classes: u128,
        negated: bool,
        next: Thread,
    },
    /// The first is preferred.
    Fork(Vec<Thread>),
}

pub struct Nfa {
    nodes: Vec<Node>,
    pub start: Thread,
}

/// What some threads do at one position.
pub struct Advance {
    /// Whether one of them matches the text before the position. The less preferred ones are then dropped.
    pub matched: bool,
    /// Those that take the character at the position.
    pub threads: Vec<Thread>,
}

impl Nfa {
    pub fn new(expr: &Expr, alphabet: &Alphabet) -> Result<Nfa, String> {
        let mut nfa = Nfa { nodes: vec![Node::Match], start: MATCH };
        nfa.start =
            nfa.add(expr, MATCH, alphabet).ok_or(format!("over {MAX_NODES} parts, with repeats written out"))?;
        Ok(nfa)
    }

    /// Adds the nodes that match `expr` and go on to `next`, and returns the first.
    fn add(&mut self, expr: &Expr, next: Thread, alphabet: &Alphabet) -> Option<Thread> {
        match *expr {
            Expr::Char { set } => self.push(Node::Char { classes: alphabet.classes_of(set), next }),
            Expr::LookAhead { set, negated } => {
                self.push(Node::LookAhead { classes: alphabet.classes_of(set), negated, next })
            }
            Expr::Concat(ref parts) => parts.iter().try_rfold(next, |next, part| self.add(part, next, alphabet)),
            Expr::Alternation(ref choices) => {
                let firsts = choices.iter().map(|choice| self.add(choice, next, alphabet)).collect::<Option<_>>()?;
                self.push(Node::Fork(firsts))
            }
            Expr::Repeat { ref body, min, max: Some(max) } => {
                let optional = (min..max).try_fold(next, |rest, _| {
                    let first = self.add(body, rest, alphabet)?;
                    self.push(Node::Fork(vec![first, next]))
                })?;
                (0..min).try_fold(optional, |rest, _| self.add(body, rest, alphabet))
            }
            Expr::Repeat { ref body, min, max: None } => {
                let again = self.push(Node::Fork(Vec::new()))?;
                let first = self.add(body, again, alphabet)?;
                self.nodes[usize::from(again)] = Node::Fork(vec![first, next]);
                (1..min).try_fold(if min == 0 { again } else { first }, |rest, _| self.add(body, rest, alphabet))
            }
        }
    }

    fn push(&mut self, node: Node) -> Option<Thread> {
        self.nodes.push(node);
        (self.nodes.len() <= MAX_NODES).then_some(self.nodes.len() as Thread - 1)
    }

    /// Moves `threads` over a character of `class`, or to the end of the text if that is `None`.
    pub fn advance(&self, threads: &[Thread], class: Option<usize>) -> Advance {
        let is_next = |classes: u128| class.is_some_and(|class| classes >> class & 1 == 1);
        let mut seen = [false; MAX_NODES];
        let mut stack: Vec<Thread> = threads.iter().rev().copied().collect();
        let mut threads = Vec::new();
        while let Some(thread) = stack.pop() {
            if std::mem::replace(&mut seen[usize::from(thread)], true) {
                continue;
            }
            match self.nodes[usize::from(thread)] {
                Node::Match => return Advance { matched: true, threads },
                Node::Char { classes, next } if is_next(classes) && !threads.contains(&next) => threads.push(next),
                Node::LookAhead { classes, negated, next } if is_next(classes) != negated => stack.push(next),
                Node::Fork(ref choices) => stack.extend(choices.iter().rev()),
                Node::Char { .. } | Node::LookAhead { .. } => {}
            }
        }
        Advance { matched: false, threads }
    }
}
