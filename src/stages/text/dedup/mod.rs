//! `dedup`: keeps one row of each cluster of duplicates, over all inputs.
//!
//! No batch can tell that by itself, so a job gives this stage passes of its own (`job/dedup/`). This module has what
//! they need of the pipeline: the [`settings`], the stage that computes each row's keys ([`sign`]), each row's
//! [`rank`] in its cluster, and the [`outputs`] that its verdict goes to.

mod outputs;
mod rank;
pub mod self_test;
mod settings;
mod sign;

use std::any::Any;

use arrow_array::cast::AsArray;
use twox_hash::XxHash3_128;

pub use self::outputs::{DedupOutputs, RowCluster};
use self::rank::Ranking;
use crate::batch::{Batch, ColumnId};
use crate::dedup::Method;
use crate::error::Result;
use crate::plan::{Placement, Plan, PlannedStage, Scope, Stage, Table, Verdicts};
use crate::sql::ScalarColumn;
use crate::store::Location;

const OP: &str = "dedup";

pub struct Dedup {
    pub method: Method,
    pub input: ColumnId,
    within: Option<ScalarColumn>,
    /// `None` keeps the first row.
    ranking: Option<Ranking>,
    pub outputs: DedupOutputs,
    /// The output folders of earlier jobs, each after its name as it was written.
    pub against: Vec<(String, Location)>,
}

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    let keys = ["op", "input", "method", "keep", "within", "cluster", "against"];
    table.allow_reported(&[&keys[..], &settings::MINHASH_KEYS, &Verdicts::KEYS].concat(), &["threshold"]);
    if table.has("threshold") {
        let hint = "`bands` and `band_size` set it: about (1 / bands)^(1 / band_size), which is 0.72 by default";
        table.unknown_key("threshold", hint.to_owned());
    }
    scope.keep_inputs();
    let input = Scope::name(table, "input").and_then(|name| scope.text(&name));
    let method = settings::method(table);
    let within = table.has("within").then(|| ScalarColumn::read(table, "within", scope));
    let (ranking, against) = (Ranking::read(table, scope), settings::against(table));
    let outputs = DedupOutputs::read(table, scope, OP)?;
    let within = within.map_or(Some(None), |column| column.map(Some))?;
    Some(Box::new(Dedup { method: method?, input: input?, within, ranking: ranking?, outputs, against: against? }))
}

impl Dedup {
    /// The plan's `dedup` stages, each with its index.
    pub fn all(plan: &Plan) -> Vec<(usize, &Self)> {
        let stages = plan.stages.iter().map(|planned| &*planned.stage as &dyn Any).enumerate();
        stages.filter_map(|(index, stage)| Some((index, stage.downcast_ref()?))).collect()
    }

    /// The stage that puts each row's keys in the column `keys`.
    pub fn signer(&self, keys: ColumnId) -> PlannedStage {
        let stage = sign::stage(self.method, self.input, keys);
        PlannedStage { op: OP, stage, reads: vec![self.input], writes: vec![keys] }
    }

    /// The column of `within` and its type. Two jobs' keys can match only if they agree in this.
    pub fn within(&self) -> Option<String> {
        self.within.as_ref().map(ScalarColumn::describe)
    }

    pub fn has_ranks(&self) -> bool {
        self.ranking.is_some()
    }

    /// The columns that [`Dedup::groups`] and [`Dedup::ranks`] read on the host.
    pub fn compared_columns(&self) -> impl Iterator<Item = ColumnId> {
        self.within.iter().chain(self.ranking.iter().map(|ranking| &ranking.column)).map(ScalarColumn::id)
    }

    /// With `within`, a hash of each row's value there, which is 0 for a null. Keys are XORed with it, so that rows of
    /// two groups have none in common.
    pub fn groups(&self, batch: &Batch) -> Result<Option<Vec<u128>>> {
        let Some(within) = &self.within else { return Ok(None) };
        let hash = |text: Option<&str>| match text {
            None => 0,
            Some("-0.0") if within.is_float() => XxHash3_128::oneshot(b"0.0"),
            Some(text) => XxHash3_128::oneshot(text.as_bytes()),
        };
        Ok(Some(within.texts(batch)?.as_string_view().iter().map(hash).collect()))
    }

    /// Unless `keep` is `"first"`, a byte string for each row. A cluster keeps the row that has the least.
    pub fn ranks(&self, batch: &Batch) -> Result<Option<arrow_array::LargeBinaryArray>> {
        self.ranking.as_ref().map(|ranking| ranking.ranks(batch)).transpose()
    }
}

impl Stage for Dedup {
    /// Only `preview` calls this. A sample holds few of a row's duplicates, so it takes each row for a cluster of one.
    /// The batch's file must have the name that a job gives that input.
    fn run(&self, batch: &mut Batch) -> Result<()> {
        let file = batch.origin().file.clone();
        self.outputs.put(batch, &file, |_| false, |_| None)
    }

    /// A row that has no keys is a cluster of one.
    fn skip(&self, batch: &mut Batch) -> Result<()> {
        self.run(batch)
    }

    fn verdicts(&self) -> Option<&Verdicts> {
        Some(&self.outputs.verdicts)
    }

    fn placement(&self) -> Placement {
        Placement::Host(String::new())
    }

    fn writes_labels(&self) -> bool {
        true
    }

    fn details(&self) -> Vec<(&'static str, String)> {
        vec![("method", self.method.to_string())]
    }
}
