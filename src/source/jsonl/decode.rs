//! Decodes lines into the plan's columns.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, LargeBinaryArray};
use arrow_schema::{DataType, Field, Fields};

use super::block::{LineBlock, LineOverhead, VALUE_BYTES};
use super::builder::{self, Appended, ColumnBuilder, ValueError};
use super::parse::{Members, Parser};
use super::sample::LineSample;
use super::select::{Selected, Selection, Selector};
use super::value::Json;
use crate::batch::import::{self, FieldUse, RowError};
use crate::batch::{Batch, DType, HostColumn, Layout, MAX_VALUES, TensorType};
use crate::error::{Result, printable};
use crate::gpu::HostPool;
use crate::plan::{ColumnKind, InputColumn, Plan};
use crate::source::columns;

/// The lines in this fraction of a block show which column has most of its text.
const TRIAL_FRACTION: usize = 64;

pub(super) struct LineDecoder {
    pub plan: Arc<Plan>,
    selector: Selector,
    /// The Arrow field that each of the plan's inputs is built as.
    fields: Vec<Field>,
}

impl LineDecoder {
    /// A decoder for the file that starts with `sample`.
    pub fn new(plan: &Arc<Plan>, sample: &mut LineSample) -> Result<Self> {
        let sampled = match plan.inputs.iter().any(|column| column.declared.shape.is_some()) {
            true => sample.observe(&plan.input_rules, usize::MAX)?.fields(None, FieldUse::UNKNOWN),
            false => Fields::empty(),
        };
        let fields = plan.inputs.iter().map(|column| read_as(column, plan, &sampled)).collect();
        Ok(Self { plan: plan.clone(), selector: Selector::new(plan), fields })
    }

    /// What decoding a line takes beside its text. Every column gets a value, even if the line lacks its key.
    pub fn line_overhead(&self) -> LineOverhead {
        let fixed_bytes = self.fields.iter().map(builder::width).sum::<usize>() * VALUE_BYTES;
        let widest_item = self.fields.iter().map(widest_item).max().unwrap_or(0);
        LineOverhead { fixed_bytes: fixed_bytes.max(LineOverhead::MINIMAL.fixed_bytes), widest_item }
    }

    pub fn decode(&self, block: &LineBlock, batch: &mut Batch) -> Result<()> {
        let (mut builders, mut parser) = (self.builders(block.rows()), Parser::default());
        let (mut trial_bytes, mut pooled) = (Some(0), None);
        for (row, (number, line)) in block.lines().enumerate() {
            if let Some(bytes) = trial_bytes.take_if(|bytes| *bytes > block.bytes.len() / TRIAL_FRACTION) {
                pooled = self.pool_main_text(&mut builders, bytes, block.bytes.len(), batch.pool())?;
            }
            trial_bytes = trial_bytes.map(|bytes| bytes + line.map_or(0, <[u8]>::len));
            match parser.line(line).map(|members| self.append(members, &mut builders)) {
                Ok(Ok(())) => {}
                Ok(Err(error)) if self.is_drift(&error) => return Err(error.into_drift(&batch.origin().file, number)),
                Ok(Err(error)) => batch.mark_bad(row, error.error.reason, printable(&error.sentence())),
                Err(error) => {
                    builders.iter_mut().for_each(ColumnBuilder::append_null);
                    batch.mark_bad(row, error.reason, printable(&error.detail));
                }
            }
        }
        for (index, (column, builder)) in self.plan.inputs.iter().zip(builders).enumerate() {
            let (field, values) = builder.finish();
            if pooled == Some(index) {
                columns::put_decoded_text(column.id, into_text_column(values.as_binary()), batch);
            } else {
                columns::put(&field, &values, column, &self.plan, batch)?;
            }
        }
        Ok(())
    }

    /// Lets the largest text that a stage reads be unescaped straight into a pooled buffer, and returns its index. The
    /// buffer must be as large as the block, so this is not done for text that is a small part of it. Such text is
    /// copied once its size is known, as is that of a block whose trial has taken most of it.
    fn pool_main_text(
        &self,
        builders: &mut [ColumnBuilder],
        trial_bytes: usize,
        block_bytes: usize,
        pool: &HostPool,
    ) -> Result<Option<usize>> {
        let is_plain_text = |index: usize| {
            matches!(self.plan.column(self.plan.inputs[index].id).kind, ColumnKind::Text)
                && *self.fields[index].data_type() == DataType::Utf8
                && !import::is_json(&self.fields[index])
        };
        let candidates = builders.iter_mut().enumerate().filter(|(index, _)| is_plain_text(*index));
        let largest =
            candidates.filter_map(|(index, builder)| Some((index, builder.text()?))).max_by_key(|(_, text)| text.len());
        match largest {
            Some((index, text))
                if text.len() >= trial_bytes / 5 && (2 * trial_bytes..=MAX_VALUES).contains(&block_bytes) =>
            {
                text.move_to(pool, block_bytes).map(|()| Some(index))
            }
            _ => Ok(None),
        }
    }

