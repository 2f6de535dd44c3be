//! Where one batch runs on a device: a stream, and an arena for the batch's arrays.
//!
//! Calls queue work and return, except downloads and [`Slot::finish`], which wait. Copies and kernels of different
//! batches overlap because they are on different slots. Every call that takes a [`DeviceSlice`] fails if its array
//! has been freed, or is from another slot or device.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use arrow_buffer::Buffer;
use bytemuck::Pod;

use super::Gpu;
use super::arena::{Arena, ArenaMark};
use super::argument::Arg;
use super::blas::{BlasHandle, Gemm};
use super::driver::call;
use super::kernel::Kernel;
use super::memory::{Allocation, ArrayId, DeviceSlice};
use super::pool::HostPool;
use super::stream::Stream;
use super::timeline::Timeline;
use crate::error::{Error, Result};

/// A copy of this size takes about as long as the two events that time it. Smaller copies are not timed on their
/// own, and count towards the current phase.
const SMALLEST_TIMED_COPY: usize = 256 << 10;

/// The phases of a batch, among which a slot divides the device's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Phase {
    Upload,
    Decode,
    /// The stage with this index in the pipeline.
    Stage(usize),
    Encode,
    Download,
}

// The fields are dropped in this order, each before what it depends on.
pub struct Slot {
    blas: Option<BlasHandle>,
    /// Host buffers that queued copies use, which must live until the next wait.
    in_flight: Vec<Buffer>,
    /// The constants that queued work uses.
    constants: Vec<Arc<Allocation>>,
    arena: Arena,
    phase: Option<Phase>,
    phases: Timeline<Phase>,
    launches: Timeline<Arc<str>>,
    stream: Stream,
    pool: HostPool,
    gpu: Arc<Gpu>,
}

impl Slot {
    pub fn new(gpu: &Arc<Gpu>, pool: &HostPool) -> Result<Slot> {
        Ok(Slot {
            blas: None,
            in_flight: Vec::new(),
            constants: Vec::new(),
            arena: Arena::new(&gpu.allocator, gpu.debug.separate_allocations),
            phase: None,
            phases: Timeline::new(),
            launches: Timeline::new(),
            stream: Stream::new(gpu.context)?,
            pool: pool.clone(),
            gpu: Arc::clone(gpu),
        })
    }

