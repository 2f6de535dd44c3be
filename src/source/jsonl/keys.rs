//! Finds which of a type's keys a member has.

use foldhash::HashMap;

#[derive(Default)]
pub(super) struct KeyIndex {
    keys: Vec<String>,
    positions: HashMap<String, usize>,
}

impl KeyIndex {
    /// Gives `key` the next position, and returns that.
    pub fn push(&mut self, key: &str) -> usize {
        self.positions.insert(key.to_owned(), self.keys.len());
        self.keys.push(key.to_owned());
        self.keys.len() - 1
    }

    /// Objects mostly have their keys in the type's order, so `likely` is tried before the key is hashed. It is left at
    /// the position after the one that is found.
    #[inline]
    pub fn find(&self, key: &str, likely: &mut usize) -> Option<usize> {
        let is_likely = self.keys.get(*likely).is_some_and(|known| known == key);
        let position = if is_likely { *likely } else { *self.positions.get(key)? };
        *likely = position + 1;
        Some(position)
    }
}
