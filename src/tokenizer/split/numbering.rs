//! Numbers the states of an automaton in the order in which they are reached.

use std::hash::Hash;

use foldhash::HashMap;

pub struct Numbering<T> {
    items: Vec<T>,
    numbers: HashMap<T, usize>,
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    pub fn starting_with(first: T) -> Self {
        Self { items: vec![first.clone()], numbers: HashMap::from_iter([(first, 0)]) }
    }

    /// Gives `item` the next number if it has none.
    pub fn number(&mut self, item: T) -> usize {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }

    pub fn find(&self, item: &T) -> Option<usize> {
        self.numbers.get(item).copied()
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }
}
