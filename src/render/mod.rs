//! Reports about data, for a terminal and as an HTML page. `inspect` and `preview` both use them, and a
//! run's summary shows the [`Funnel`].
//!
//! A command measures values with a [`Distribution`], [`Labels`] or [`StructFields`], quotes rows as [`Excerpt`]s, and
//! arranges them in a [`Page`]. [`Page::lines`] and [`Page::html`] then show the same content. Both escape every string,
//! so callers pass text from the data as it is.

mod distribution;
mod excerpt;
mod fields;
mod format;
mod funnel;
mod html;
mod labelled;
mod labels;
mod page;
mod plot;
mod terminal;
mod training_set;

pub use distribution::{Distribution, round_to_digits};
pub use excerpt::{Cell, Excerpt, Vocabulary};
pub use fields::{NumericField, StructFields};
pub use format::{number, number_among, percent, plural};
pub use funnel::{Funnel, NotEstimated, stage_label};
pub use labelled::{LabelledRow, LabelledShare};
pub use labels::Labels;
pub use page::{Bar, Body, FigureRow, Histogram, Page, Section, Shares, serialize_unreadable};
pub use training_set::{mix_section, training_set_sections};
