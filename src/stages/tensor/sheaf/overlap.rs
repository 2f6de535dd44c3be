//! Which parts of which sections are compared.

use std::ops::Range;

use crate::limits::TENSOR_VALUES;
use crate::plan::{Item, Table, suggestion};
use crate::tensor::{Linear, weights};

const FORMS: &str = "use \"chain\", \"all\", \"cuts\", or a list of `[i, j]` and `{ pair = [i, j], … }`";

/// The discriminants are passed to kernels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pairing {
    /// One listed overlap, whose operands already start at the right places.
    Single,
    Chain,
    All,
    /// Each vector of one operand with the same vector of the other.
    InStep,
}

impl Pairing {
    pub fn count(self, sections: usize) -> usize {
        match self {
            Self::Single => 1,
            Self::Chain => sections.saturating_sub(1),
            Self::All => sections.saturating_mul(sections.saturating_sub(1)) / 2,
            Self::InStep => sections,
        }
    }

    pub fn pairs(self, sections: usize) -> impl Iterator<Item = (usize, usize)> {
        let (lefts, rights): (_, fn(usize, usize) -> Range<usize>) = match self {
            Self::Single => (1, |_, _| 0..1),
            Self::Chain => (sections.saturating_sub(1), |left, _| left + 1..left + 2),
            Self::All => (sections, |left, sections| left + 1..sections),
            Self::InStep => (sections, |left, _| left..left + 1),
        };
        (0..lefts).flat_map(move |left| rights(left, sections).map(move |right| (left, right)))
    }
}

pub enum Overlaps {
    /// Pairs of whole sections of one column, however many a row has.
    Pattern(Pairing),
    /// The means on either side of each cut of one column that leaves `min_sections` or more on both.
    Cuts {
        min_sections: usize,
    },
    Listed(Vec<Overlap>),
}

impl Overlaps {
    pub fn read(table: &Table) -> Option<Self> {
        let overlaps = Self::read_form(table)?;
        if table.has("min_sections") && !matches!(overlaps, Self::Cuts { .. }) {
            let title = "`min_sections` means nothing to these overlaps";
            table.mistake("min_sections", title, "it goes with `overlaps = \"cuts\"`");
        }
        Some(overlaps)
    }

    fn read_form(table: &Table) -> Option<Self> {
        match table.item("overlaps") {
            Some(item) if item.is_list() => {
                let overlaps: Vec<_> = item.list()?.iter().map(Overlap::read).collect();
                overlaps.into_iter().collect::<Option<_>>().map(Self::Listed)
            }
            Some(item) if !item.is_text() => {
                item.mistake("`overlaps` has a wrong value", FORMS);
                None
            }
            _ => match table.or("overlaps", "chain".to_owned()).as_str() {
                "chain" => Some(Self::Pattern(Pairing::Chain)),
                "all" => Some(Self::Pattern(Pairing::All)),
                "cuts" => match table.or("min_sections", 1u32) {
                    0 => {
                        table.mistake("min_sections", "`min_sections` cannot be 0", "use 1 or more");
                        None
                    }
                    least => Some(Self::Cuts { min_sections: least as usize }),
                },
                other => {
                    let hint = suggestion(other, ["chain", "all", "cuts"]).unwrap_or_else(|| FORMS.to_owned());
                    table.mistake("overlaps", format!("unknown overlaps `{other}`"), hint);
                    None
                }
            },
        }
    }

    /// Expands a pattern to a list, for sections that are separate columns.
    pub fn into_listed(self, sections: usize) -> Self {
        let Self::Pattern(pairing) = self else { return self };
        Self::Listed(pairing.pairs(sections).map(|(left, right)| Overlap::whole([left, right])).collect())
    }

    pub fn listed(&self) -> &[Overlap] {
        match self {
            Self::Pattern(_) | Self::Cuts { .. } => &[],
            Self::Listed(overlaps) => overlaps,
        }
    }

    pub fn count(&self, sections: usize) -> usize {
        match self {
            Self::Pattern(pairing) => pairing.count(sections),
            Self::Cuts { min_sections } => (sections + 1).saturating_sub(2 * min_sections),
            Self::Listed(overlaps) => overlaps.len(),
        }
    }
}

pub struct Overlap {
    pub sides: [Side; 2],
}

impl Overlap {
    fn whole(pair: [usize; 2]) -> Self {
        Self { sides: pair.map(|section| Side { section, selection: Selection::Whole, map: None }) }
    }

    fn read(item: &Item) -> Option<Self> {
        if !item.is_table() {
            return read_pair(item).map(Self::whole);
        }
        let table = item.table()?;
        table.allow(&["pair", "left", "right", "left_map", "right_map"]);
        let pair = table.required_item("pair").and_then(|item| read_pair(&item));
        let [i, j] = pair.unwrap_or_default();
        let (left, right) = (Side::read(&table, i, "left", "left_map"), Side::read(&table, j, "right", "right_map"));
        pair.and(Some(Self { sides: [left?, right?] }))
    }

