//! Interned strings, for what many rows or commit records have in common, such as the reason for dropping a row.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::ops::Deref;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Each distinct text is allocated once and never freed, so use this only for fields that have few distinct values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(transparent)]
pub struct Interned(&'static str);

impl Interned {
    pub fn new(text: &str) -> Self {
        static TEXTS: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
        let mut texts = TEXTS.lock();
        if let Some(known) = texts.get(text) {
            return Self(known);
        }
        let text: &'static str = text.to_owned().leak();
        texts.insert(text);
        Self(text)
    }

    pub fn as_str(self) -> &'static str {
        self.0
    }
}

impl<'de> Deserialize<'de> for Interned {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self::new(&text))
    }
}

impl Deref for Interned {
    type Target = str;

    fn deref(&self) -> &str {
        self.0
    }
}

impl AsRef<str> for Interned {
    fn as_ref(&self) -> &str {
        self.0
    }
}

impl Display for Interned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}
