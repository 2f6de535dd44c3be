//! Finds the records in a JSON array, or in indented JSON, as its bytes arrive.
//!
//! The scanner checks the whole grammar of brackets, commas and colons. If it only counted brackets, a lost quote could
//! join many records into one bad row. What is inside a string, a number or a word is left to the parser, because a
//! mistake there harms only its own row.

use super::block::END_OF_FILE_MARK;
use crate::source::format::BYTE_ORDER_MARK;

/// Bounds the scanner's memory. The parser's limit is far lower, and makes a deep record a bad row.
const MAX_DEPTH: usize = 1 << 20;

/// How a file that is not JSON Lines holds its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    /// The items of one array.
    Array,
    /// Values one after another, each on any number of lines, as `jq .` prints them.
    Concatenated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Boundary {
    Start,
    End,
}

/// What the next byte may be, apart from white space.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Value,
    FirstItem,
    Key,
    FirstKey,
    Colon,
    CommaOrClose,
    /// The array has been closed.
    EndOfFile,
    InString {
        is_key: bool,
    },
    AfterBackslash {
        is_key: bool,
    },
    /// In a number, or a word such as `null` or `NaN`.
    InWord,
}

pub(super) struct RecordScanner {
    framing: Framing,
    state: State,
    /// The closing bracket of each array and object that is open.
    closers: Vec<u8>,
    is_in_record: bool,
    record_line: u64,
    line_end: u8,
    /// From 1, as an editor counts.
    line: u64,
    /// The offsets in the text of the current line, and of the next byte to scan.
    line_offset: u64,
    offset: u64,
}

impl RecordScanner {
    pub fn new(framing: Framing, line_end: u8) -> Self {
        Self {
            framing,
            state: State::Value,
            closers: Vec::new(),
            is_in_record: false,
            record_line: 0,
            line_end,
            line: 1,
            line_offset: 0,
            offset: 0,
        }
    }

    pub fn is_in_record(&self) -> bool {
        self.is_in_record
    }

    /// The line on which the latest record starts.
    pub fn record_line(&self) -> u64 {
        self.record_line
    }

    /// Scans up to the next boundary of a record, or else all of `bytes`. Returns how many bytes that was. The error
    /// says where the text is malformed.
    pub fn scan(&mut self, bytes: &[u8]) -> Result<(usize, Option<Boundary>), String> {
        let mut rest = bytes;
        let mut boundary = None;
        while boundary.is_none() && !rest.is_empty() {
            let len;
            (len, boundary) = self.step(rest)?;
            self.offset += len as u64;
            if rest[..len].last() == Some(&self.line_end) {
                (self.line, self.line_offset) = (self.line + 1, self.offset);
            }
            rest = &rest[len..];
        }
        Ok((bytes.len() - rest.len(), boundary))
    }

    /// Checks that the text may end here. A record that is a bare word ends with it.
    pub fn finish(&mut self) -> Result<(), String> {
        if self.closers.is_empty() && matches!(self.state, State::Value | State::EndOfFile | State::InWord) {
            (self.state, self.is_in_record) = (State::EndOfFile, false);
            return Ok(());
        }
        let unfinished = match self.is_in_record {
            true => format!("in the row that starts on line {}", self.record_line),
            false => "before the `]` that closes its array".to_owned(),
        };
        Err(format!("it is cut off: it ends at {}, {unfinished}; fetch or write it again", self.place()))
    }

    /// Takes some bytes from the start of `rest`, of which only the last can be a line end.
    fn step(&mut self, rest: &[u8]) -> Result<(usize, Option<Boundary>), String> {
        use State::*;
        let byte = rest[0];
        let is_closer = self.closers.last() == Some(&byte);
        self.state = match (self.state, byte) {
            (InString { is_key }, _) => return Ok(self.step_in_string(rest, is_key)),
            (AfterBackslash { is_key }, _) => InString { is_key },
            (InWord, _) => {
                let end = rest.iter().position(|&byte| !is_in_word(byte));
                return Ok(end.map_or((rest.len(), None), |len| (len, self.end_value())));
            }
            (_, b' ') => return Ok((rest.iter().take_while(|&&byte| byte == b' ').count(), None)),
            (state, b'\t' | b'\r' | b'\n') => state,
            // Joining files with `cat` leaves their marks between records.
            (state, _) if self.closers.is_empty() && (BYTE_ORDER_MARK.contains(&byte) || byte == END_OF_FILE_MARK) => {
                state
            }
            (FirstItem | FirstKey | CommaOrClose, _) if is_closer => {
                self.closers.pop();
                return Ok((1, self.end_value()));
            }
            (Value | FirstItem, _) if !is_in_word(byte) && !b"\"[{".contains(&byte) => return Err(self.fault(byte)),
            (Value | FirstItem, _) if !self.is_in_record && self.closers.len() == self.record_depth() => {
                (self.is_in_record, self.record_line) = (true, self.line);
                return Ok((0, Some(Boundary::Start)));
            }
            (Value | FirstItem, b'[') => self.open(b']', FirstItem)?,
            (Value | FirstItem, b'{') => self.open(b'}', FirstKey)?,
            (Value | FirstItem, b'"') => InString { is_key: false },
            (Value | FirstItem, _) => InWord,
            (Key | FirstKey, b'"') => InString { is_key: true },
            (Colon, b':') => Value,
            (CommaOrClose, b',') if self.closers.last() == Some(&b'}') => Key,
            (CommaOrClose, b',') => Value,
            _ => return Err(self.fault(byte)),
        };
        Ok((1, None))
    }

