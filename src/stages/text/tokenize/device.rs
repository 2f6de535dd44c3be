//! The stage on a GPU.

use super::columns::{ROWS_CUT, ROWS_WITH_SPECIAL_TEXT, TokenizeColumns, UNKNOWN_BYTES};
use crate::batch::Batch;
use crate::error::Result;
use crate::gpu::Slot;
use crate::plan::DeviceStage;
use crate::tokenizer::GpuTokenizer;

/// The summary's count of rows that the kernels left to the CPU engine.
const HOST_ROWS: &str = "rows_tokenized_on_host";

/// The text of those rows, and of the long pieces that it encoded in other rows.
const HOST_BYTES: &str = "bytes_tokenized_on_host";

pub struct TokenizeOnDevice {
    pub tokenizer: GpuTokenizer,
    pub columns: TokenizeColumns,
}

impl DeviceStage for TokenizeOnDevice {
    fn run(&self, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        let encoded = self.tokenizer.encode(&batch.device(self.columns.text)?, batch.keep(), batch.cancel(), slot)?;
        batch.count(ROWS_CUT, encoded.truncated_rows);
        batch.count(UNKNOWN_BYTES, encoded.unknown_bytes);
        batch.count(ROWS_WITH_SPECIAL_TEXT, encoded.special_text_rows);
        batch.count(HOST_ROWS, encoded.host_rows);
        batch.count(HOST_BYTES, encoded.host_bytes);
        self.columns.put_count(batch, &encoded.ids.layout)?;
        batch.put_device(self.columns.ids, encoded.ids);
        Ok(())
    }
}
