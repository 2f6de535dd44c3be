//! Picks the values of the plan's inputs out of a line, in one pass over its members.

use smallvec::SmallVec;

use super::keys::KeyIndex;
use super::parse::{Members, Value};
use super::value::Json;
use crate::plan::{Plan, Renames};

#[derive(Clone, Copy)]
pub(super) enum Selected<'a> {
    Absent,
    Value(Value<'a>),
    /// The first `depth` keys of the path lead to `parent`, which has no keys of its own.
    NotInObject {
        parent: Json<'a>,
        depth: usize,
    },
}

/// What a line has for each input.
pub(super) type Selection<'a> = SmallVec<[Selected<'a>; 16]>;

/// The paths of the plan's inputs, as a tree.
#[derive(Default)]
pub(super) struct Selector {
    keys: KeyIndex,
    /// One for each of `keys`.
    children: Vec<Selector>,
    /// The indices of the inputs whose path ends here, and of those whose path goes on.
    here: Vec<usize>,
    below: Vec<usize>,
}

impl Selector {
    pub fn new(plan: &Plan) -> Self {
        let mut root = Self::default();
        for (index, column) in plan.inputs.iter().enumerate() {
            if plan.leaves_unread(column.id) {
                // It has its place in a selection, but no key leads to it.
                root.below.push(index);
                continue;
            }
            let end = column.path.iter().fold(&mut root, |parent, key| {
                parent.below.push(index);
                let position = parent.keys.find(key, &mut 0).unwrap_or_else(|| {
                    parent.children.push(Self::default());
                    parent.keys.push(key)
                });
                &mut parent.children[position]
            });
            end.here.push(index);
        }
        root
    }

    /// Fills `selected`, which is empty, and returns whether the line has other keys too. If a key is repeated, its
    /// last value counts.
    pub fn select<'a>(&self, members: Members<'a>, renames: &Renames, selected: &mut Selection<'a>) -> bool {
        selected.resize(self.below.len(), Selected::Absent);
        let (mut likely, mut has_other_keys) = (0, false);
        for (key, value) in members {
            let name = renames.apply(key);
            // Exports of mixed sources have both names in every line, with a null under one of them.
            let is_overruled = value.json == Json::Null
                && renames.0.values().any(|new| new == name)
                && members
                    .into_iter()
                    .any(|(other, value)| other != key && value.json != Json::Null && renames.apply(other) == name);
            match self.keys.find(name, &mut likely) {
                Some(_) if is_overruled => {}
                Some(position) => self.children[position].fill(value, 1, selected),
                None => has_other_keys = true,
            }
        }
        has_other_keys
    }

    #[inline]
    fn fill<'a>(&self, value: Value<'a>, depth: usize, selected: &mut [Selected<'a>]) {
        self.here.iter().for_each(|&index| selected[index] = Selected::Value(value));
        if !self.below.is_empty() {
            self.fill_below(value, depth, selected);
        }
    }

    fn fill_below<'a>(&self, value: Value<'a>, depth: usize, selected: &mut [Selected<'a>]) {
        let within = match value.json {
            Json::Null | Json::Object(_) => Selected::Absent,
            parent => Selected::NotInObject { parent, depth },
        };
        self.below.iter().for_each(|&index| selected[index] = within);
        if let Json::Object(_) = value.json {
            let mut likely = 0;
            value.for_each_child(|key, value| {
                if let Some(position) = self.keys.find(key, &mut likely) {
                    self.children[position].fill(value, depth + 1, selected);
                }
            });
        }
    }
}
