//! The distribution of each numeric field of a struct, such as the `signals` of `quality`, in one line a field.

use indicatif::HumanCount;
use serde::Serialize;

use super::distribution::{Distribution, PERCENTILES};
use super::format::number_among;
use super::page::{Body, FigureRow};

/// In the order of the struct's fields.
#[derive(Clone, Default, Serialize)]
pub struct StructFields(Vec<NumericField>);

#[derive(Clone, Default, Serialize)]
pub struct NumericField {
    /// With dots, if it is in a nested struct.
    name: String,
    /// Rows whose whole struct is null are among them.
    nulls: u64,
    #[serde(flatten)]
    values: Distribution,
}

impl NumericField {
    /// Each value comes with the number of rows that it stands for.
    pub fn new(name: String, values: impl IntoIterator<Item = (Option<f64>, u64)>) -> Self {
        let mut field = Self { name, ..Self::default() };
        for (value, count) in values {
            match value {
                Some(value) => field.values.add_repeated(value, count),
                None => field.nulls += count,
            }
        }
        field
    }

    fn row(&self) -> FigureRow {
        let values = &self.values;
        let shares = PERCENTILES.iter().map(|&percentile| f64::from(percentile) / 100.0);
        let (min, max) = values.range().unzip();
        let spread = [min].into_iter().chain(shares.map(|share| values.quantile(share))).chain([max]);
        let spread = spread.map(|value| value.map(|value| number_among(values, value)));
        let missing = [values.not_finite, self.nulls].map(|rows| (rows > 0).then(|| HumanCount(rows).to_string()));
        let figures = spread.chain(missing).map(Option::unwrap_or_default).collect();
        FigureRow { label: self.name.clone(), is_detail: false, figures, bar: None }
    }
}

impl StructFields {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Both are of one struct type, unless one is empty.
    pub fn merge(&mut self, other: Self) {
        let mut others = other.0.into_iter();
        for (field, more) in self.0.iter_mut().zip(&mut others) {
            field.nulls += more.nulls;
            field.values.merge(more.values);
        }
        self.0.extend(others);
    }

    pub fn table(&self) -> Body {
        let percentiles = PERCENTILES.iter().map(|percentile| format!("{percentile}%"));
        let header =
            ["min".to_owned()].into_iter().chain(percentiles).chain(["max", "not finite", "null"].map(String::from));
        Body::figures(header, self.0.iter().map(NumericField::row))
    }
}

impl FromIterator<NumericField> for StructFields {
    fn from_iter<I: IntoIterator<Item = NumericField>>(fields: I) -> Self {
        Self(fields.into_iter().collect())
    }
}