    /// Checks the overlap against what is known of a row: how many `sections` it has, and each one's `width`.
    pub fn check(&self, sections: Option<usize>, width: impl Fn(usize) -> Option<usize>) -> Result<(), String> {
        let compared = |side: &Side| match sections {
            Some(count) if side.section >= count => {
                Err(format!("too few sections: expected {}, found {count}", side.section.saturating_add(1)))
            }
            _ => side.check(width(side.section)),
        };
        let [left, right] = &self.sides;
        let cause = match (compared(left), compared(right)) {
            (Err(cause), _) | (_, Err(cause)) => cause,
            (Ok(Some(a)), Ok(Some(b))) if a != b => format!("the sides differ in width: expected {a}, found {b}"),
            _ => return Ok(()),
        };
        Err(format!("in the overlap of sections {} and {}, {cause}", left.section, right.section))
    }
}

fn read_pair(item: &Item) -> Option<[usize; 2]> {
    let pair = item.get::<Vec<usize>>()?.try_into().ok();
    if pair.is_none() {
        item.mistake("an overlap is of two sections", "write their numbers, from 0, as in `[0, 1]`");
    }
    pair
}

/// The part of a section that an overlap compares.
pub enum Selection {
    Whole,
    Range(Range<usize>),
    /// The indices, and the smallest width of a section that has them all.
    Indices(Vec<u32>, usize),
}

impl Selection {
    fn read(item: &Item) -> Option<Self> {
        let selection = if item.is_text() {
            let text: String = item.get()?;
            let bounds = text.split_once("..").map(|(start, end)| (start.trim().parse(), end.trim().parse()));
            bounds
                .and_then(|(start, end)| Some(start.ok()?..end.ok()?))
                .filter(|range| range.start < range.end)
                .map(Self::Range)
        } else {
            let indices: Vec<u32> = item.get()?;
            indices.iter().copied().max().map(|last| Self::Indices(indices, last as usize + 1))
        };
        let selection = selection.filter(|selection| selection.min_width() <= TENSOR_VALUES);
        if selection.is_none() {
            item.mistake("this selects no values of a section", "use a range such as \"0..256\", or a list of indices");
        }
        selection
    }

    /// The smallest width of a section that has these values.
    fn min_width(&self) -> usize {
        match self {
            Self::Whole => 0,
            Self::Range(range) => range.end,
            Self::Indices(_, min_width) => *min_width,
        }
    }

    /// The number of values selected from a section of this width.
    pub fn len(&self, width: usize) -> usize {
        match self {
            Self::Whole => width,
            Self::Range(range) => range.len(),
            Self::Indices(indices, _) => indices.len(),
        }
    }

    /// Where selected value `i` is in the section.
    pub fn index(&self, i: usize) -> usize {
        self.indices().map_or(self.start() + i, |indices| indices[i] as usize)
    }

    pub fn start(&self) -> usize {
        if let Self::Range(range) = self { range.start } else { 0 }
    }

    pub fn indices(&self) -> Option<&[u32]> {
        if let Self::Indices(indices, _) = self { Some(indices) } else { None }
    }
}

/// One side of an overlap: `map · section[selection]`.
pub struct Side {
    pub section: usize,
    pub selection: Selection,
    pub map: Option<Linear>,
}

impl Side {
    fn read(table: &Table, section: usize, selection_key: &str, map_key: &str) -> Option<Self> {
        let selection = table.item(selection_key).map_or(Some(Selection::Whole), |item| Selection::read(&item));
        let load = |file: &weights::TensorFile| match Linear::load(file)? {
            map if map.has_bias() => Err("a map has no `bias`; apply this layer in a `gemm` stage".to_owned()),
            map => Ok(map),
        };
        let map = if table.has(map_key) { Some(weights::load(table, map_key, load)?) } else { None };
        Some(Self { section, selection: selection?, map })
    }

    /// Checks this side against its section's `width`, if known. Returns the number of values compared, if that
    /// follows.
    fn check(&self, width: Option<usize>) -> Result<Option<usize>, String> {
        let (section, min_width) = (self.section, self.selection.min_width());
        if let Some(width) = width.filter(|&width| width < min_width) {
            return Err(format!("section {section} has the wrong width: expected at least {min_width}, found {width}"));
        }
        let selected = if matches!(self.selection, Selection::Whole) { width } else { Some(self.selection.len(0)) };
        match (&self.map, selected) {
            (Some(map), Some(found)) if found != map.inputs => {
                Err(format!("section {section} gives its map the wrong width: expected {}, found {found}", map.inputs))
            }
            (Some(map), _) => Ok(Some(map.outputs)),
            (None, _) => Ok(selected),
        }
    }

    /// Whether the values compared are a contiguous range of the column, and so need no copy.
    pub fn is_in_place(&self) -> bool {
        self.map.is_none() && self.selection.indices().is_none()
    }
}
