//! Ends runs in seeded ways, and counts those that really died.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::fixture::last_pass;
use crate::support::{Outcome, Rocpipe};

const STEPS: [&str; 8] = ["written", "sealed", "recorded", "checked", "cleared", "published", "removed", "manifest"];

enum Death {
    /// SIGKILL, when a step is reached for the nth time.
    AtStep(&'static str, usize),
    /// A signal, some time after a line of the log. Unlike a clock, the log keeps pace with a run under any load.
    AfterLine { signal: Signal, skips_planning: bool, line: usize, delay: Duration },
}

impl Death {
    fn choose(random: &mut fastrand::Rng) -> Self {
        let (signal, delay) = (random.u8(..3), Duration::from_micros(random.u64(..3000)));
        let signal = if signal == 0 { Signal::TERM } else { Signal::KILL };
        match random.u8(..10) {
            0..3 => Self::AtStep(random.choice(STEPS).unwrap(), random.usize(1..4)),
            3 => Self::AfterLine { signal, skips_planning: false, line: random.usize(..50), delay },
            _ => Self::AfterLine { signal, skips_planning: true, line: random.usize(..8), delay },
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::AtStep(..) => "failpoint",
            Self::AfterLine { signal: Signal::TERM, .. } => "SIGTERM",
            Self::AfterLine { .. } => "SIGKILL",
        }
    }

    /// Returns whether the run died of this. It may end first.
    fn befall(&self, run: Rocpipe) -> (bool, Outcome) {
        let (signal, skips_planning, line, delay) = match *self {
            Self::AtStep(step, nth) => {
                let outcome =
                    run.env("ROCPIPE_FAULT", format!("{step}:kill:{nth}")).spawn().wait_with_output().unwrap();
                return (outcome.status.signal() == Some(Signal::KILL.as_raw()), outcome.into());
            }
            Self::AfterLine { signal, skips_planning, line, delay } => (signal, skips_planning, line, delay),
        };
        let mut child = run.env("ROCPIPE_LOG", "debug").spawn();
        let (mut log, mut stderr) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        while skips_planning && last_pass(&stderr) == "start" && log.read_line(&mut stderr).unwrap() > 0 {}
        (0..line).for_each(|_| _ = log.read_line(&mut stderr).unwrap());
        thread::sleep(delay);
        kill_process(Pid::from_child(&child), signal).unwrap();
        while log.read_line(&mut stderr).unwrap() > 0 {}
        let output = child.wait_with_output().unwrap();
        let has_died =
            output.status.signal() == Some(signal.as_raw()) || output.status.code() == Some(128 + signal.as_raw());
        (has_died, Outcome { stderr, ..output.into() })
    }
}

pub struct Killer {
    random: fastrand::Rng,
    /// The number of deaths in each pass, and of each kind.
    pub counts: BTreeMap<&'static str, usize>,
    pub total: usize,
}

impl Killer {
    pub fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), counts: BTreeMap::new(), total: 0 }
    }

    /// Starts the runs at once, and tries to end each early. Returns the outcomes of those that ended by themselves.
    pub fn round(&mut self, runs: impl IntoIterator<Item = Rocpipe>) -> Vec<Outcome> {
        let start = |run| {
            let death = Death::choose(&mut self.random);
            (death.name(), thread::spawn(move || death.befall(run)))
        };
        let mut survivors = Vec::new();
        for (kind, thread) in Vec::from_iter(runs.into_iter().map(start)) {
            let (has_died, outcome) = thread.join().unwrap();
            assert!(!outcome.stderr.contains("panicked"), "{}", outcome.stderr);
            if !has_died {
                survivors.push(outcome);
            } else if outcome.stdout.is_empty() || outcome.stderr.contains("stopped before the end") {
                // Any other run had printed its final report before the signal came.
                self.total += 1;
                [kind, last_pass(&outcome.stderr)].into_iter().for_each(|it| *self.counts.entry(it).or_default() += 1);
            }
        }
        survivors
    }

    /// A [`Killer::round`] in which no run may fail by itself.
    pub fn round_without_errors(&mut self, runs: impl IntoIterator<Item = Rocpipe>) {
        self.round(runs).into_iter().for_each(|survivor| _ = survivor.exited(0));
    }

    /// Chance may miss `match` and `cluster`, which are over in a moment.
    pub fn has_hit_the_long_passes_in_every_way(&self) -> bool {
        ["sign", "scatter", "write", "failpoint", "SIGTERM", "SIGKILL"].iter().all(|it| self.counts.contains_key(it))
    }
}

/// Repeats `round` until it returns true. The limit turns a job that makes no progress into a failure.
#[track_caller]
pub fn repeat_until(what: &str, mut round: impl FnMut() -> bool) {
    assert!((0..500).any(|_| round()), "gave up on {what}");
}
