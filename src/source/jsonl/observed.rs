//! A summary of the JSON values under each key, from which their types are inferred.

use foldhash::HashMap;

use super::parse::{Members, Value};
use super::value::Json;
use crate::batch::import::FieldUse;
use crate::plan::InputRules;

/// An object with more keys than this is taken for a map, whose keys are data. A row may not have more.
pub(super) const MAX_KEYS: usize = 1024;

/// What lies deeper than this is kept as JSON text.
const MAX_DEPTH: usize = 24;

/// The memory that one summary may take, and about what a key takes of it beside its name. Keys that are data can nest,
/// so the limit on each object does not bound their number.
const MAX_BYTES: usize = 8 << 20;
const KEY_BYTES: usize = 640;

pub(super) fn too_many_keys() -> String {
    format!("its lines have more than {MAX_KEYS} different keys")
}

/// The summary of some rows.
#[derive(Default)]
pub struct ObservedRows {
    pub(super) row: Observed,
    room: Room,
}

/// The memory that is left for further keys.
struct Room {
    bytes: usize,
    is_used_up: bool,
}

impl Default for Room {
    fn default() -> Self {
        Self { bytes: MAX_BYTES, is_used_up: false }
    }
}

impl ObservedRows {
    pub(super) fn within(max_bytes: usize) -> Self {
        Self { row: Observed::default(), room: Room { bytes: max_bytes.min(MAX_BYTES), is_used_up: false } }
    }

    /// Whether keys were left out for lack of memory.
    pub fn is_full(&self) -> bool {
        self.room.is_used_up
    }

    pub(super) fn add(&mut self, members: Members, rules: &InputRules) {
        self.row.counts[Kind::Object as usize] += 1;
        for (key, value) in members {
            let name = rules.renames.apply(key);
            // A row's own keys do not count towards the memory, so that no nested ones can crowd them out.
            if rules.needs(name)
                && let Some(values) = self.row.keys.entry(name, 1, &mut Room::default())
            {
                values.add(value, 0, &mut self.room);
            }
        }
    }

    /// Leaves out the values that `pins` convert.
    pub fn merge(&mut self, other: &Self, pins: FieldUse) {
        self.row.counts[Kind::Object as usize] += other.row.count(Kind::Object);
        for (key, theirs) in other.row.keys.unpinned(pins) {
            if let Some(values) = self.row.keys.entry(key, 0, &mut Room::default()) {
                values.merge(theirs, pins.child(key), &mut self.room);
            }
        }
    }

    /// Whether any row had this key and these keys within it, or a limit has left out keys on the way.
    pub fn may_have(&self, path: &[String]) -> bool {
        let found = path.iter().try_fold(&self.row, |parent, key| parent.keys.get(key).ok_or(parent.keys.has_more));
        found.err().unwrap_or(true)
    }

    pub fn is_empty(&self) -> bool {
        self.row.is_empty()
    }
}

/// In the order in which a tie for the most common is decided.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    String,
    Number,
    Array,
    Bool,
    Object,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::String, Self::Number, Self::Array, Self::Bool, Self::Object];
}

/// The values under one key, or among the items of one list.
#[derive(Default)]
pub(super) struct Observed {
    /// By [`Kind`]. `NaN` is counted apart, since among strings it stands for null.
    counts: [u64; Kind::ALL.len()],
    pub nans: u64,
    pub numbers: Numbers,
    pub items: Option<Box<Observed>>,
    pub keys: Keys,
}

impl Observed {
    pub fn count(&self, kind: Kind) -> u64 {
        self.counts[kind as usize]
    }

    /// Whether all values were null.
    pub fn is_empty(&self) -> bool {
        self.nans == 0 && self.counts == [0; Kind::ALL.len()]
    }

