//! Reads the text of a few rows from a job's inputs, with a limit on the work that each may take.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indicatif::DecimalBytes;
use rayon::prelude::*;

use crate::batch::import::parse_type;
use crate::batch::{ColumnId, DeclaredTensor};
use crate::error::Result;
use crate::gpu::HostPool;
use crate::job::{Duplicates, ExampleInput, Manifest, RowName, SourceColumn};
use crate::memory::MIB;
use crate::plan::{ColumnInfo, ColumnKind, InputColumn, InputTable, Plan, Settings};
use crate::source::{self, LoadOptions, Reader};
use crate::store::{Entry, Location};

const TEXT: ColumnId = ColumnId(0);
/// It is small, so that little is decoded beside the wanted row.
const BATCH_BYTES: usize = 256 << 10;
/// How far into a stream or a remote row group a row may be. All before it has to be decompressed or requested.
const MAX_SKIPPED_BYTES: usize = 64 * MIB;
/// The same for a local row group, whose pages are skipped by their headers.
const MAX_SKIPPED_PAGE_BYTES: usize = 1024 * MIB;
/// The shingles of a longer row would take seconds to compare.
const MAX_ROW_BYTES: usize = 8 * MIB;

/// A row's text, or why it is not at hand.
type RowText = Result<String, String>;

/// By input name. A file has either its wanted rows, or one reason for all of them.
pub struct InputTexts<'a>(BTreeMap<&'a str, Result<BTreeMap<u64, RowText>, String>>);

impl<'a> InputTexts<'a> {
    /// `read_all` lifts the limits.
    pub fn read(
        rows: impl Iterator<Item = &'a RowName>,
        stage: &Duplicates,
        manifest: &Manifest,
        read_all: bool,
    ) -> Self {
        let mut wanted: BTreeMap<&str, BTreeSet<u64>> = BTreeMap::new();
        rows.for_each(|name| _ = wanted.entry(&name.file).or_default().insert(name.row));
        let read = |name: &str, rows: &BTreeSet<u64>| {
            let no_source = || format!("an earlier stage made `{}`, and not from one text column", stage.input);
            let plan = stage.source.as_ref().and_then(|source| text_plan(source, name, &manifest.settings));
            let plan = &plan.ok_or_else(no_source)?;
            let input = manifest.example_inputs.get(name).ok_or("the manifest does not say where its file is")?;
            let file = find_unchanged(input)?;
            let texts = RowFinder { file: &file, plan, read_all }.read(rows);
            // A file that was replaced meanwhile may have given other rows, or an error that would mislead.
            find_unchanged(input).and(texts.map_err(|error| error.to_string()))
        };
        Self(wanted.into_par_iter().map(|(name, rows)| (name, read(name, &rows))).collect())
    }

    /// `name` must be among the rows that were to be read. The error says why it has no text.
    pub fn get(&self, name: &RowName) -> Result<&str, &str> {
        let rows = self.0[name.file.as_str()].as_ref().map_err(String::as_str)?;
        rows.get(&name.row).ok_or("its file has no such row")?.as_deref().map_err(String::as_str)
    }
}

/// A plan that reads only `source`, under the `rename` and `types` that the job has for `file`.
fn text_plan(SourceColumn { path, .. }: &SourceColumn, file: &str, settings: &Settings) -> Option<Arc<Plan>> {
    let named = file.split_once('/').map(|(table, _)| InputTable::settings_key(table));
    let table = named.filter(|table| settings.contains_key(&format!("{table}.name"))).unwrap_or("input".to_owned());
    let (name, field_name) = (path.join("."), path.last()?);
    let column = ColumnInfo { name: name.clone(), kind: ColumnKind::Text };
    let input = InputColumn { id: TEXT, path: path.clone(), declared: DeclaredTensor::default() };
    let mut plan = Plan::reading(vec![column], vec![input]);
    let string = |json: &String| serde_json::from_str::<String>(json).ok();
    let rename =
        |(key, new): (&String, _)| Some((key.strip_prefix(&format!("{table}.rename."))?.to_owned(), string(new)?));
    plan.input_rules.renames.0 = settings.iter().filter_map(rename).collect();
    let pinned = settings.get(&format!("{table}.types.{name}")).and_then(string);
    plan.input_rules.uses.entry(path).pinned = pinned.and_then(|pinned| parse_type(field_name, &pinned)).map(Arc::new);
    Some(Arc::new(plan))
}