    pub fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }

    pub fn pool(&self) -> &HostPool {
        &self.pool
    }

    /// An uninitialised array, aligned to 256 bytes. Kernels may read, but not write, 64 bytes past its end.
    pub fn alloc<T: Pod>(&mut self, len: usize) -> Result<DeviceSlice<T>> {
        self.arena.allocate(len)
    }

    pub fn zeroed<T: Pod>(&mut self, len: usize) -> Result<DeviceSlice<T>> {
        let slice = self.alloc(len)?;
        self.fill(slice, 0)?;
        Ok(slice)
    }

    /// Sets every byte of `to`.
    pub fn fill<T: Pod>(&mut self, to: DeviceSlice<T>, byte: u8) -> Result<()> {
        self.check_live(to.array())?;
        if to.is_empty() {
            return Ok(());
        }
        self.profiled("driver/fill", |slot| {
            // SAFETY: the slice is live device memory of that length, and the stream is live.
            unsafe { call!(slot.gpu.context, fill(to.address(), byte, to.bytes(), slot.stream.handle)) }
        })
    }

    /// Runs `work`, and then frees the arrays that it allocated.
    pub fn scratch<R>(&mut self, work: impl FnOnce(&mut Slot) -> Result<R>) -> Result<R> {
        let mark = ArenaMark::now();
        let result = work(self);
        self.arena.rewind(mark);
        result
    }

    pub fn upload<T: Pod>(&mut self, values: &[T]) -> Result<DeviceSlice<T>> {
        let slice = self.alloc(values.len())?;
        self.upload_to(slice, values)?;
        Ok(slice)
    }

    /// Uploads an array of structs that hold pointers, and gives the argument that points to it.
    pub fn upload_structs(&mut self, structs: impl IntoIterator<Item = impl Into<Arg>>) -> Result<Arg> {
        let array = Arg::structure(&structs.into_iter().map(Into::into).collect::<Vec<_>>());
        Ok(Arg::pointer_to_copy(self.upload(array.bytes())?, &array))
    }

    /// Copies `values` to the start of `to`, by way of a pinned buffer.
    pub fn upload_to<T: Pod>(&mut self, to: DeviceSlice<T>, values: &[T]) -> Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        if bytes.is_empty() {
            return Ok(());
        }
        let mut staged = self.pool.take(bytes.len())?;
        staged.copy_from_slice(bytes);
        staged.region().pin(self.gpu.context)?;
        self.upload_pinned(to.cast(), staged.freeze(bytes.len()))
    }

    /// Like [`Slot::upload`], but bytes that are already in this slot's pool are uploaded with no copy on the host.
    pub fn upload_buffer(&mut self, bytes: &Buffer) -> Result<DeviceSlice<u8>> {
        let slice = self.alloc(bytes.len())?;
        self.upload_buffer_to(slice, bytes)?;
        Ok(slice)
    }

    /// Like [`Slot::upload_buffer`], to the start of `to`.
    pub fn upload_buffer_to(&mut self, to: DeviceSlice<u8>, bytes: &Buffer) -> Result<()> {
        match self.pool.region_of(bytes) {
            Some(region) if !bytes.is_empty() => {
                region.pin(self.gpu.context)?;
                self.upload_pinned(to, bytes.clone())
            }
            _ => self.upload_to(to, bytes.as_slice()),
        }
    }

    fn upload_pinned(&mut self, to: DeviceSlice<u8>, from: Buffer) -> Result<()> {
        let (start, bytes) = (from.as_ptr(), from.len());
        self.check_live(to.array())?;
        check_fits(to.len(), bytes)?;
        self.in_flight.push(from);
        self.timed_copy(Phase::Upload, bytes, |stream| {
            // SAFETY: `to` has room, and `in_flight` keeps the source alive, unchanged and pinned until the next wait.
            unsafe { call!(stream.context, upload(to.address(), start, bytes, stream.handle)) }
        })
    }

    /// Copies `from` to the start of `to`. They must not overlap.
    pub fn copy<T: Pod>(&mut self, to: DeviceSlice<T>, from: DeviceSlice<T>) -> Result<()> {
        self.check_live(to.array().into_iter().chain(from.array()))?;
        check_fits(to.bytes(), from.bytes())?;
        if from.is_empty() {
            return Ok(());
        }
        // SAFETY: both are live device memory of at least that length, and the stream is live.
        unsafe { call!(self.gpu.context, copy(to.address(), from.address(), from.bytes(), self.stream.handle)) }
    }

    /// Queues `blocks` blocks of the kernel. With no blocks it does nothing.
    pub fn launch(&mut self, kernel: &Kernel, blocks: usize, args: &[Arg]) -> Result<()> {
        if blocks == 0 {
            return Ok(());
        }
        self.check_live(args.iter().flat_map(Arg::arrays))?;
        self.profiled(&kernel.name, |slot| kernel.enqueue(&slot.stream, blocks, args))
    }

    pub fn gemm(&mut self, gemm: &Gemm) -> Result<()> {
        if gemm.m == 0 || gemm.n == 0 {
            return Ok(());
        }
        self.check_live([gemm.x.array(), gemm.w.array(), gemm.y.array()].into_iter().flatten())?;
        self.profiled("blas/gemm", |slot| {
            let blas = match &mut slot.blas {
                Some(blas) => blas,
                none => none.insert(BlasHandle::new(&slot.stream, &slot.gpu.allocator)?),
            };
            blas.gemm(&slot.stream, &slot.gpu.allocator, gemm)
        })
    }

    /// Waits for the work queued so far, and returns the array in a buffer of the pool.
    pub fn download<T: Pod>(&mut self, from: DeviceSlice<T>) -> Result<Buffer> {
        let buffer = self.queue_download(from.cast())?;
        self.wait()?;
        Ok(buffer)
    }

    pub fn download_vec<T: Pod>(&mut self, from: DeviceSlice<T>) -> Result<Vec<T>> {
        Ok(bytemuck::cast_slice(&self.download(from)?).to_vec())
    }

    /// Like [`Slot::download`] for each array, with one wait for all.
    pub fn download_all(&mut self, arrays: &[DeviceSlice<u8>]) -> Result<Vec<Buffer>> {
        let buffers = arrays.iter().map(|&from| self.queue_download(from)).collect::<Result<_>>()?;
        self.wait()?;
        Ok(buffers)
    }

    /// Starts a download. The buffer must not be read before the next wait.
    fn queue_download(&mut self, from: DeviceSlice<u8>) -> Result<Buffer> {
        self.check_live(from.array())?;
        let bytes = from.len();
        let target = self.pool.take(bytes)?;
        if bytes == 0 {
            return Ok(target.freeze(0));
        }
        target.region().pin(self.gpu.context)?;
        let start = target.start();
        let buffer = target.freeze(bytes);
        self.in_flight.push(buffer.clone());
        self.timed_copy(Phase::Download, bytes, |stream| {
            // SAFETY: the target is pinned and has room. `in_flight` keeps it alive, and nobody reads it, until the
            // wait.
            unsafe { call!(stream.context, download(start, from.address(), bytes, stream.handle)) }
        })?;
        Ok(buffer)
    }

    /// Counts the work queued from now on under `phase`. Large copies count as uploads and downloads in any phase.
    pub fn phase(&mut self, phase: Phase) -> Result<()> {
        self.phase = Some(phase);
        self.phases.switch(&self.stream, self.phase)
    }

    /// Waits for the batch's work, frees its arrays, and returns the device's time in each phase.
    pub fn finish(&mut self) -> Result<Vec<(Phase, Duration)>> {
        self.phase = None;
        self.phases.switch(&self.stream, None)?;
        self.wait()?;
        self.arena.reset();
        for (kernel, time) in self.launches.take()? {
            self.gpu.profile.add(kernel, time);
        }
        let mut totals: Vec<(Phase, Duration)> = Vec::new();
        for (phase, time) in self.phases.take()? {
            match totals.iter_mut().find(|(other, _)| *other == phase) {
                Some((_, total)) => *total += time,
                None => totals.push((phase, time)),
            }
        }
        Ok(totals)
    }

    /// Abandons the batch, if there is one, and gives the slot's memory back to the device.
    pub fn release_memory(&mut self) -> Result<()> {
        self.finish()?;
        self.arena.release();
        self.blas = None;
        Ok(())
    }

    /// Fails unless each array is live in this slot's arena, or is a constant of its device. Such a constant is then
    /// kept until the next wait, whatever another thread does with its buffer.
    fn check_live(&mut self, arrays: impl IntoIterator<Item = ArrayId>) -> Result<()> {
        for id in arrays.into_iter().filter(|&id| !self.arena.contains(id)) {
            let constant = self.gpu.allocator.constant(id).ok_or_else(|| {
                Error::internal("a device array was used after it was freed, or on another slot than its own")
            })?;
            if !self.constants.iter().any(|held| Arc::ptr_eq(held, &constant)) {
                self.constants.push(constant);
            }
        }
        Ok(())
    }

    /// Blocks until the work queued so far is done.
    pub fn wait(&mut self) -> Result<()> {
        self.stream.wait()?;
        self.in_flight.clear();
        self.constants.clear();
        Ok(())
    }

    fn timed_copy(&mut self, phase: Phase, bytes: usize, copy: impl FnOnce(&Stream) -> Result<()>) -> Result<()> {
        if self.phase.is_none() || bytes < SMALLEST_TIMED_COPY {
            return copy(&self.stream);
        }
        self.phases.switch(&self.stream, Some(phase))?;
        copy(&self.stream)?;
        self.phases.switch(&self.stream, self.phase)
    }

    fn profiled(&mut self, name: &str, work: impl FnOnce(&mut Slot) -> Result<()>) -> Result<()> {
        if !self.gpu.debug.profile {
            return work(self);
        }
        self.launches.switch(&self.stream, Some(name.into()))?;
        let result = work(self);
        self.launches.switch(&self.stream, None)?;
        result
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // Queued work may still use the buffers and the arena. If the wait fails, the device runs nothing more.
        _ = self.wait();
    }
}

fn check_fits(capacity: usize, bytes: usize) -> Result<()> {
    if bytes > capacity {
        return Err(Error::device(format!("cannot copy {bytes} bytes to a device array of {capacity}")));
    }
    Ok(())
}