    fn add(&mut self, parsed: Value, depth: usize, room: &mut Room) {
        let value = parsed.json;
        let kind = match value {
            Json::Null => return,
            _ if value == Json::NAN => return self.nans += 1,
            Json::True | Json::False => Kind::Bool,
            Json::String(_) => Kind::String,
            Json::Integer(_) | Json::Float(_) => {
                self.numbers.add(value);
                Kind::Number
            }
            _ if depth == MAX_DEPTH => {
                self.keys.has_more = true;
                Kind::Object
            }
            Json::Array(_) => {
                let items = self.items(room);
                parsed.for_each_child(|_, item| items.add(item, depth + 1, room));
                Kind::Array
            }
            Json::Object(_) => {
                parsed.for_each_child(|key, value| {
                    if let Some(values) = self.keys.entry(key, 1, room) {
                        values.add(value, depth + 1, room);
                    }
                });
                Kind::Object
            }
        };
        self.counts[kind as usize] += 1;
    }

    fn merge(&mut self, other: &Self, pins: FieldUse, room: &mut Room) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self.nans += other.nans;
        self.numbers.merge(&other.numbers);
        if let Some(items) = &other.items {
            self.items(room).merge(items, pins, room);
        }
        self.keys.members += other.keys.members;
        self.keys.has_more |= other.keys.has_more;
        for (key, theirs) in other.keys.unpinned(pins) {
            if let Some(values) = self.keys.entry(key, 0, room) {
                values.merge(theirs, pins.child(key), room);
            }
        }
    }

    fn items(&mut self, room: &mut Room) -> &mut Self {
        self.items.get_or_insert_with(|| {
            room.bytes = room.bytes.saturating_sub(KEY_BYTES);
            Box::default()
        })
    }
}

/// The keys of objects, in the order that they first appear.
#[derive(Default)]
pub(super) struct Keys {
    pub seen: Vec<(String, Box<Observed>)>,
    index: HashMap<String, usize>,
    /// The number of members in all the objects together.
    pub members: u64,
    /// Whether a limit has left some keys out.
    pub has_more: bool,
}

impl Keys {
    pub fn get(&self, key: &str) -> Option<&Observed> {
        self.index.get(key).map(|&index| &*self.seen[index].1)
    }

    fn unpinned(&self, pins: FieldUse) -> impl Iterator<Item = &(String, Box<Observed>)> {
        self.seen.iter().filter(move |(key, _)| !pins.child(key).is_pinned())
    }

    fn entry(&mut self, key: &str, members: u64, room: &mut Room) -> Option<&mut Observed> {
        self.members += members;
        if let Some(&index) = self.index.get(key) {
            return Some(&mut self.seen[index].1);
        }
        let bytes = KEY_BYTES + 2 * key.len();
        room.is_used_up |= bytes > room.bytes;
        if self.seen.len() == MAX_KEYS || bytes > room.bytes {
            self.has_more = true;
            return None;
        }
        room.bytes -= bytes;
        self.index.insert(key.to_owned(), self.seen.len());
        self.seen.push((key.to_owned(), Box::default()));
        self.seen.last_mut().map(|(_, values)| &mut **values)
    }
}

#[derive(Default)]
pub(super) struct Numbers {
    /// The range of the whole numbers, widened to include 0.
    pub min: i128,
    pub max: i128,
    /// Whether any was not a whole number of up to 128 bits.
    pub has_other: bool,
    /// Whether any was written as a float, as even `3.0` is.
    pub has_float: bool,
    /// Whether any was an integer that a float would round.
    pub has_inexact: bool,
}

impl Numbers {
    fn add(&mut self, number: Json) {
        match number.integer::<i128>() {
            Some(whole) => (self.min, self.max) = (self.min.min(whole), self.max.max(whole)),
            None => self.has_other = true,
        }
        match number {
            Json::Integer(_) => self.has_inexact = self.has_inexact || number.float().is_none(),
            _ => self.has_float = true,
        }
    }

    fn merge(&mut self, other: &Self) {
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        self.has_other |= other.has_other;
        self.has_float |= other.has_float;
        self.has_inexact |= other.has_inexact;
    }
}
