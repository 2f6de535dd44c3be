//! `rocpipe devices`: lists each back end with its libraries, devices and problems, and runs the self-test.

use std::env::consts::{ARCH, OS};
use std::iter;
use std::process::ExitCode;

use indicatif::HumanBytes;
use serde::Serialize;

use super::print;
use crate::engine::cores;
use crate::error::{Error, Result};
use crate::gpu::{
    BackendReport, DeviceReport, SelfTestReport, Vendor, kernel_files, kernel_source_hash, profile_table,
};
use crate::pipeline::self_test_cases;

#[derive(clap::Args)]
pub struct Args {
    /// Run every kernel against the CPU on each usable GPU, and measure its rates
    #[arg(long)]
    self_test: bool,

    /// Run only the self-test's cases whose names contain this
    #[arg(long, value_name = "TEXT", requires = "self_test")]
    only: Option<String>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct DevicesReport {
    version: &'static str,
    kernel_source: String,
    system: String,
    backends: [BackendReport; 2],
    cpu: Cpu,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    self_tests: Vec<SelfTestReport>,
}

#[derive(Serialize)]
struct Cpu {
    usable: bool,
    threads: usize,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut report = DevicesReport {
        version: env!("CARGO_PKG_VERSION"),
        kernel_source: kernel_source_hash(),
        system: format!("{OS} {} {ARCH}", rustix::system::uname().release().to_string_lossy()),
        backends: Vendor::ALL.map(BackendReport::of),
        cpu: Cpu { usable: true, threads: cores() },
        self_tests: Vec::new(),
    };
    // Each section is printed as soon as it is known, so that it is not lost if a driver crashes in the self-test.
    let show = |lines: Vec<String>| if args.json { Ok(()) } else { print::out(lines) };
    show(describe(&report))?;
    if args.self_test {
        for (vendor, backend) in Vendor::ALL.into_iter().zip(&report.backends) {
            for device in backend.devices.iter().filter(|device| device.usable) {
                let test = SelfTestReport::run(vendor, device.ordinal, self_test_cases(), args.only.as_deref())?;
                show(describe_self_test(&test))?;
                report.self_tests.push(test);
            }
        }
    }

    let failure = match report.self_tests.iter().find(|test| !test.passed) {
        Some(test) => Some(Error::mismatch(format!("{} failed the self-test; please report this output", test.device))),
        None if args.self_test && report.self_tests.is_empty() => {
            Some(Error::device("there is no usable GPU to test; the list of back ends says why"))
        }
        None => None,
    };
    failure.iter().for_each(print::error);
    print::conclude(args.json.then_some(&report), failure.map(|error| error.to_string()))
}

fn describe(report: &DevicesReport) -> Vec<String> {
    let mut lines =
        vec![format!("rocpipe {} (kernels {:.12}) on {}", report.version, report.kernel_source, report.system)];
    for backend in &report.backends {
        lines.push(String::new());
        lines.push(format!("{}: {}", backend.name, if backend.usable { "usable" } else { "not usable" }));
        for library in &backend.libraries {
            let found = library.path.as_ref().or(library.problem.as_ref()).map_or("", String::as_str);
            let version = library.version.as_ref().map_or(String::new(), |version| format!(" ({version})"));
            lines.push(format!("  {:<9} {found}{version}", library.role));
        }
        lines.extend(backend.problem.iter().map(|problem| format!("  {:<9} {problem}", "problem")));
        lines.extend(backend.devices.iter().flat_map(|device| describe_device(&backend.name, device)));
    }
    lines.extend([String::new(), "cpu: usable".to_owned(), format!("  {:<9} {}", "threads", report.cpu.threads)]);
    lines
}

fn describe_device(backend: &str, device: &DeviceReport) -> Vec<String> {
    let mut facts = Vec::new();
    if let Some(info) = &device.info {
        facts.push(format!("{}, {}", info.name, info.arch));
        let (units, wave, memory) = (info.compute_units, info.wave_size, HumanBytes(info.memory));
        facts.push(format!("{units} compute units, waves of {wave}, {memory}"));
    }
    if device.usable {
        let dtypes = if device.gemm_dtypes.is_empty() { "none".to_owned() } else { device.gemm_dtypes.join(", ") };
        facts.push(format!("GEMM dtypes: {dtypes}"));
    }
    facts.extend(device.problems.iter().map(|problem| format!("problem: {problem}")));
    let labels = iter::once(format!("{backend}:{}", device.ordinal)).chain(iter::repeat(String::new()));
    labels.zip(facts).map(|(label, fact)| format!("  {label:<9} {fact}")).collect()
}

fn describe_self_test(test: &SelfTestReport) -> Vec<String> {
    let mut lines = vec![String::new(), format!("self-test of {}", test.device)];
    for case in &test.cases {
        match &case.error {
            None => lines.push(format!("  ok      {} ({:.2} s)", case.name, case.seconds)),
            // An error's text has escaped what it quotes, so its newlines are its own, as in a compiler's log.
            Some(error) => lines.extend(format!("  FAILED  {}: {error}", case.name).lines().map(String::from)),
        }
    }
    lines.extend(test.untested.iter().map(|kernel| format!("  FAILED  no case launched {kernel}")));
    lines.push(String::new());
    lines.extend(profile_table(&test.kernels).lines().map(String::from));
    lines.push(String::new());
    lines.extend(test.rates.iter().map(|rate| format!("  {:<14} {:>9.2} {}", rate.name, rate.value, rate.unit)));

    let count = test.cases.iter().filter(|case| case.error.is_none() == test.passed).count();
    let is_ours = |name: &str| name.split_once('/').is_some_and(|(file, _)| kernel_files().contains(&file));
    let kernels = test.kernels.iter().filter(|time| is_ours(&time.kernel)).count();
    let verdict = if test.passed { "passed" } else { "FAILED" };
    lines.push(String::new());
    lines.push(format!("{} {verdict}: {count} of {} cases, {kernels} kernels", test.device, test.cases.len()));
    lines
}
