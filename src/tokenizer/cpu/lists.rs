//! Many short lists in one buffer. Pieces and their ids pass between the cache and the model in these.

/// Lists of ids or of BPE symbols. The `items` after the last of `ends` belong to a list that is still open.
#[derive(Default)]
pub struct IdLists {
    pub items: Vec<u32>,
    pub ends: Vec<usize>,
}

impl IdLists {
    pub fn clear(&mut self) {
        self.items.clear();
        self.ends.clear();
    }

    /// Ends the open list.
    pub fn close(&mut self) {
        self.ends.push(self.items.len());
    }

    /// Where the open list starts in `items`.
    pub fn open_start(&self) -> usize {
        start_of(&self.ends, self.ends.len())
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u32] {
        &self.items[start_of(&self.ends, index)..self.ends[index]]
    }
}

/// Like [`IdLists`], for strings.
#[derive(Default)]
pub struct StringList {
    pub text: String,
    ends: Vec<usize>,
}

impl StringList {
    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Ends the open string, unless it is empty.
    pub fn close(&mut self) {
        if self.text.len() > start_of(&self.ends, self.len()) {
            self.ends.push(self.text.len());
        }
    }

    #[inline]
    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.close();
    }

    #[inline]
    pub fn get(&self, index: usize) -> &str {
        &self.text[start_of(&self.ends, index)..self.ends[index]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|index| self.get(index))
    }
}

fn start_of(ends: &[usize], index: usize) -> usize {
    index.checked_sub(1).map_or(0, |previous| ends[previous])
}
