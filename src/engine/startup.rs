//! Opens the devices in the background, while the tokenizer loads and footers are read.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use super::{DeviceChoice, Resources};
use crate::error::{Error, Result};
use crate::gpu::{self, Gpu, Vendor};

/// The devices of one command. Each of its engines gets the same ones.
pub struct Startup {
    resources: Resources,
    /// When the wait for the next engine began.
    began: Option<Instant>,
    opening: Option<JoinHandle<Result<Devices>>>,
    opened: Option<Result<Devices>>,
}

#[derive(Clone, Default)]
pub(super) struct Devices {
    pub gpus: Vec<Arc<Gpu>>,
    /// Why `auto` passed over a card that is there.
    pub warnings: Vec<String>,
}

impl Startup {
    /// Opens nothing yet.
    pub fn new(resources: &Resources) -> Self {
        Self { resources: resources.clone(), began: None, opening: None, opened: None }
    }

    pub fn begin(resources: &Resources) -> Self {
        let mut startup = Self::new(resources);
        startup.open();
        startup
    }

    /// Starts to open the devices, unless that has been done.
    pub fn open(&mut self) {
        self.began.get_or_insert_with(Instant::now);
        let (choice, limit) = (self.resources.device.clone(), self.resources.device_memory);
        if self.opening.is_none() && self.opened.is_none() && choice != DeviceChoice::Cpu {
            self.opening = Some(thread::spawn(move || open(&choice, limit)));
        }
    }

    pub(super) fn resources(&self) -> &Resources {
        &self.resources
    }

    /// Waits for the devices. Also returns when the wait began.
    pub(super) fn finish(&mut self) -> Result<(Devices, Instant)> {
        self.open();
        if let Some(opening) = self.opening.take() {
            self.opened = Some(opening.join().unwrap_or_else(|_| Err(Error::internal("opening the device failed"))));
        }
        let began = self.began.take().unwrap_or_else(Instant::now);
        Ok((self.opened.clone().transpose()?.unwrap_or_default(), began))
    }
}

impl Drop for Startup {
    /// A process that exits while a driver is starting can crash in that driver's exit handlers.
    fn drop(&mut self) {
        if let Some(opening) = self.opening.take() {
            let _ = opening.join();
        }
    }
}

fn open(choice: &DeviceChoice, limit: Option<u64>) -> Result<Devices> {
    let mut opened = Devices::default();
    if let DeviceChoice::Gpu(vendor, ordinals) = choice {
        opened.gpus = ordinals.iter().map(|&ordinal| Gpu::open(*vendor, ordinal, limit)).collect::<Result<_>>()?;
        return Ok(opened);
    }
    let mut unreachable = Vec::new();
    for vendor in Vendor::ALL {
        let unusable = |error| format!("a GPU is there but cannot be used: {error}");
        match gpu::device_count(vendor).map(|_| Gpu::open(vendor, 0, limit)) {
            Ok(Ok(gpu)) => return Ok(Devices { gpus: vec![gpu], ..opened }),
            Ok(Err(error)) => opened.warnings.push(unusable(error)),
            Err(error) if gpu::has_card(vendor) => unreachable.push(unusable(error)),
            Err(_) => {}
        }
    }
    // These are left out when the other vendor's card is used, since many processors have AMD graphics built in.
    opened.warnings.append(&mut unreachable);
    Ok(opened)
}
