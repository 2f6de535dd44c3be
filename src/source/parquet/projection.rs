//! The leaf columns that a plan needs from one file, and the types that they are decoded as.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields};
use parquet::basic::Type as PhysicalType;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::footer::{self, Footer};
use crate::batch::import;
use crate::error::{BoxedError, Error, Result};
use crate::plan::{ColumnKind, InputColumn, Plan};
use crate::source::columns::{FileColumns, FoundColumn};
use crate::source::file::InputFile;
use crate::source::pages::DeclineCounter;
use crate::source::pages::header::PageHeader;
use crate::source::reader::ROW_OVERHEAD;
use crate::source::thrift::ThriftError;

/// How much of a page is read, in turn, to find its header. Statistics can make a header as long as two of the page's
/// strings.
const HEADER_READS: [u64; 4] = [1 << 10, 32 << 10, 1 << 20, 32 << 20];

pub(super) struct Projection {
    pub input: InputFile,
    pub footer: Footer,
    pub plan: Arc<Plan>,
    pub columns: FileColumns,
    /// The leaves that the plan needs, in order and once each. A *position* is an index of this.
    pub leaf_indices: Vec<usize>,
    /// The leaves of each of `plan.inputs`.
    input_leaves: Vec<Range<usize>>,
    /// The file's schema without the constraints that the general decoder would check: that strings are UTF-8, and that
    /// lists have a fixed size. Its checks can only fail a whole batch, while ours name the bad row.
    pub lenient_schema: SchemaDescriptor,
    pub lenient_fields: Fields,
    pub declines: DeclineCounter,
}

impl Projection {
    pub fn new(input: &InputFile, footer: Footer, plan: &Arc<Plan>) -> Result<Self> {
        let columns = FileColumns::find(input, &footer.fields_with_values(), plan)?;
        let first_leaves: Vec<usize> = footer.first_leaves().collect();
        let leaves = |(column, found): (&InputColumn, &Option<FoundColumn>)| match found {
            Some(found) => leaves_at(&footer.fields[found.index], &column.path[1..], first_leaves[found.index]),
            None => 0..0,
        };
        let input_leaves: Vec<_> = plan.inputs.iter().zip(&columns.found).map(leaves).collect();
        let mut leaf_indices: Vec<usize> = input_leaves.iter().cloned().flatten().collect();
        leaf_indices.sort_unstable();
        leaf_indices.dedup();

        let root = footer.metadata.file_metadata().schema_descr().root_schema_ptr();
        let root = without_strings(&root).map_err(|error| input.error_from(footer::describe(&error), error))?;
        let projection = Self {
            input: input.clone(),
            plan: plan.clone(),
            columns,
            leaf_indices,
            input_leaves,
            lenient_schema: SchemaDescriptor::new(root),
            lenient_fields: footer.fields.iter().map(|field| import::map_types(field, &lenient_type)).collect(),
            declines: DeclineCounter::default(),
            footer,
        };
        let leaves = (0..projection.footer.metadata.num_row_groups()).flat_map(|group| projection.leaves(group));
        let unsupported = leaves.filter_map(|leaf| Some(leaf.error(footer::unsupported(leaf.column)?))).next();
        unsupported.map_or(Ok(projection), Err)
    }

    pub fn rows(&self, row_group: usize) -> usize {
        self.footer.metadata.row_group(row_group).num_rows() as usize
    }

    /// The positions of the leaves of one of the plan's inputs.
    pub fn positions(&self, input: usize) -> Range<usize> {
        let leaves = &self.input_leaves[input];
        let start = self.leaf_indices.partition_point(|&index| index < leaves.start);
        start..start + leaves.len()
    }