    fn step_in_string(&mut self, rest: &[u8], is_key: bool) -> (usize, Option<Boundary>) {
        let Some(at) = memchr::memchr3(b'"', b'\\', self.line_end, rest) else { return (rest.len(), None) };
        match rest[at] {
            b'"' if is_key => self.state = State::Colon,
            b'"' => return (at + 1, self.end_value()),
            b'\\' => self.state = State::AfterBackslash { is_key },
            _ => {}
        }
        (at + 1, None)
    }

    fn open(&mut self, closer: u8, inside: State) -> Result<State, String> {
        if self.closers.len() == MAX_DEPTH {
            return Err(format!("its JSON is nested more than {MAX_DEPTH} levels deep at {}", self.place()));
        }
        self.closers.push(closer);
        Ok(inside)
    }

    fn end_value(&mut self) -> Option<Boundary> {
        self.state = match self.framing {
            _ if !self.closers.is_empty() => State::CommaOrClose,
            Framing::Array => State::EndOfFile,
            Framing::Concatenated => State::Value,
        };
        let ends_record = self.closers.len() == self.record_depth();
        self.is_in_record &= !ends_record;
        ends_record.then_some(Boundary::End)
    }

    /// The number of brackets around a record.
    fn record_depth(&self) -> usize {
        usize::from(self.framing == Framing::Array)
    }

    fn fault(&self, found: u8) -> String {
        let expected = match self.state {
            State::Key | State::FirstKey => "a key in double quotes",
            State::Colon => "`:`",
            State::CommaOrClose if self.closers.last() == Some(&b'}') => "`,` or `}`",
            State::CommaOrClose => "`,` or `]`",
            State::EndOfFile => "the end of the file after its array",
            _ => "a value",
        };
        let found =
            if found.is_ascii_graphic() { format!("`{}`", char::from(found)) } else { format!("byte {found:#04x}") };
        format!("its JSON is malformed at {}: expected {expected}, found {found}", self.place())
    }

    /// Columns count bytes, from 1.
    fn place(&self) -> String {
        format!("line {}, column {}", self.line, self.offset - self.line_offset + 1)
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.')
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::{Value, json};

    use super::*;

    fn random_value(random: &mut Rng, depth: usize) -> Value {
        const PARTS: [&str; 12] = ["a", "\"", "\\", "\\\"", "\n", "},{", "]", "[", ":", " ", "é", "😀"];
        let text = |random: &mut Rng| (0..random.usize(..4)).map(|_| PARTS[random.usize(..12)]).collect::<String>();
        match random.u8(..if depth == 0 { 4 } else { 8 }) {
            0 => [json!(null), json!(true), json!(-1.5e300)][random.usize(..3)].clone(),
            1 => random.i64(..).into(),
            2 | 3 => text(random).into(),
            4 => (0..random.usize(..4)).map(|_| random_value(random, depth - 1)).collect(),
            _ => (0..random.usize(..4)).map(|_| (text(random), random_value(random, depth - 1))).collect(),
        }
    }

    /// Each record's line and value, from reads of random lengths. A record that is not JSON is an error too.
    fn records(framing: Framing, text: &[u8], random: &mut Rng) -> Result<Vec<(u64, Value)>, String> {
        let mut scanner = RecordScanner::new(framing, b'\n');
        let (mut found, mut start, mut at) = (Vec::new(), None, 0);
        while at < text.len() {
            let (len, boundary) = scanner.scan(&text[at..text.len().min(at + random.usize(1..12))])?;
            at += len;
            match boundary {
                Some(Boundary::Start) => start = Some(at),
                Some(Boundary::End) => found.push((scanner.record_line(), start.take().unwrap()..at)),
                None => {}
            }
        }
        scanner.finish()?;
        found.extend(start.map(|start| (scanner.record_line(), start..at)));
        let parse = |(line, bytes): (u64, std::ops::Range<usize>)| {
            assert_eq!(line, 1 + memchr::memchr_iter(b'\n', &text[..bytes.start]).count() as u64);
            Ok((line, serde_json::from_slice(&text[bytes]).map_err(|error| error.to_string())?))
        };
        found.into_iter().map(parse).collect()
    }

    fn values(framing: Framing, text: &[u8], random: &mut Rng) -> Option<Vec<Value>> {
        Some(records(framing, text, random).ok()?.into_iter().map(|(_, value)| value).collect())
    }

    #[test]
    fn records_are_those_of_serde_json_wherever_reads_end() {
        for seed in 0..3000 {
            let random = &mut Rng::with_seed(seed);
            let rows: Vec<Value> = (0..random.usize(..5)).map(|_| random_value(random, 3)).collect();
            let print = |value: &Value| if seed % 2 == 0 { format!("{value:#}") } else { value.to_string() };
            let concatenated = rows.iter().map(print).collect::<Vec<_>>().join("\r\n");
            assert_eq!(values(Framing::Concatenated, concatenated.as_bytes(), random).as_ref(), Some(&rows), "{seed}");
            let mut array = print(&rows.clone().into()).into_bytes();
            assert_eq!(values(Framing::Array, &array, random), Some(rows), "seed {seed}");

            let at = random.usize(1..array.len());
            assert!(records(Framing::Array, &array[..at], random).unwrap_err().contains("cut off"), "seed {seed}");
            match random.bool() {
                true => _ = array.remove(at),
                false => array.insert(at, *random.choice(b"\"\\[]{},: 1").unwrap()),
            }
            assert_eq!(values(Framing::Array, &array, random), serde_json::from_slice(&array).ok(), "seed {seed}");
        }
    }
}
