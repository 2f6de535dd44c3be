//! What a pipeline does with each field of its input. That decides how far the field's type may be widened.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields};
use foldhash::HashMap;

use super::types::{list_item, map_children, with_item};

/// The fields that a pipeline names, as a tree. The root is the row.
#[derive(Clone, Default)]
pub struct FieldUses {
    children: HashMap<String, FieldUses>,
    /// Whether a stage computes on the field, or the sink packs it.
    pub is_computed_on: bool,
    /// Whether it is loaded as an Arrow array of exactly the planned type, to be written or compared.
    pub keeps_type: bool,
    /// The type that `types` gives it.
    pub pinned: Option<FieldRef>,
}

impl FieldUses {
    pub fn entry(&mut self, path: &[String]) -> &mut Self {
        path.iter().fold(self, |parent, name| parent.children.entry(name.clone()).or_default())
    }

    pub fn root(&self) -> FieldUse<'_> {
        FieldUse { node: Some(self), keeps_type: false, ..FieldUse::WRITTEN }
    }

    /// Names the fields that `other` names.
    pub fn add_names(&mut self, other: &Self) {
        other.children.iter().for_each(|(name, child)| self.children.entry(name.clone()).or_default().add_names(child));
    }

    /// Pins the fields that `other` pins.
    pub fn add_pins(&mut self, other: &Self) {
        self.pinned = other.pinned.clone().or(self.pinned.take());
        other.children.iter().for_each(|(name, child)| self.children.entry(name.clone()).or_default().add_pins(child));
    }
}

/// The use of one field. What holds for a struct or a list holds for everything within it.
#[derive(Clone, Copy)]
pub struct FieldUse<'a> {
    node: Option<&'a FieldUses>,
    is_computed_on: bool,
    keeps_type: bool,
    is_pinned: bool,
    heeds_pins: bool,
}

impl FieldUse<'_> {
    /// Every field is written, so each gets a type that holds all its values.
    pub const WRITTEN: Self =
        Self { node: None, is_computed_on: false, keeps_type: true, is_pinned: false, heeds_pins: true };

    /// Any field may go to a stage, so each keeps the kind of value that it has first or most often.
    pub const UNKNOWN: Self = Self { is_computed_on: true, ..Self::WRITTEN };

    pub fn child(self, name: &str) -> Self {
        let Some(node) = self.node.and_then(|node| node.children.get(name)) else { return Self { node: None, ..self } };
        Self {
            node: Some(node),
            is_computed_on: self.is_computed_on || node.is_computed_on,
            keeps_type: self.keeps_type || node.keeps_type,
            is_pinned: self.is_pinned || (self.heeds_pins && node.pinned.is_some()),
            ..self
        }
    }

    /// For merging types that have been pinned already. One `[[input]]`'s pin does not keep a column from being
    /// widened for another's values.
    pub fn after_pinning(self) -> Self {
        Self { is_pinned: false, heeds_pins: false, ..self }
    }

    pub fn at(self, path: &[String]) -> Self {
        path.iter().fold(self, |parent, name| parent.child(name))
    }

    /// Whether the pipeline names this field or one within it.
    pub fn is_named(self) -> bool {
        self.node.is_some()
    }

    pub fn is_computed_on(self) -> bool {
        self.is_computed_on
    }

    /// False if only stages read the field, and convert it themselves.
    pub fn keeps_type(self) -> bool {
        self.keeps_type || !self.is_computed_on
    }

    pub fn is_pinned(self) -> bool {
        self.is_pinned
    }

    /// A stage must see the values themselves, and JSON text has no fields that a pipeline could name.
    pub fn may_be_json(self) -> bool {
        !self.is_computed_on && !self.is_pinned && self.node.is_none_or(|node| node.children.is_empty())
    }

    /// `field`, with the pinned types in it.
    pub fn pin(self, field: &Field) -> Field {
        match self.node {
            Some(FieldUses { pinned: Some(pinned), .. }) => pinned.as_ref().clone(),
            Some(node) if !node.children.is_empty() => {
                map_children(field, &|child| Arc::new(self.child(child.name()).pin(child)))
            }
            _ => field.clone(),
        }
    }

    /// The fields of a row or a struct, with the pinned types in them.
    pub fn pin_all(self, fields: &Fields) -> Fields {
        fields.iter().map(|field| self.child(field.name()).pin(field)).collect()
    }

    /// Like [`FieldUse::pin_all`], but with only the pinned fields, and the structs and lists around them.
    pub fn only_pinned(self, fields: &Fields) -> Fields {
        fields.iter().filter_map(|field| self.child(field.name()).pinned_part(field)).collect()
    }

    fn pinned_part(self, field: &Field) -> Option<Field> {
        let data_type = match (&self.node?.pinned, field.data_type()) {
            (Some(pinned), _) => return Some(pinned.as_ref().clone()),
            (None, DataType::Struct(fields)) => {
                DataType::Struct(Some(self.only_pinned(fields)).filter(|pinned| !pinned.is_empty())?)
            }
            (None, list) => with_item(list, self.pinned_part(list_item(list)?.0)?.into()),
        };
        Some(field.clone().with_data_type(data_type))
    }
}
