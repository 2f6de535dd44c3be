//! The leaf columns that a plan needs from one file, and the types that they are decoded as.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields};
use parquet::basic::Type as PhysicalType;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::footer::{self, Footer};
use crate::batch::import;
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::source::{Input, columns, pages};

pub(super) struct Projection {
    pub input: Input,
    pub footer: Footer,
    pub plan: Arc<Plan>,
    /// The leaves of each of `plan.inputs`.
    pub columns: Vec<Range<usize>>,
    /// All those leaves, in order and once each.
    pub leaves: Vec<usize>,
    /// The file's schema without what the stock decoder would check: that strings are UTF-8 and that lists have a
    /// fixed size. It can only fail a whole batch, while our own checks name the row.
    pub lenient_schema: SchemaDescriptor,
    pub lenient_fields: Fields,
    pub declines: pages::Declines,
}

impl Projection {
    pub fn new(input: &Input, footer: Footer, plan: &Arc<Plan>) -> Result<Self> {
        columns::check_fit(input, &footer.fields, plan)?;
        let columns: Vec<_> = plan.inputs.iter().map(|column| leaves_at(&footer.fields, &column.path)).collect();
        let mut leaves: Vec<usize> = columns.iter().cloned().flatten().collect();
        leaves.sort_unstable();
        leaves.dedup();

        let root = footer.metadata.file_metadata().schema_descr().root_schema_ptr();
        let root = without_strings(&root).map_err(|error| input.error(footer::cause(error)))?;
        let lenient = |field: &Field| field.clone().with_data_type(import::map_types(field.data_type(), &lenient_type));
        let projection = Self {
            input: input.clone(),
            plan: plan.clone(),
            columns,
            leaves,
            lenient_schema: SchemaDescriptor::new(root),
            lenient_fields: footer.fields.iter().map(|field| lenient(field)).collect(),
            declines: pages::Declines::default(),
            footer,
        };
        projection.check_support().map(|()| projection)
    }

    pub fn column(&self, row_group: usize, leaf: usize) -> &ColumnChunkMetaData {
        self.footer.metadata.row_group(row_group).column(leaf)
    }

    pub fn rows(&self, row_group: usize) -> usize {
        self.footer.metadata.row_group(row_group).num_rows() as usize
    }

    pub fn damaged(&self, row_group: usize, leaf: usize, cause: impl ToString) -> Error {
        let name = self.column(row_group, leaf).column_path().string();
        self.input.error(format!("column `{name}` is damaged in row group {row_group}: {}", footer::cause(cause)))
    }

    fn check_support(&self) -> Result<()> {
        let groups = self.footer.metadata.row_groups().iter();
        for column in groups.flat_map(|group| self.leaves.iter().map(|&leaf| group.column(leaf))) {
            if let Some(why) = footer::unsupported(column) {
                return Err(self.input.error(format!("column `{}` {why}", column.column_path().string())));
            }
        }
        Ok(())
    }
}

/// The leaves under the field at `path`. Parquet numbers them depth first.
fn leaves_at(fields: &[Arc<Field>], path: &[String]) -> Range<usize> {
    let index = fields.iter().position(|field| *field.name() == path[0]).unwrap_or(0);
    let before: usize = fields[..index].iter().map(|field| leaf_count(field)).sum();
    let within = match fields[index].data_type() {
        DataType::Struct(children) if path.len() > 1 => leaves_at(children, &path[1..]),
        _ => 0..leaf_count(&fields[index]),
    };
    before + within.start..before + within.end
}

fn leaf_count(field: &Field) -> usize {
    import::children(field.data_type()).into_iter().map(leaf_count).sum::<usize>().max(1)
}

/// Views point into the pages, so they copy nothing, spell out no dictionary and have no 2 GiB limit.
fn lenient_type(data_type: DataType) -> DataType {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => DataType::BinaryView,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::Dictionary(_, values) if *values == DataType::BinaryView => *values,
        DataType::FixedSizeList(item, _) => DataType::List(item),
        other => other,
    }
}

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
