//! What the stages that drop rows share: the keys `name` and `flag`, and the reasons that rows are counted under.

use super::{ColumnKind, Located, Scope, Table};
use crate::batch::{Batch, ColumnId, HostColumn};
use crate::error::Result;
use crate::interned::Interned;

/// What a stage does with the rows that fail it.
#[derive(Clone)]
pub struct Verdicts {
    name: &'static str,
    /// One for each of the stage's rules.
    reasons: Vec<&'static str>,
    /// With this column the stage drops nothing, and writes the reasons there.
    flag: Option<ColumnId>,
}

impl Verdicts {
    /// The pipeline reads `only`, and the engine applies it.
    pub const KEYS: [&str; 3] = ["name", "flag", "only"];

    /// For a stage that has one rule. A row's reason is the stage's name.
    pub fn read(table: &Table, scope: &mut Scope, op: &str) -> Option<Self> {
        let name = table.or("name", op.to_owned());
        if name.trim().is_empty() {
            table.mistake("name", "`name` is empty", "give the reason that dropped rows are to be counted under");
        }
        let flag = table.item("flag").map(|item| {
            let column: Located<String> = item.located()?;
            scope.define(&column, ColumnKind::Text)
        });
        let name = Interned::new(&name).as_str();
        Some(Self { name, reasons: vec![name], flag: flag.map_or(Some(None), |id| id.map(Some))? })
    }

    /// For a stage that has several rules. A row's reason is `NAME.RULE`.
    pub fn with_rules(self, rules: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let reason = |rule: &str| Interned::new(&format!("{}.{rule}", self.name)).as_str();
        Self { reasons: rules.into_iter().map(|rule| reason(rule.as_ref())).collect(), ..self }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn flag(&self) -> Option<ColumnId> {
        self.flag
    }

    /// False if the stage only flags rows.
    pub fn drops_rows(&self) -> bool {
        self.flag.is_none()
    }

    /// Drops or flags the rows that fail. `failed_rule` is called in order for each row that is still kept, and gives
    /// the index of the rule that the row fails.
    pub fn apply(&self, batch: &mut Batch, mut failed_rule: impl FnMut(usize) -> Option<usize>) -> Result<()> {
        let reason = |(row, &is_kept): (usize, &bool)| Some(self.reasons[is_kept.then(|| failed_rule(row))??]);
        let reasons: Vec<Option<&'static str>> = batch.keep().iter().enumerate().map(reason).collect();
        if let Some(flag) = self.flag {
            batch.put_host(flag, HostColumn::from_strings(reasons)?);
            return Ok(());
        }
        for (row, reason) in reasons.into_iter().enumerate() {
            if let Some(reason) = reason {
                batch.drop_row(row, reason);
            }
        }
        Ok(())
    }
}
