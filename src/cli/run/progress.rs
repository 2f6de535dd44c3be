//! Shows the progress of a run on stderr: as a bar on a terminal, and otherwise as a line every ten seconds.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{DecimalBytes, HumanCount, HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;

use crate::batch::BatchCounts;
use crate::cli::print;
use crate::engine::Observer;
use crate::render::plural;

const BAR: &str = "{prefix}{wide_bar} {percent:>3}%  {decimal_bytes_per_sec}  {msg}  {eta} left";
const LOG_EVERY: Duration = Duration::from_secs(10);

pub struct ProgressDisplay {
    /// It stays hidden if stderr is not a terminal, but still computes the rate and the time left.
    bar: ProgressBar,
    totals: Mutex<Totals>,
}

struct Totals {
    rows: u64,
    tokens: u64,
    logged: Instant,
}

impl Totals {
    fn new() -> Self {
        Self { rows: 0, tokens: 0, logged: Instant::now() }
    }
}

impl ProgressDisplay {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template(BAR).unwrap_or_else(|_| ProgressStyle::default_bar());
        Self { bar: ProgressBar::hidden().with_style(style), totals: Mutex::new(Totals::new()) }
    }

    fn log_line(&self, counts: &str) -> String {
        let (done, total) = (self.bar.position(), self.bar.length().unwrap_or(0).max(1));
        let (rate, left) = (DecimalBytes(self.bar.per_sec() as u64), HumanDuration(self.bar.eta()));
        let (pass, counts) = (self.bar.prefix(), if counts.is_empty() { String::new() } else { format!("{counts}, ") });
        format!("{pass}{}% of {}, {rate}/s, {counts}{left} left", done * 100 / total, DecimalBytes(total))
    }
}

impl Observer for ProgressDisplay {
    fn begin_pass(&self, name: &str, number: usize, of: usize) {
        self.bar.set_prefix(format!("Pass {number} of {of}, {name}: "));
        self.bar.set_message("");
        *self.totals.lock() = Totals::new();
    }

    fn start(&self, device: &str, parts: usize, stored_bytes: u64) {
        let pass = self.bar.prefix();
        let (running, unit) = if pass.is_empty() { ("Running", "part") } else { ("running", "task") };
        let (parts, bytes) = (plural(parts as u64, unit), DecimalBytes(stored_bytes));
        print::message(&format!("{pass}{running} on {device}: {parts}, {bytes}"));
        self.bar.set_length(stored_bytes);
        self.bar.reset();
        if std::io::stderr().is_terminal() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
            print::keep_messages_above(&self.bar);
        }
    }

    fn advance(&self, stored_bytes: u64, batch: &BatchCounts) {
        let mut totals = self.totals.lock();
        totals.rows += batch.rows_in;
        totals.tokens += batch.tokens;
        let counts = match totals.tokens {
            // Some passes read no rows.
            _ if totals.rows == 0 => String::new(),
            0 => plural(totals.rows, "row"),
            tokens => format!("{}, {} tokens", plural(totals.rows, "row"), HumanCount(tokens)),
        };
        self.bar.inc(stored_bytes);
        if self.bar.is_hidden() && totals.logged.elapsed() >= LOG_EVERY {
            totals.logged = Instant::now();
            print::message(&self.log_line(&counts));
        }
        self.bar.set_message(counts);
    }

    fn warn(&self, message: &str) {
        print::warning(message);
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