    pub fn leaf(&self, row_group: usize, position: usize) -> Leaf<'_> {
        let column = self.footer.metadata.row_group(row_group).column(self.leaf_indices[position]);
        Leaf { input: &self.input, column, row_group, rows: self.rows(row_group) }
    }

    pub fn leaves(&self, row_group: usize) -> impl Iterator<Item = Leaf<'_>> {
        (0..self.leaf_indices.len()).map(move |position| self.leaf(row_group, position))
    }

    /// Whether a leaf's top-level column has a map anywhere in it.
    pub fn is_in_map(&self, position: usize) -> bool {
        let is_map = |field: &Field| matches!(field.data_type(), DataType::Map(..));
        let root = self.lenient_schema.get_column_root(self.leaf_indices[position]);
        self.footer.fields.find(root.name()).is_some_and(|(_, field)| import::any_field(field, &is_map))
    }

    /// A lower bound on the decoded size of a row group, from the footer alone.
    pub fn min_decoded_bytes(&self, row_group: usize) -> u64 {
        let overhead = self.row_overhead(row_group).saturating_mul(self.rows(row_group) as u64);
        self.leaves(row_group).map(|leaf| footer::uncompressed_bytes(leaf.column)).fold(overhead, u64::saturating_add)
    }

    /// The bytes that each row of a row group takes beside its stored values. This includes making a sparse Spark
    /// vector dense, at the largest `size` in the statistics.
    pub fn row_overhead(&self, row_group: usize) -> u64 {
        let dense_bytes = |(index, column): (usize, &InputColumn)| {
            let ColumnKind::Tensor(_) = self.plan.column(column.id).kind else { return None };
            let field = &self.columns.found[index].as_ref()?.field;
            let size = self.positions(index).start + import::spark_size_field(field)?;
            let Statistics::Int32(sizes) = self.leaf(row_group, size).column.statistics()? else { return None };
            Some(u64::try_from(*sizes.max_opt()?).ok()? * size_of::<f64>() as u64)
        };
        ROW_OVERHEAD + self.plan.inputs.iter().enumerate().filter_map(dense_bytes).sum::<u64>()
    }
}

/// One leaf column in one row group.
#[derive(Clone, Copy)]
pub(super) struct Leaf<'a> {
    pub input: &'a InputFile,
    pub column: &'a ColumnChunkMetaData,
    pub row_group: usize,
    pub rows: usize,
}

impl Leaf<'_> {
    pub fn header_at(&self, offset: u64) -> Result<PageHeader> {
        let end = footer::byte_range(self.column).end;
        for len in HEADER_READS {
            match PageHeader::parse(&self.input.object.read(offset..end.min(offset + len))?) {
                Ok(header) => return Ok(header),
                Err(ThriftError::Truncated) if offset + len < end => {}
                Err(_) => break,
            }
        }
        Err(self.damaged(format!("there is no page header at byte {offset}")))
    }

    /// `detail` is the rest of a sentence that starts "column `name`".
    pub fn error(&self, detail: impl Display) -> Error {
        self.input.error(format!("column `{}` {detail}", self.column.column_path().string()))
    }

    /// `cause` is a library's error, or our own text.
    pub fn damaged(&self, cause: impl Into<BoxedError>) -> Error {
        let (name, cause) = (self.column.column_path().string(), cause.into());
        let text = format!("column `{name}` is damaged in row group {}: {}", self.row_group, footer::describe(&cause));
        self.input.error_from(text, cause)
    }
}

/// The leaves under the field at `path` within `field`, whose own start at `first`. Parquet numbers them depth first.
fn leaves_at(field: &Field, path: &[String], first: usize) -> Range<usize> {
    let (DataType::Struct(children), [name, rest @ ..]) = (field.data_type(), path) else {
        return first..first + import::leaf_count(field);
    };
    let index = children.iter().position(|child| child.name() == name).unwrap_or(0);
    leaves_at(
        &children[index],
        rest,
        first + children[..index].iter().map(|child| import::leaf_count(child)).sum::<usize>(),
    )
}

/// The type that the general decoder produces for `data_type`. Strings become views, which point into the pages. They
/// copy nothing, do not expand a dictionary and have no 2 GiB limit.
fn lenient_type(data_type: DataType) -> DataType {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => DataType::BinaryView,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        // Narrow keys could not count the values of several row groups.
        DataType::Dictionary(_, values) => *values,
        DataType::FixedSizeList(item, _) => DataType::List(item),
        other => other,
    }
}

/// Removes the string annotations from a schema, so that its strings are decoded as bytes.
fn without_strings(node: &TypePtr) -> Result<TypePtr, ParquetError> {
    use parquet::basic::ConvertedType::{ENUM, JSON, UTF8};
    match node.as_ref() {
        Type::GroupType { basic_info, fields } => {
            let fields = fields.iter().map(without_strings).collect::<Result<_, _>>()?;
            Ok(Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields }))
        }
        Type::PrimitiveType { basic_info, .. } if matches!(basic_info.converted_type(), UTF8 | JSON | ENUM) => {
            let bytes = Type::primitive_type_builder(basic_info.name(), PhysicalType::BYTE_ARRAY);
            let id = basic_info.has_id().then(|| basic_info.id());
            bytes.with_repetition(basic_info.repetition()).with_id(id).build().map(Arc::new)
        }
        Type::PrimitiveType { .. } => Ok(node.clone()),
    }
}
