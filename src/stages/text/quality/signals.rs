//! The `signals` column: a struct with a field for each measure.

use std::sync::Arc;

use arrow_array::builder::Float64Builder;
use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, StructArray};
use arrow_buffer::NullBufferBuilder;
use arrow_schema::{DataType, Field, FieldRef, Fields};

use crate::batch::Batch;
use crate::error::Result;
use crate::quality::{Counts, Signal};

pub fn field(name: &str, signals: &[Signal]) -> FieldRef {
    Arc::new(Field::new_struct(name, fields(signals), true))
}

fn fields(signals: &[Signal]) -> Fields {
    let data_type = |signal: &Signal| if signal.is_count { DataType::Int32 } else { DataType::Float64 };
    signals.iter().map(|signal| Field::new(&signal.name, data_type(signal), true)).collect()
}

pub struct SignalsBuilder<'a> {
    signals: &'a [Signal],
    values: Vec<Float64Builder>,
    nulls: NullBufferBuilder,
}

impl<'a> SignalsBuilder<'a> {
    pub fn new(signals: &'a [Signal], batch: &Batch) -> Result<Self> {
        batch.check_size(batch.rows() * signals.len() * size_of::<f64>())?;
        let values = signals.iter().map(|_| Float64Builder::with_capacity(batch.rows())).collect();
        Ok(Self { signals, values, nulls: NullBufferBuilder::new(batch.rows()) })
    }

    /// The rows that are left out before `row` are null.
    pub fn push(&mut self, row: usize, counts: Counts) {
        self.pad_to(row);
        self.nulls.append_non_null();
        for (signal, values) in self.signals.iter().zip(&mut self.values) {
            values.append_option(signal.value(counts));
        }
    }

    fn pad_to(&mut self, rows: usize) {
        let missing = rows - self.nulls.len();
        if missing > 0 {
            self.nulls.append_n_nulls(missing);
            self.values.iter_mut().for_each(|values| values.append_nulls(missing));
        }
    }

    pub fn finish(mut self, rows: usize) -> ArrayRef {
        self.pad_to(rows);
        let array = |(signal, values): (&Signal, &mut Float64Builder)| -> ArrayRef {
            match signal.is_count {
                true => Arc::new(values.finish().unary::<_, Int32Type>(|count| count as i32)),
                false => Arc::new(values.finish()),
            }
        };
        let arrays = self.signals.iter().zip(&mut self.values).map(array).collect();
        Arc::new(StructArray::new(fields(self.signals), arrays, self.nulls.finish()))
    }
}
