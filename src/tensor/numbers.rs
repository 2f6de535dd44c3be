//! A number for each row, which costs nothing for rows that all have one shape.

#[derive(Clone)]
pub enum RowNumbers {
    /// `first + index * step`, for `len` indices.
    Even {
        first: u32,
        step: u32,
        len: usize,
    },
    Listed(Vec<u32>),
}

impl RowNumbers {
    /// The numbers 0, `step`, 2 · `step`, …
    pub fn multiples(step: usize, len: usize) -> Self {
        Self::Even { first: 0, step: step as u32, len }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Even { len, .. } => *len,
            Self::Listed(numbers) => numbers.len(),
        }
    }

    pub fn get(&self, index: usize) -> u32 {
        match self {
            Self::Even { first, step, .. } => first + index as u32 * step,
            Self::Listed(numbers) => numbers[index],
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn sum(&self) -> usize {
        match *self {
            Self::Even { first, step: 0, len } => first as usize * len,
            _ => self.iter().map(|number| number as usize).sum(),
        }
    }

    /// The offsets of rows that have these lengths.
    pub fn prefix_sums(&self) -> Self {
        match *self {
            Self::Even { first, step: 0, len } => Self::multiples(first as usize, len + 1),
            _ => Self::Listed(offsets_from_lengths(self.iter().map(|length| length as usize))),
        }
    }

    /// Whether these are the first numbers of `other`, which has at least as many.
    pub fn is_prefix_of(&self, other: &Self) -> bool {
        // Two numbers decide an even series.
        let deciding = if let (Self::Even { .. }, Self::Even { .. }) = (self, other) { 2 } else { usize::MAX };
        self.iter().zip(other.iter()).take(deciding).all(|(ours, theirs)| ours == theirs)
    }
}

/// The prefix sums of `lengths`, starting with 0.
pub fn offsets_from_lengths(lengths: impl Iterator<Item = usize>) -> Vec<u32> {
    let mut sum = 0;
    let ends = lengths.map(|length| {
        sum += length as u32;
        sum
    });
    std::iter::once(0).chain(ends).collect()
}
