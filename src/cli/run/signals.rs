//! Turns SIGINT and SIGTERM into an orderly stop.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::{iterator, low_level};

use crate::cancel::Cancel;
use crate::cli::print;
use crate::error::{Error, Result};

/// Schedulers give little time before they kill. Exiting at any moment is safe, and only leaves temporary files.
const GRACE: Duration = Duration::from_millis(1500);

pub struct Signals(Arc<OnceLock<u8>>);

impl Signals {
    pub fn watch(cancel: &Cancel) -> Result<Self> {
        let failed = |error| Error::io("watch for", "signals", error);
        // Catching SIGXFSZ makes a file size limit an error of the write, like a full disk.
        let mut signals = iterator::Signals::new([SIGINT, SIGTERM, SIGXFSZ]).map_err(failed)?;
        let received = Arc::new(OnceLock::new());
        let (code, cancel) = (received.clone(), cancel.clone());
        let stop = move || {
            let Some(signal) = signals.forever().find(|&signal| signal != SIGXFSZ) else { return };
            let code = *code.get_or_init(|| 128 + signal as u8);
            cancel.request();
            thread::sleep(GRACE);
            print::error(&Error::Cancelled);
            low_level::exit(code.into());
        };
        thread::Builder::new().name("signals".into()).spawn(stop).map_err(failed)?;
        Ok(Self(received))
    }

    /// 128 + N after signal N.
    pub fn exit_code(&self) -> Option<u8> {
        self.0.get().copied()
    }
}
