//! Reads the little-endian fields of a model file. Every size is checked against the bytes that are left.

use std::fmt::Display;
use std::ops::RangeInclusive;

use bytemuck::Pod;

pub struct Reader<'a> {
    file: &'a [u8],
    pub position: usize,
    /// The part of the file that is being read, for messages.
    pub section: &'static str,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a [u8]) -> Self {
        Self { file, position: 0, section: "header" }
    }

    /// The bytes of `count` items of `size` bytes each.
    pub fn items(&mut self, count: usize, size: usize) -> Result<&'a [u8], String> {
        let bytes = self.file[self.position..].get(..count.saturating_mul(size)).ok_or_else(|| self.cut_short())?;
        self.position += bytes.len();
        Ok(bytes)
    }

    pub fn value<T: Pod>(&mut self) -> Result<T, String> {
        self.items(1, size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    /// A number that is stored as a `T`, and must be within `allowed`. `name` says what it is.
    pub fn number<T: Pod + Into<i64>>(&mut self, name: &str, allowed: RangeInclusive<usize>) -> Result<usize, String> {
        let found: i64 = self.value::<T>()?.into();
        usize::try_from(found).ok().filter(|found| allowed.contains(found)).ok_or_else(|| {
            let (low, high) = allowed.into_inner();
            let expected = if low == high { low.to_string() } else { format!("{low} to {high}") };
            self.damaged(format!("{name} is {found}, not {expected}"))
        })
    }

    /// Checks a number whose value follows from earlier ones.
    pub fn expect<T: Pod + Into<i64>>(&mut self, name: &str, expected: usize) -> Result<(), String> {
        self.number::<T>(name, expected..=expected).map(drop)
    }

    pub fn flag(&mut self, name: &str) -> Result<bool, String> {
        Ok(self.number::<u8>(name, 0..=1)? == 1)
    }

    /// The bytes up to the next NUL, which is skipped.
    pub fn string(&mut self) -> Result<&'a [u8], String> {
        let len = memchr::memchr(0, &self.file[self.position..]).ok_or_else(|| self.cut_short())?;
        Ok(&self.items(len + 1, 1)?[..len])
    }

    pub fn damaged(&self, fault: impl Display) -> String {
        let (section, position) = (self.section, self.position);
        format!("its {section} is damaged before byte {position}: {fault}; download or copy the model again")
    }

    fn cut_short(&self) -> String {
        let (section, len) = (self.section, self.file.len());
        format!("it is cut short: it ends in its {section}, after {len} bytes; download or copy the model again")
    }
}
