//! Picks the values of the plan's inputs out of a line, in one pass over its members.

use foldhash::HashMap;

use super::parse::{self, Json, Member};
use crate::plan::{Plan, Renames};

#[derive(Clone, Copy)]
pub(super) enum Selected<'a> {
    Absent,
    Value(Json<'a>),
    /// The first `depth` keys of the path lead to `parent`, which has no keys of its own.
    NotInObject {
        parent: Json<'a>,
        depth: usize,
    },
}

/// The paths of the plan's inputs, as a tree.
#[derive(Default)]
pub(super) struct Selector {
    keys: HashMap<String, Selector>,
    /// The indices of the inputs whose path ends here, and of those whose path goes on.
    here: Vec<usize>,
    below: Vec<usize>,
}

impl Selector {
    pub fn new(plan: &Plan) -> Self {
        let mut root = Self::default();
        for (index, column) in plan.inputs.iter().enumerate() {
            let end = column.path.iter().fold(&mut root, |parent, key| {
                parent.below.push(index);
                parent.keys.entry(key.clone()).or_default()
            });
            end.here.push(index);
        }
        root
    }

    /// What the line has for each input. If a key is repeated, its last value counts.
    pub fn select<'a>(&self, members: &[Member<'a>], renames: &Renames) -> Vec<Selected<'a>> {
        let mut selected = vec![Selected::Absent; self.below.len()];
        for (key, value) in members {
            let name = renames.apply(key);
            // Exports of mixed sources have both names in every line, with a null under one of them.
            let is_overruled = *value == Json::Null
                && renames.0.values().any(|new| new == name)
                && members
                    .iter()
                    .any(|(other, value)| other != key && *value != Json::Null && renames.apply(other) == name);
            if let Some(child) = self.keys.get(name).filter(|_| !is_overruled) {
                child.fill(*value, 1, &mut selected);
            }
        }
        selected
    }

    fn fill<'a>(&self, value: Json<'a>, depth: usize, selected: &mut [Selected<'a>]) {
        self.here.iter().for_each(|&index| selected[index] = Selected::Value(value));
        let within = match value {
            Json::Null | Json::Object(_) => Selected::Absent,
            parent => Selected::NotInObject { parent, depth },
        };
        self.below.iter().for_each(|&index| selected[index] = within);
        if let (Json::Object(object), false) = (value, self.below.is_empty()) {
            for (key, value) in parse::members(object) {
                self.keys.get(key.as_ref()).inspect(|child| child.fill(value, depth + 1, selected));
            }
        }
    }
}
