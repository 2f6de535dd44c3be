//! What the code that computes a function on arrays is given, and how it reports a row that fails.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use arrow_schema::{ArrowError, DataType};
use indicatif::HumanBytes;

use super::cast::cast;
use super::source::{Span, excerpt};
use super::types::{self, TEXT};
use crate::batch::{Batch, MAX_VALUES};
use crate::error::Error;
use crate::limits::ROW_BYTES;

/// Takes arrays of one length, which has only the rows that need the result, and returns as many values.
pub type Kernel = Box<dyn Fn(&[ArrayRef], Limits) -> Computed + Send + Sync>;

pub type Computed<T = ArrayRef> = Result<T, Abort>;

/// An error that stops the whole batch.
pub enum Abort {
    Run(Error),
    Arrow(ArrowError),
}

impl From<Error> for Abort {
    fn from(error: Error) -> Self {
        Self::Run(error)
    }
}

impl From<ArrowError> for Abort {
    fn from(error: ArrowError) -> Self {
        Self::Arrow(error)
    }
}

/// The batch whose stop flag and size limit apply. There is none while constants are computed.
#[derive(Clone, Copy)]
pub struct Limits<'a>(Option<&'a Batch>);

impl<'a> Limits<'a> {
    pub const NONE: Self = Self(None);

    pub fn of(batch: &'a Batch) -> Self {
        Self(Some(batch))
    }

    /// Fails if the run is to stop, or if the batch must be split before it makes an array of this size.
    pub fn check(self, bytes: usize) -> Computed<()> {
        if let Some(batch) = self.0 {
            batch.cancel().check()?;
            batch.check_size(bytes)?;
        }
        if bytes > MAX_VALUES { Err(Error::TooLarge { bytes: bytes as u64 }.into()) } else { Ok(()) }
    }
}

/// The way in which a kernel can fail for a row.
#[derive(Clone, Copy)]
pub enum Failure {
    Cast,
    Arithmetic,
    TextTooLong,
    LikePattern,
}

/// Why a row failed.
pub struct Failed {
    /// The key in `rows_dropped`.
    pub reason: &'static str,
    pub span: Span,
    pub cause: String,
    pub advice: &'static str,
}

impl Failure {
    pub fn describe(self, args: &[ArrayRef], row: usize, result: &DataType, span: Span) -> Failed {
        let values = || args.iter().map(|arg| quote(&arg.slice(row, 1))).collect::<Vec<_>>().join(" and ");
        let is_zero = |arg: &ArrayRef| quote(&arg.slice(row, 1)).parse() == Ok(0.0);
        let result = types::name(result);
        let (reason, cause, advice) = match self {
            Self::Cast => (
                "cast_failed",
                format!("cannot cast {} to {result}", values()),
                "to keep such rows, give them a value with `coalesce(TRY_CAST(… AS …), …)`",
            ),
            Self::Arithmetic if args.get(1).is_some_and(is_zero) => (
                "division_by_zero",
                "division by zero".to_owned(),
                "to keep such rows, give them a value with `CASE WHEN … = 0 THEN … ELSE … END`",
            ),
            Self::Arithmetic => (
                "overflow",
                format!("the result for {} does not fit {result}", values()),
                "cast an operand to a wider type, such as BIGINT or DOUBLE",
            ),
            Self::TextTooLong => (
                "row_too_large",
                format!("the text would be over {}, the limit for a row", HumanBytes(ROW_BYTES as u64)),
                "make the expression add less",
            ),
            Self::LikePattern => (
                "invalid_pattern",
                format!("the pattern {} ends with its escape character", values()),
                "write that character twice to match it",
            ),
        };
        Failed { reason, span, cause, advice }
    }
}

/// A single value as a message shows it.
fn quote(value: &ArrayRef) -> String {
    let text = types::is_scalar(value.data_type()).then(|| cast(value, &TEXT).ok()).flatten();
    match text.as_ref().and_then(|text| text.as_string_view().iter().next()?) {
        Some(text) if *value.data_type() == TEXT => format!("'{}'", excerpt(text)),
        Some(text) => text.to_owned(),
        None => format!("a {}", types::name(value.data_type())),
    }
}

/// For each row, `Some(row)` if no argument is null.
pub fn valid_rows(args: &[ArrayRef]) -> impl Iterator<Item = Option<usize>> + use<> {
    let nulls = args.iter().fold(None, |nulls, arg| NullBuffer::union(nulls.as_ref(), arg.logical_nulls().as_ref()));
    (0..args[0].len()).map(move |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(row))
}

/// Builds an array from a function of the row. It is null where an argument is, or where the function gives `None`.
pub fn map_rows<A, T>(args: &[ArrayRef], mut value: impl FnMut(usize) -> Option<T>) -> Computed
where
    A: Array + FromIterator<Option<T>> + 'static,
{
    // Some of Arrow's arrays need the length in advance.
    let values: Vec<Option<T>> = valid_rows(args).map(|row| value(row?)).collect();
    Ok(Arc::new(A::from_iter(values)))
}

/// Builds text by writing each row in which no argument is null.
pub fn map_text(
    args: &[ArrayRef],
    limits: Limits,
    mut write: impl FnMut(usize, &mut TextWriter) -> Computed<()>,
) -> Computed {
    let mut rows = StringBuilder::with_capacity(args[0].len(), 0);
    let mut writer = TextWriter { row: String::new(), has_failed: false, earlier_bytes: 0, limits };
    for row in valid_rows(args) {
        writer.row.clear();
        (writer.has_failed, writer.earlier_bytes) = (false, rows.values_slice().len());
        row.map_or(Ok(()), |row| write(row, &mut writer))?;
        rows.append_option((row.is_some() && !writer.has_failed).then_some(&writer.row));
    }
    Ok(arrow_cast::cast(&rows.finish(), &TEXT)?)
}

/// One row of [`map_text`]. A row that grows beyond [`ROW_BYTES`] fails.
pub struct TextWriter<'a> {
    row: String,
    has_failed: bool,
    earlier_bytes: usize,
    limits: Limits<'a>,
}

impl TextWriter<'_> {
    pub fn push(&mut self, text: &str) -> Computed<()> {
        self.has_failed |= self.row.len() + text.len() > ROW_BYTES;
        let text = if self.has_failed { "" } else { text };
        self.limits.check(self.earlier_bytes + self.row.len() + text.len())?;
        self.row.push_str(text);
        Ok(())
    }

    /// Makes the row null.
    pub fn fail(&mut self) {
        self.has_failed = true;
    }
}
