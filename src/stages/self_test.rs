//! Self-test cases that build a stage from its keys, and run it on the device and on the CPU.

use std::io;
use std::path::Path;

use super::OPS;
use crate::batch::{Batch, ColumnId, HostColumn, Origin, TensorType};
use crate::error::{Error, Result};
use crate::gpu::{HostPool, SelfTestCase, Slot};
use crate::plan::{ColumnKind, Located, Pins, Scope, Stage, TomlDocument};
use crate::tensor::HostValues;

/// The error allowed, relative to the larger of 1 and the value. The inputs are of order 1, and the sums are short.
const TOLERANCE: f64 = 1e-4;

/// What the keys of some cases may name.
#[derive(Clone, Copy)]
pub struct Fixture {
    /// Writes the models and lists into a folder.
    pub write_files: fn(&Path) -> io::Result<()>,
    /// Columns of equally many rows. The one named `text` is text, and the others are tensors.
    pub columns: fn() -> Result<Vec<(&'static str, HostColumn)>>,
}

impl Fixture {
    /// `keys` are the entries of an inline table. For `subjects`, see [`SelfTestCase::new`].
    pub fn case(self, op: &'static str, subjects: &'static [&'static str], keys: impl Into<String>) -> SelfTestCase {
        let keys = keys.into();
        SelfTestCase::new(format!("{op}: {keys}"), subjects, move |slot| self.build(op, &keys)?.compare(slot))
    }

    pub fn build(self, op: &str, keys: &str) -> Result<BuiltCase> {
        // A run needs no TMPDIR otherwise, and a container with a read-only root has only /dev/shm.
        let folder = tempfile::tempdir().or_else(|error| tempfile::tempdir_in("/dev/shm").map_err(|_| error));
        let folder = folder.and_then(|folder| (self.write_files)(folder.path()).map(|()| folder));
        let folder = folder.map_err(|error| Error::io("write in", std::env::temp_dir().display(), error))?;

        let (path, text) = (folder.path().join("self-test.toml"), format!("stage = {{ {keys} }}"));
        let document = TomlDocument::parse(&path, &text)?;
        let mut scope = Scope::new(&document, None, String::new(), Pins::new());
        let mut inputs = Vec::new();
        for (name, column) in (self.columns)()? {
            let tensor = TensorType { dtype: column.dtype, shape: vec![None; column.layout.rank()] };
            let kind = if name == "text" { ColumnKind::Text } else { ColumnKind::Tensor(tensor) };
            inputs.extend(scope.define(&Located { value: name.to_owned(), span: 0..0 }, kind).map(|id| (id, column)));
        }
        scope.take_uses();
        let build = OPS.iter().find(|(name, _)| *name == op).map(|(_, build)| build);
        let stage = build.and_then(|build| build(&document.root().item("stage")?.table()?, &mut scope));
        document.check()?;
        let stage = stage.ok_or_else(|| Error::internal(format!("the self-test cannot build `{op}`")))?;
        let (reads, writes) = scope.take_uses();
        let rows = inputs.first().map_or(0, |(_, column)| column.layout.rows());
        inputs.retain(|(id, _)| reads.contains(id));
        let outputs = writes.into_iter().map(|id| (id, scope.column(id).name.clone())).collect();
        Ok(BuiltCase { stage, rows, inputs, outputs })
    }
}

/// A case's stage, with the columns that it reads and the names of those that it writes.
pub struct BuiltCase {
    pub stage: Box<dyn Stage>,
    rows: usize,
    inputs: Vec<(ColumnId, HostColumn)>,
    outputs: Vec<(ColumnId, String)>,
}

impl BuiltCase {
    /// A batch with the stage's inputs on the host.
    pub fn batch(&self, pool: &HostPool) -> Batch {
        let mut batch = Batch::new(self.rows, Origin { file: "self-test".into(), first_row: 0, lines: None }, pool);
        self.inputs.iter().for_each(|(id, column)| batch.put_host(*id, column.clone()));
        batch
    }

    fn compare(&self, slot: &mut Slot) -> Result<()> {
        let (mut host, mut device) = (self.batch(slot.pool()), self.batch(slot.pool()));
        self.inputs.iter().try_for_each(|(id, _)| device.upload(*id, slot))?;
        self.stage.run(&mut host)?;
        let on_device = self.stage.on_device(slot.gpu())?;
        on_device.run(&mut device, slot)?;
        let (expected, found) = (host.drop_reasons(), device.drop_reasons());
        if let Some(row) = (0..self.rows).find(|&row| found[row] != expected[row]) {
            let (found, expected) = (found[row].unwrap_or("kept"), expected[row].unwrap_or("kept"));
            return Err(Error::mismatch(format!("row {row} is {found} on the device and {expected} on the CPU")));
        }
        for (id, name) in &self.outputs {
            device.download(*id, slot)?;
            let agreement = match host.is_arrow(*id) {
                true if host.arrow(*id)? == device.arrow(*id)? => Ok(()),
                true => Err("the device's rows differ from the CPU's".to_owned()),
                false => agree(&host.host(*id)?, &device.host(*id)?),
            };
            agreement.map_err(|cause| Error::mismatch(format!("`{name}`: {cause}")))?;
        }
        Ok(())
    }
}

fn agree(host: &HostColumn, device: &HostColumn) -> Result<(), String> {
    if (&host.layout, host.dtype) != (&device.layout, device.dtype) {
        return Err("the device's rows differ from the CPU's in shape or type".to_owned());
    }
    let (host, device) = (HostValues::from(host), HostValues::from(device));
    for index in 0..host.len() {
        let (expected, found) = (host.get(index).to_f64(), device.get(index).to_f64());
        let close = expected.is_finite() && (found - expected).abs() <= TOLERANCE * expected.abs().max(1.0);
        if !(close || found == expected || (found.is_nan() && expected.is_nan())) {
            return Err(format!("value {index} is {found} on the device and {expected} on the CPU"));
        }
    }
    Ok(())
}
