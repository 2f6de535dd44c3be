//! `blocklist`: drops the rows whose value, or whose URL's domain, is in a list.
//!
//! [`list`] reads the file into a set. [`domain`] finds the host in a URL, and the domains in a line of the list.

mod domain;
mod list;

use arrow_schema::DataType;

use self::list::{EntryKind, List};
use crate::batch::{Batch, ColumnId, HostColumn, import};
use crate::error::{Error, Result};
use crate::plan::{ColumnKind, Placement, Scope, Stage, Table, Verdicts};

/// The counter of the values in which `by = "domain"` finds no host. Their rows are kept.
pub const URLS_WITHOUT_HOST: &str = "urls_without_host";

struct Blocklist {
    input: ColumnId,
    name: String,
    kind: EntryKind,
    /// Whether the user chose the kind.
    has_by: bool,
    list: List,
    verdicts: Verdicts,
}

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    table.allow(&[&["op", "input", "list", "by"][..], &Verdicts::KEYS].concat());
    scope.keep_inputs();
    let asked = table.choice("by", &[("exact", EntryKind::Text), ("domain", EntryKind::Domain)]);
    let input = input(table, scope, asked);
    let verdicts = Verdicts::read(table, scope, "blocklist");
    let kind = input.as_ref().map_or(asked, |(.., kind)| *kind);
    let list = List::load(table, kind)?;
    let (input, name, _) = input?;
    Some(Box::new(Blocklist { input, name, kind, has_by: table.has("by"), list, verdicts: verdicts? }))
}

/// The input column, its name, and the kind of entry that it is compared with.
fn input(table: &Table, scope: &mut Scope, asked: EntryKind) -> Option<(ColumnId, String, EntryKind)> {
    let name = Scope::name(table, "input")?;
    if scope.is_text(&name.value) {
        return Some((scope.text(&name)?, name.value, asked));
    }
    let id = scope.any(&name)?;
    let found = match &scope.column(id).kind {
        // A partition's strings are an Arrow array.
        ColumnKind::Arrow(field) if import::is_text(field) => return Some((id, name.value, asked)),
        ColumnKind::Arrow(field) => {
            if asked == EntryKind::Text && import::without_dictionary(field.data_type()).is_integer() {
                return Some((id, name.value, EntryKind::Integer));
            }
            import::type_name(field)
        }
        _ => "a stage's numbers".to_owned(),
    };
    let hint = match asked {
        EntryKind::Domain => "`by = \"domain\"` takes URLs, as text",
        _ => "a list is compared with text or whole numbers; `compute` can make text with CAST(… AS VARCHAR)",
    };
    table.mistake("input", format!("column `{}` holds {found}", name.value), hint);
    None
}

impl Blocklist {
    fn input_as_text(&self, batch: &mut Batch) -> Result<HostColumn> {
        if !batch.is_arrow(self.input) {
            return batch.host(self.input);
        }
        let strings = arrow_cast::cast(&batch.arrow(self.input)?, &DataType::Utf8);
        import::text(&strings.map_err(|error| Error::input(&batch.origin().file, error))?, &self.name, batch)
    }
}

impl Stage for Blocklist {
    fn run(&self, batch: &mut Batch) -> Result<()> {
        let column = self.input_as_text(batch)?;
        let (mut is_listed, mut without_host) = (vec![false; batch.rows()], 0);
        for row in (0..batch.rows()).filter(|&row| batch.keep()[row] && column.layout.is_valid(row)) {
            batch.cancel().check()?;
            let value = column.text(row)?;
            if self.kind != EntryKind::Domain {
                is_listed[row] = self.list.contains(value);
            } else if let Some(host) = domain::host_of(value) {
                is_listed[row] = domain::with_parents(&host).any(|domain| self.list.contains(domain));
            } else {
                without_host += 1;
            }
        }
        batch.count(URLS_WITHOUT_HOST, without_host);
        self.verdicts.apply(batch, |row| is_listed[row].then_some(0))
    }

    fn verdicts(&self) -> Option<&Verdicts> {
        Some(&self.verdicts)
    }

    fn placement(&self) -> Placement {
        Placement::Host("it reads one short value a row".to_owned())
    }

    fn warnings(&self) -> Vec<String> {
        let is_most = |entries: usize| 2 * entries > self.list.len();
        let what = match self.list.len() {
            0 => "has no entry, so no row is in it",
            _ if is_most(self.list.quoted) => "has quotes around its entries, and they are compared too",
            _ if is_most(self.list.domains) && !self.has_by => {
                "seems to hold domains, but is compared with whole values; set `by` to \"domain\", or to \"exact\" if that is meant"
            }
            _ => return Vec::new(),
        };
        vec![format!("the list of `{}` {what}", self.verdicts.name())]
    }

    fn details(&self) -> Vec<(&'static str, String)> {
        vec![("entries", self.list.len().to_string())]
    }
}
