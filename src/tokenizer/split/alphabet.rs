//! Groups the characters into *classes*. Two characters are of one class if every set has both or neither.

use regex_syntax::hir::ClassUnicode;

use super::numbering::Numbering;

/// The most sets, and the most classes. Each has a bit of a `u128`.
const MAX_BITS: usize = u128::BITS as usize;

const CODE_POINTS: usize = char::MAX as usize + 1;

/// The class of every code point, as ranges: each entry has the end of one, and its class.
#[derive(Debug, PartialEq, Eq)]
pub struct CharClasses(Vec<(usize, u8)>);

impl CharClasses {
    /// A table by code point, in which the classes are numbered from `first`.
    pub fn table(&self, first: u8) -> Vec<u8> {
        let mut table = Vec::with_capacity(CODE_POINTS);
        self.0.iter().for_each(|&(end, class)| table.resize(end, first + class));
        table
    }
}

pub struct Alphabet {
    classes: CharClasses,
    /// For each class, a bit for each set that has it.
    sets_by_class: Vec<u128>,
}

impl Alphabet {
    pub fn new(sets: &[ClassUnicode]) -> Result<Alphabet, String> {
        let too_many = || format!("over {MAX_BITS} kinds of character");
        if sets.len() > MAX_BITS {
            return Err(too_many());
        }
        // At each of these code points, one set starts or stops.
        let mut edges = vec![(CODE_POINTS, 0)];
        for (index, set) in sets.iter().enumerate() {
            let ends = set.iter().flat_map(|range| [range.start() as usize, range.end() as usize + 1]);
            edges.extend(ends.map(|at| (at, 1u128 << index)));
        }
        edges.sort_by_key(|&(at, _)| at);

        let (mut classes, mut ranges, mut inside) = (None, Vec::new(), 0);
        for here in edges.chunk_by(|a, b| a.0 == b.0) {
            if here[0].0 > 0 {
                let class = classes.get_or_insert_with(|| Numbering::starting_with(inside)).number(inside);
                if class >= MAX_BITS {
                    return Err(too_many());
                }
                ranges.push((here[0].0, class as u8));
            }
            here.iter().for_each(|&(_, set)| inside ^= set);
        }
        let sets_by_class = classes.expect("the last edge ends a range").items().to_vec();
        Ok(Alphabet { classes: CharClasses(ranges), sets_by_class })
    }

    pub fn len(&self) -> usize {
        self.sets_by_class.len()
    }

    /// A bit for each class that is in the set.
    pub fn classes_of(&self, set: usize) -> u128 {
        self.sets_by_class.iter().enumerate().map(|(class, sets)| (sets >> set & 1) << class).sum()
    }

    pub fn into_classes(self) -> CharClasses {
        self.classes
    }
}
