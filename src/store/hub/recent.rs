//! A small cache of answers, which saves requests that count against the Hub's rate limits.

use std::collections::VecDeque;

use parking_lot::Mutex;
use reqwest::Url;

/// The values of the last `N` URLs that were added.
pub struct Recent<T, const N: usize>(Mutex<VecDeque<(Url, T)>>);

impl<T: Clone, const N: usize> Recent<T, N> {
    pub const fn new() -> Self {
        Self(Mutex::new(VecDeque::new()))
    }

    pub fn get(&self, url: &Url) -> Option<T> {
        Self::find(&self.0.lock(), url)
    }

    /// Returns the value that `url` has already, or else gives it `value`.
    pub fn get_or_insert(&self, url: Url, value: T) -> T {
        let mut entries = self.0.lock();
        Self::find(&entries, &url).unwrap_or_else(|| {
            entries.truncate(N - 1);
            entries.push_front((url, value.clone()));
            value
        })
    }

    fn find(entries: &VecDeque<(Url, T)>, url: &Url) -> Option<T> {
        entries.iter().find(|(known, _)| known == url).map(|(_, value)| value.clone())
    }
}