    pub fn is_drift(&self, error: &ValueError) -> bool {
        error.is_drift && self.plan.input_rules.can_widen(&error.path)
    }

    pub fn select<'a>(&self, members: Members<'a>) -> Selection<'a> {
        let mut selected = Selection::new();
        self.selector.select(members, &self.plan.input_rules.renames, &mut selected);
        selected
    }

    pub fn builders(&self, rows: usize) -> Vec<ColumnBuilder<'_>> {
        let uses = self.plan.inputs.iter().map(|column| self.plan.input_rules.use_of(&column.path));
        self.fields.iter().zip(uses).map(|(field, uses)| ColumnBuilder::new(field, uses, rows)).collect()
    }

    /// Appends one value to every builder, even on an error.
    pub fn append(&self, members: Members, builders: &mut [ColumnBuilder]) -> Appended {
        let rules = &self.plan.input_rules;
        let mut selected = Selection::new();
        let has_other_keys = self.selector.select(members, &rules.renames, &mut selected);
        let keys = if has_other_keys || !rules.renames.0.is_empty() { self.check_keys(members) } else { Ok(()) };
        let appended = self.plan.inputs.iter().zip(builders).zip(&selected).map(|((column, builder), selected)| {
            let (value, depth) = match selected {
                Selected::Absent => (builder.append(&Json::Null.into()), 0),
                Selected::Value(value) => (builder.append(value), column.path.len()),
                &Selected::NotInObject { parent, depth } => {
                    builder.append_null();
                    let is_needed = self.plan.requires(column);
                    (if is_needed { Err(ValueError::mismatch(parent, "a struct", false)) } else { Ok(()) }, depth)
                }
            };
            value.or_else(|mut error| {
                error.path.splice(..0, column.path[..depth].iter().cloned());
                let is_harmless = self.plan.only_rejected.contains(&column.id) && !self.is_drift(&error);
                if is_harmless { Ok(()) } else { Err(error) }
            })
        });
        appended.fold(keys, ValueError::worse)
    }

    /// Finds a top-level value that no column would take.
    fn check_keys(&self, members: Members) -> Appended {
        let rules = &self.plan.input_rules;
        let keys = || members.filter(|(_, value)| value.json != Json::Null).map(|(key, _)| key);
        let lost = |detail, is_drift| {
            Err(Box::new(ValueError { path: Vec::new(), error: RowError::new("unknown_key", detail), is_drift }))
        };
        for (old, new) in rules.renames.0.iter().filter(|(old, _)| keys().any(|key| key == *old)) {
            if let Some(other) = keys().find(|key| key != old && rules.renames.apply(key) == new) {
                return lost(format!("it has both `{old}` and `{other}`, which `rename` gives one name"), false);
            }
        }
        let new = keys().map(|key| rules.renames.apply(key)).find(|key| rules.would_lose(key));
        new.map_or(Ok(()), |key| lost(columns::unexpected_column(key, rules), rules.may_add(key)))
    }
}

/// The strings need none of the import's checks: each line was valid UTF-8 within the limit, and so is what it
/// unescapes to.
fn into_text_column(strings: &LargeBinaryArray) -> HostColumn {
    let offsets = strings.offsets().iter().map(|&offset| offset as u32).collect();
    HostColumn::new(Layout::lists(offsets, strings.nulls().cloned()), DType::U8, strings.values().clone())
}

/// The most values that one item of any list in `field` takes, or 0 if it has no lists.
fn widest_item(field: &Field) -> usize {
    let own = import::list_item(field.data_type()).map_or(0, |(item, _)| builder::width(item));
    import::children(field.data_type()).into_iter().map(widest_item).fold(own, usize::max)
}

/// Chooses the field that a column is built as.
fn read_as(column: &InputColumn, plan: &Plan, sampled: &Fields) -> Field {
    let info = plan.column(column.id);
    match &info.kind {
        ColumnKind::Arrow(planned) => plan.input_rules.use_of(&column.path).pin(planned),
        ColumnKind::Stored { .. } => import::json_field(&info.name),
        ColumnKind::Tensor(planned) => {
            // With a declared shape, the lists may be flat or nested, and only the sample shows which.
            let found = sampled.find(&column.path[0]).and_then(|(_, top)| columns::find_within(top, &column.path[1..]));
            let stored = found.filter(|_| column.declared.shape.is_some());
            let lists = stored.map(|field| list_depth(field)).filter(|&lists| lists > 0).unwrap_or(planned.rank());
            let data_type = (0..lists).fold(number_type(planned), |item, _| DataType::new_list(item, true));
            Field::new(&info.name, data_type, true)
        }
        _ => plan.input_rules.use_of(&column.path).pin(&Field::new(&info.name, DataType::Utf8, true)),
    }
}

fn list_depth(field: &Field) -> usize {
    import::list_item(field.data_type()).map_or(0, |(item, _)| 1 + list_depth(item))
}

fn number_type(planned: &TensorType) -> DataType {
    match planned.dtype {
        DType::Bool => DataType::Boolean,
        DType::U64 => DataType::UInt64,
        float if float.is_float() => DataType::Float64,
        _ => DataType::Int64,
    }
}
