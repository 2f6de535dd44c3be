//! A mapping of host memory that can be pinned for the device after it is already in use.
//!
//! The driver's own pinned allocator faults its memory in as small pages, while it holds the driver's lock.
//! Mapping huge pages here and registering them is faster, and lets readers fill buffers while the device is still
//! starting.

#![allow(unsafe_code)]

use std::io;
use std::ops::Range;

use memmap2::{Advice, MmapOptions, MmapRaw};
use parking_lot::Mutex;

use super::driver::{Context, call};
use super::ffi::HOST_REGISTER_PORTABLE;
use crate::error::Result;

pub const HUGE_PAGE: usize = 2 << 20;

pub struct Region {
    map: MmapRaw,
    /// Where in `map` the region starts. Pages of `map` outside the region are never touched, and so cost nothing.
    offset: usize,
    len: usize,
    pinned_by: Mutex<Option<Context>>,
}

impl Region {
    /// Maps `len` zero bytes.
    pub fn new(len: usize) -> io::Result<Region> {
        let map = MmapRaw::from(MmapOptions::new().len(len.saturating_add(HUGE_PAGE)).map_anon()?);
        let offset = map.as_ptr().addr().next_multiple_of(HUGE_PAGE) - map.as_ptr().addr();
        let region = Region { map, offset, len, pinned_by: Mutex::new(None) };
        #[cfg(target_os = "linux")]
        region.advise(Advice::HugePage);
        Ok(region)
    }

    pub fn start(&self) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add(self.offset)
    }

    pub fn addresses(&self) -> Range<usize> {
        self.start().addr()..self.start().addr() + self.len
    }

    /// Pins the region, so that any device of the vendor can copy to and from it asynchronously. Later calls do nothing.
    pub fn pin(&self, context: Context) -> Result<()> {
        let mut pinned_by = self.pinned_by.lock();
        if pinned_by.is_none() {
            // Fault the pages in here, where other threads' driver calls need not wait for it.
            #[cfg(target_os = "linux")]
            self.advise(Advice::PopulateWrite);
            // SAFETY: the range is mapped, and `drop` unpins it before it is unmapped.
            unsafe { call!(context, pin(self.start(), self.len, HOST_REGISTER_PORTABLE))? };
            *pinned_by = Some(context);
        }
        Ok(())
    }

    /// Errors are ignored, since `madvise` only affects speed, and older Linux kernels refuse some advice.
    #[cfg(target_os = "linux")]
    fn advise(&self, advice: Advice) {
        _ = self.map.advise_range(advice, self.offset, self.len);
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if let Some(context) = self.pinned_by.get_mut().take() {
            // SAFETY: this is the address that was pinned. A slot holds every buffer that a queued copy uses.
            _ = unsafe { call!(context, unpin(self.start())) };
        }
    }
}