fn find_unchanged(ExampleInput { location, identity }: &ExampleInput) -> Result<Entry, String> {
    match Location::parse(location).and_then(|location| location.lookup()) {
        Ok(Some(file)) if file.identity == *identity => Ok(file),
        Ok(Some(_)) => Err(format!("{location} has changed since the job read it")),
        Ok(None) => Err(format!("{location} is gone")),
        Err(error) => Err(error.to_string()),
    }
}

struct RowFinder<'a> {
    file: &'a Entry,
    plan: &'a Arc<Plan>,
    read_all: bool,
}

impl RowFinder<'_> {
    fn read(&self, rows: &BTreeSet<u64>) -> Result<BTreeMap<u64, RowText>> {
        let mut texts = BTreeMap::new();
        let Some(groups) = source::row_groups(self.file, self.plan)? else {
            // A format that has no row groups is one extent.
            for extent in source::split(self.file)? {
                let reader = source::open(self.file, &extent, self.plan)?;
                texts.extend(self.scan(reader, rows.iter().copied().collect(), MAX_SKIPPED_BYTES, "file")?);
            }
            return Ok(texts);
        };
        let is_local = matches!(self.file.location, Location::Local(_));
        let limit = if is_local { MAX_SKIPPED_PAGE_BYTES } else { MAX_SKIPPED_BYTES };
        for (index, group) in groups.sizes().into_iter().enumerate() {
            let wanted: Vec<u64> = rows.range(group.rows).copied().collect();
            if !wanted.is_empty() {
                texts.extend(self.scan(groups.open(index)?, wanted, limit, "row group")?);
            }
        }
        Ok(texts)
    }

    /// Reads on until it has the `wanted` rows, which ascend, or has passed `limit` bytes of the `place`.
    fn scan(
        &self,
        mut reader: Box<dyn Reader>,
        wanted: Vec<u64>,
        limit: usize,
        place: &str,
    ) -> Result<Vec<(u64, RowText)>> {
        let (pool, mut texts, mut passed) = (HostPool::new(BATCH_BYTES), Vec::new(), 0);
        while texts.len() < wanted.len() {
            let rest = &wanted[texts.len()..];
            if passed > limit && !self.read_all {
                let why = format!("it is over {} MiB into its {place}; --all reads that far", limit / MIB);
                texts.extend(rest.iter().map(|&row| (row, Err(why.clone()))));
                break;
            }
            let Some(raw) = reader.next(BATCH_BYTES)? else { break };
            // Arrow IPC also reads the columns that it does not decode.
            passed += raw.decoded_bytes().max(raw.stored_bytes() as usize);
            let here = &rest[..rest.partition_point(|&row| row < raw.rows().end)];
            if here.is_empty() {
                continue;
            }
            let column = raw.load(&LoadOptions { pool: &pool, on_device: &[] })?.host(TEXT)?;
            for &row in here {
                let index = (row - raw.rows().start) as usize;
                let text = column.layout.is_valid(index).then(|| column.text(index)).transpose()?;
                texts.push((row, self.keep(text)));
            }
        }
        Ok(texts)
    }

    fn keep(&self, text: Option<&str>) -> RowText {
        let text = text.ok_or("the input has no text there")?;
        if text.len() > MAX_ROW_BYTES && !self.read_all {
            return Err(format!("it has {} of text; --all compares such rows", DecimalBytes(text.len() as u64)));
        }
        Ok(text.to_owned())
    }
}
