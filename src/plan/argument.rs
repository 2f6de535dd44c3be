//! A value of a pipeline file that is passed on to a user's function or template.

use std::fmt::{self, Display};

use super::table::{Item, Table};

/// Unlike in `toml::Value`, a table's keys keep the order in which they are written, since that may mean something.
pub enum Argument {
    /// Neither a list nor a table.
    Plain(toml::Value),
    List(Vec<Argument>),
    Table(Arguments),
}

pub type Arguments = Vec<(String, Argument)>;

impl Argument {
    /// It adds nothing to the settings.
    pub fn read_all(table: &Table) -> Option<Arguments> {
        let read = |key: &str| Some((key.to_owned(), Self::read(&table.item(key)?)?));
        // Every key is read, so that all their mistakes are reported.
        Vec::from_iter(table.keys_as_written().into_iter().map(read)).into_iter().collect()
    }

    fn read(item: &Item) -> Option<Self> {
        match item {
            _ if item.is_table() => Self::read_all(&item.table()?).map(Self::Table),
            _ if item.is_list() => item.list()?.iter().map(Self::read).collect::<Option<_>>().map(Self::List),
            _ => item.unrecorded().map(Self::Plain),
        }
    }
}

/// The form that the settings record, which must never change.
impl Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        match self {
            Self::Plain(toml::Value::String(text)) => f.write_str(&quoted(text)),
            Self::Plain(toml::Value::Float(number)) => write!(f, "{number:?}"),
            Self::Plain(other) => other.fmt(f),
            Self::List(items) => write!(f, "[{}]", Vec::from_iter(items.iter().map(Self::to_string)).join(",")),
            Self::Table(entries) => {
                let entries = entries.iter().map(|(key, value)| format!("{}:{value}", quoted(key)));
                write!(f, "{{{}}}", Vec::from_iter(entries).join(","))
            }
        }
    }
}
