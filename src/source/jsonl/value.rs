//! One JSON value, as text that has been checked but not converted.

/// Each text is as the line has it, with quotes, escapes and brackets.
///
/// Every part is a whole word. With a byte for the tag or a `bool`, copies of a new value stall on its stores, which
/// shows on short rows.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(usize)]
pub(super) enum Json<'a> {
    Null,
    True,
    False,
    Integer(&'a str),
    Float(&'a str),
    String(&'a str),
    Array(&'a str),
    Object(&'a str),
}

impl<'a> Json<'a> {
    /// pandas writes this for a missing value of any type.
    pub const NAN: Json<'static> = Json::Float("NaN");

    pub fn raw_text(self) -> &'a str {
        match self {
            Self::Null => "null",
            Self::True => "true",
            Self::False => "false",
            Self::Integer(text) | Self::Float(text) | Self::String(text) | Self::Array(text) | Self::Object(text) => {
                text
            }
        }
    }

    /// The value's kind, or the value itself if it is short.
    pub fn describe(self) -> String {
        const MAX_SHOWN: usize = 48;
        let kind = match self {
            Self::Null | Self::True | Self::False => return self.raw_text().to_owned(),
            Self::Array(_) => return "an array".to_owned(),
            Self::Object(_) => return "an object".to_owned(),
            Self::Integer(_) | Self::Float(_) => "number",
            Self::String(_) => "string",
        };
        Some(self.raw_text())
            .filter(|text| text.len() <= MAX_SHOWN)
            .map_or(format!("a long {kind}"), |text| format!("the {kind} {text}"))
    }

    /// The whole number that this is. `3.0` counts, because pandas writes integers so in a column that has a null.
    pub fn integer<T: std::str::FromStr>(self) -> Option<T> {
        match self {
            Self::Integer(text) => text.parse().ok(),
            Self::Float(text) => text.strip_suffix(".0")?.parse().ok(),
            _ => None,
        }
    }

    /// `None` for an integer that a float would round, because it is probably an id or a hash.
    pub fn float(self) -> Option<f64> {
        const ALWAYS_EXACT_DIGITS: usize = 15;
        match self {
            Self::Integer(text) if text.len() > ALWAYS_EXACT_DIGITS => {
                text.parse().ok().filter(|float: &f64| format!("{float:.0}") == text)
            }
            Self::Integer(text) | Self::Float(text) => text.parse().ok(),
            _ => None,
        }
    }
}
