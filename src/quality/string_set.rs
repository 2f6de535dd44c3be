//! A set of short strings, such as stop words, in an order that kernels can search too.

/// Sorted by length and then by bytes, with no string twice.
#[derive(Clone, PartialEq)]
pub struct StringSet {
    strings: Vec<String>,
    /// For each first byte, a bit for each length modulo 32 that a string has. Most searches end here.
    lengths: Box<[u32; 256]>,
}

impl StringSet {
    /// An empty string is left out.
    pub fn new(strings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut strings: Vec<String> = strings.into_iter().map(Into::into).filter(|text| !text.is_empty()).collect();
        strings.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        strings.dedup();
        let mut lengths = Box::new([0; 256]);
        strings.iter().for_each(|text| lengths[usize::from(text.as_bytes()[0])] |= 1 << (text.len() % 32));
        Self { strings, lengths }
    }

    pub fn strings(&self) -> &[String] {
        &self.strings
    }

    /// The bytes of the longest string.
    pub fn max_len(&self) -> usize {
        self.strings.last().map_or(0, String::len)
    }

    /// The index of `text` among [`StringSet::strings`].
    #[inline]
    pub fn find(&self, text: &[u8]) -> Option<usize> {
        if self.lengths[usize::from(*text.first()?)] >> (text.len() % 32) & 1 == 0 {
            return None;
        }
        let order = |other: &String| other.len().cmp(&text.len()).then_with(|| other.bytes().cmp(text.iter().copied()));
        self.strings.binary_search_by(order).ok()
    }

    pub fn has_suffix_of(&self, text: &str) -> bool {
        (1..=self.max_len().min(text.len())).any(|len| self.find(&text.as_bytes()[text.len() - len..]).is_some())
    }
}
