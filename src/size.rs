//! Sizes in bytes, as flags and environment variables write them.

use bytesize::ByteSize;

use crate::error::{Error, Result};

/// Parses "4GiB", "1.5 GB" or a number of bytes, which must come to at least one byte.
///
/// A bare K, M, G or T is binary, as in Slurm. `bytesize` would read it as decimal, and it wants a unit after a
/// fraction, so the unit is completed before it sees the text.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let rest_of_unit = match text.chars().last().map(|last| last.to_ascii_uppercase()) {
        Some('K' | 'M' | 'G' | 'T' | 'P' | 'E') => "iB",
        Some('0'..='9' | '.') => "B",
        _ => "",
    };
    match format!("{}{rest_of_unit}", text.strip_prefix('+').unwrap_or(text)).parse() {
        Ok(ByteSize(bytes)) if bytes > 0 => Ok(bytes),
        _ => Err("expected a size such as 512MiB or 4GiB".to_owned()),
    }
}

/// The size or count in an environment variable. `None` if that is not set, or is empty. 0 is the least
/// there is, which is 1.
pub fn size_from_variable(name: &str) -> Result<Option<u64>> {
    match std::env::var_os(name).unwrap_or_default().to_string_lossy().as_ref() {
        "" => Ok(None),
        "0" => Ok(Some(1)),
        text => parse_size(text).map(Some).map_err(|cause| Error::usage(format!("{name} is {text:?}: {cause}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_binary_unless_it_is_a_letter_and_b() {
        for (power, letter) in (1..).zip(["k", "M", "g", "T"]) {
            let (binary, decimal) = (1024u64.pow(power), 1000u64.pow(power));
            for (ending, unit) in [("", binary), ("i", binary), ("iB", binary), ("IB", binary), ("b", decimal)] {
                for (number, halves) in [("3", 6), ("1.5 ", 3), (" +2.", 4), (".5", 1)] {
                    let text = format!("{number}{letter}{ending}");
                    assert_eq!(parse_size(&text), Ok(unit / 2 * halves), "{text:?}");
                }
            }
        }
    }

    #[test]
    fn a_number_alone_is_whole_bytes() {
        for text in ["77", "77B", "77 b", " 77 ", "+77", "77.", "77.9"] {
            assert_eq!(parse_size(text), Ok(77), "{text:?}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "GiB", "-1G", "0", "0.5", "0G", "4 parsecs", "nan", "inf", "1e9", "4é", "1.2.3G", "++4"] {
            assert!(parse_size(text).is_err(), "{text:?}");
        }
    }
}
