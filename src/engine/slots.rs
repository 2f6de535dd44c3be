//! Lends device slots to workers.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::order::wait;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::gpu::{Gpu, HostPool, Slot};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Shared,
    /// No other batch runs and no other slot holds memory: for a batch that did not fit beside the rest.
    Alone,
}

/// A place for one slot, which is made when it is first needed.
struct Seat {
    gpu: usize,
    slot: Option<Slot>,
}

pub(super) struct Slots {
    gpus: Vec<Arc<Gpu>>,
    pool: HostPool,
    seats: usize,
    free: Mutex<Vec<Seat>>,
    returned: Condvar,
    /// Held while waiting, so that a batch that needs every slot gets them.
    queue: Mutex<()>,
}

pub(super) struct Lease<'a> {
    slots: &'a Slots,
    access: Access,
    /// The first is the one in use.
    seats: Vec<Seat>,
}

impl Slots {
    pub fn new(gpus: Vec<Arc<Gpu>>, per_gpu: usize, pool: &HostPool) -> Self {
        let seats = gpus.len() * per_gpu;
        let free = (0..seats).rev().map(|seat| Seat { gpu: seat % gpus.len(), slot: None }).collect();
        Self {
            gpus,
            pool: pool.clone(),
            seats,
            free: Mutex::new(free),
            returned: Condvar::new(),
            queue: Mutex::new(()),
        }
    }

    pub fn lease(&self, access: Access, cancel: &Cancel) -> Result<Lease<'_>> {
        let wanted = if access == Access::Alone { self.seats } else { 1 };
        let _place = self.queue.lock();
        let mut free = self.free.lock();
        while free.len() < wanted {
            wait(&self.returned, &mut free, cancel)?;
        }
        // The slot used last has its memory already. With several devices, the one idle longest spreads the work.
        let first = if self.gpus.len() > 1 { 0 } else { free.len() - wanted };
        let mut lease = Lease { slots: self, access, seats: free.drain(first..first + wanted).collect() };
        drop(free);
        if access == Access::Alone {
            lease.seats.iter_mut().filter_map(|seat| seat.slot.as_mut()).try_for_each(Slot::release_memory)?;
        }
        Ok(lease)
    }
}

impl Lease<'_> {
    /// The device's index among the run's devices.
    pub fn gpu(&self) -> usize {
        self.seats[0].gpu
    }

    pub fn slot(&mut self) -> Result<&mut Slot> {
        let seat = &mut self.seats[0];
        match &mut seat.slot {
            Some(slot) => Ok(slot),
            empty => Ok(empty.insert(Slot::new(&self.slots.gpus[seat.gpu], &self.slots.pool)?)),
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if self.access == Access::Alone {
            // Its arena may have grown into the others' room.
            self.seats[0].slot = None;
        }
        self.slots.free.lock().append(&mut self.seats);
        self.slots.returned.notify_one();
    }
}
