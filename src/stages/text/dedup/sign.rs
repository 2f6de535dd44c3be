//! The stage that gives each row its keys, which [`crate::dedup::keys`] defines.

use std::sync::Arc;

use arrow_buffer::NullBuffer;

use crate::batch::{Batch, ColumnId, DType, DeviceColumn, HostColumn, Layout};
use crate::dedup::Method;
use crate::dedup::keys::{self, DeviceSigner};
use crate::error::Result;
use crate::gpu::{Gpu, Slot};
use crate::ngrams::WordHasher;
use crate::plan::{DeviceStage, Stage};

/// Reads the text `input`, and puts `keys`: for each row a list of `I32`, which holds the bits of key after key. It is
/// null for a row that is null or dropped.
pub fn stage(method: Method, input: ColumnId, keys: ColumnId) -> Arc<dyn Stage> {
    Arc::new(Sign { method, input, keys })
}

#[derive(Clone, Copy)]
pub(super) struct Sign {
    pub method: Method,
    pub input: ColumnId,
    pub keys: ColumnId,
}

impl Sign {
    /// Which rows get keys, and the layout of those.
    fn plan(&self, batch: &Batch) -> Result<(Vec<bool>, Layout)> {
        let text = batch.layout(self.input)?;
        let signed: Vec<bool> =
            batch.keep().iter().enumerate().map(|(row, &kept)| kept && text.is_valid(row)).collect();
        self.layout(&signed).map(|layout| (signed, layout))
    }

    fn layout(&self, signed: &[bool]) -> Result<Layout> {
        let nulls = signed.contains(&false).then(|| NullBuffer::from(signed));
        Layout::uniform(signed.len(), &[self.method.keys_per_row() * self.method.key_len()], nulls.as_ref())
    }
}

impl Stage for Sign {
    fn run(&self, batch: &mut Batch) -> Result<()> {
        let (signed, layout) = self.plan(batch)?;
        let bytes = layout.values() * size_of::<u32>();
        let mut buffer = batch.buffer(bytes)?;
        let values = bytemuck::cast_slice_mut(&mut buffer);
        keys::sign(self.method, &batch.host(self.input)?, &signed, values, batch.cancel())?;
        batch.put_host(self.keys, HostColumn::new(layout, DType::I32, buffer.freeze(bytes)));
        Ok(())
    }

    fn skip(&self, batch: &mut Batch) -> Result<()> {
        batch.put_host(self.keys, HostColumn::from_vec(self.layout(&vec![false; batch.rows()])?, Vec::<i32>::new()));
        Ok(())
    }

    fn on_device(&self, gpu: &Arc<Gpu>) -> Result<Box<dyn DeviceStage>> {
        let signer = DeviceSigner::new(self.method, DeviceSigner::SIGNATURE_BYTES, gpu)?;
        Ok(Box::new(DeviceSign { stage: *self, signer }))
    }

    fn prepare_host(&self) {
        if self.method != Method::Exact {
            // This builds the table of characters.
            WordHasher::hash_all("", &mut Vec::new());
        }
    }
}

pub(super) struct DeviceSign {
    pub stage: Sign,
    pub signer: DeviceSigner,
}

impl DeviceStage for DeviceSign {
    fn run(&self, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        let (signed, layout) = self.stage.plan(batch)?;
        let keys = slot.alloc(layout.values())?;
        self.signer.sign(&batch.device(self.stage.input)?, &signed, keys, slot)?;
        batch.put_device(self.stage.keys, DeviceColumn::new(layout, keys.cast::<i32>()));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::self_test::{KEYS, TEXT, batch_of};
    use super::*;
    use crate::dedup::MinHash;
    use crate::gpu::HostPool;

    #[test]
    fn only_kept_rows_that_are_not_null_get_keys() {
        for (method, row_len) in [(Method::Exact, 4), (Method::MinHash(MinHash::DEFAULT), 42)] {
            let rows = [Some("a"), None, Some(""), Some("dropped"), Some("a")].map(|text| text.map(str::to_owned));
            let (stage, mut batch) = (stage(method, TEXT, KEYS), batch_of(&rows, &HostPool::new(1 << 20)).unwrap());
            stage.run(&mut batch).unwrap();

            let keys = batch.host(KEYS).unwrap();
            let lens = Vec::from_iter((0..5).map(|row| keys.layout.is_valid(row).then(|| keys.row::<i32>(row).len())));
            assert_eq!(lens, [Some(row_len), None, Some(row_len), None, Some(row_len)]);
            assert_eq!(keys.row::<i32>(0), keys.row::<i32>(4));
            assert_ne!(keys.row::<i32>(0), keys.row::<i32>(2));
        }
    }
}
