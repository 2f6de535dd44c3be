//! Every public Rust item. Types are written out, so that a changed signature fails to compile.

use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::fmt::{Debug, Display};
use std::panic::{self, RefUnwindSafe, UnwindSafe};
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, fs, io, iter};

use rocpipe::{Error, Pipeline, Report};

use super::case::{Case, releases};
use super::compare::assert_same_data;
use crate::support::Outcome;

/// A case of the first release, with its output moved to `released/`.
fn case(name: &str) -> Case {
    let case = Case::copy(&releases()[0].join(name));
    fs::rename(case.path("out"), case.path("released")).unwrap();
    case
}

fn run(case: &Case) -> Result<Report, Error> {
    Pipeline::load(case.path("pipeline.toml"))?.with_device("cpu")?.run()
}

fn edit_pipeline(case: &Case, from: &str, to: &str) {
    let text = case.text("pipeline.toml");
    assert!(text.contains(from));
    fs::write(case.path("pipeline.toml"), text.replace(from, to)).unwrap();
}

fn has_io_source(error: &Error, kind: io::ErrorKind) -> bool {
    let mut sources = iter::successors(error.source(), |&source| source.source());
    sources.any(|source| source.downcast_ref::<io::Error>().is_some_and(|source| source.kind() == kind))
}

/// The compiler is what checks this.
const _: () = {
    const fn is_plain_data<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static>() {}
    const fn is_error<T: StdError + Debug + Display>() {}
    const fn is_report<T: Clone + Debug>() {}
    is_plain_data::<Pipeline>();
    is_plain_data::<Report>();
    is_plain_data::<Error>();
    is_error::<Error>();
    is_report::<Report>();

    // The binary is only a call of `main`, so every test of a command runs it.
    let _: fn() -> ExitCode = rocpipe::main;
    let _: fn(PathBuf) -> Result<Pipeline, Error> = Pipeline::load;
    let _: fn(&'static str) -> Result<Pipeline, Error> = Pipeline::load;
    let _: fn(Pipeline, &str) -> Result<Pipeline, Error> = Pipeline::with_device;
    let _: fn(&Pipeline) -> Result<Report, Error> = Pipeline::run;
    let _: fn(&Error) -> u8 = Error::exit_code;
};

#[test]
fn the_report_has_what_the_released_command_printed() {
    let case = case("bad-rows");
    case.pin_types_that_now_widen();
    let (report, released) = (run(&case).unwrap(), case.json("run.json"));
    assert_same_data(&case, "released", "out");

    let counts: [(&str, u64); 5] = [
        ("files_done", report.files_done),
        ("files_skipped", report.files_skipped),
        ("rows_in", report.rows_in),
        ("rows_out", report.rows_out),
        ("tokens", report.tokens),
    ];
    for (field, count) in counts {
        assert_eq!(released[field], count, "{field}");
    }
    let (device, rows_dropped, seconds, warnings): (String, BTreeMap<String, u64>, f64, Vec<String>) =
        (report.device, report.rows_dropped, report.seconds, report.warnings);
    assert_eq!(released["device"], device);
    assert_eq!(released["rows_dropped"], serde_json::json!(rows_dropped));
    assert!(seconds > 0.0);
    assert!(warnings.iter().any(|warning| warning.contains("bad rows")), "{warnings:?}");

    let again = run(&case).unwrap();
    assert_eq!((again.files_done, again.files_skipped, again.rows_in), (0, 1, 0));
}

#[test]
fn a_mistake_is_an_error_with_exit_code_2_and_no_report() {
    let case = case("shuffled");
    let absent = Pipeline::load(case.path("absent.toml")).err().unwrap();
    assert!(has_io_source(&absent, io::ErrorKind::NotFound), "{absent:?}");
    let device = Pipeline::load(case.path("pipeline.toml")).unwrap().with_device("tpu").err().unwrap();
    edit_pipeline(&case, "input = \"text\"", "input = \"txt\"");
    let column = run(&case).unwrap_err();

    for (error, expected) in [(absent, "absent.toml"), (device, "auto, cpu, hip or cuda"), (column, "no column `txt`")]
    {
        assert!(error.to_string().contains(expected), "{error}");
        assert_eq!((error.exit_code(), error.report().is_none()), (2, true), "{error}");
    }
}

#[test]
fn the_error_for_an_unreadable_file_has_its_source_and_the_report() {
    let case = case("shuffled");
    edit_pipeline(&case, "[input]", "[input]\non_error = 'skip'");
    std::os::unix::fs::symlink("absent", case.scratch.path("inputs/documents/link.parquet")).unwrap();

    let error = run(&case).unwrap_err();
    assert!(error.to_string().contains("link.parquet"), "{error}");
    assert!(has_io_source(&error, io::ErrorKind::NotFound), "{error:?}");
    assert_eq!(error.exit_code(), 1);
    let (report, released): (&Report, _) = (error.report().unwrap(), case.json("run.json"));
    assert_eq!(released["files_done"], report.files_done);
    assert_eq!(released["tokens"], report.tokens);
}

#[test]
fn the_error_for_a_bad_row_reports_what_was_committed() {
    let case = case("bad-rows");
    edit_pipeline(&case, "\"skip\"", "\"fail\"");
    let error = run(&case).unwrap_err();
    let report = error.report().unwrap();
    assert_eq!((error.exit_code(), report.device.as_str(), report.files_done, report.rows_out), (1, "cpu", 0, 0));
}

/// The panic hook and the log subscriber are global, and another test may have used the library before this one. So this
/// test starts the test program again, to run alone in a process of its own.
#[test]
fn the_library_installs_no_panic_hook_and_no_log_subscriber() {
    const IS_CHILD: &str = "ROCPIPE_TEST_CHILD";
    if env::var_os(IS_CHILD).is_none() {
        let name = "released::library::the_library_installs_no_panic_hook_and_no_log_subscriber";
        let child = Command::new(env::current_exe().unwrap()).args(["--exact", name]).env(IS_CHILD, "1").output();
        let outcome = Outcome::from(child.unwrap()).exited(0);
        assert!(outcome.stdout.contains("1 passed"), "{}", outcome.stdout);
        return;
    }
    // Wrapping the hook gives it a size, and so an address that no other hook can have.
    let inner = panic::take_hook();
    let hook: Box<dyn Fn(&panic::PanicHookInfo) + Send + Sync> = Box::new(move |info| inner(info));
    let address = &raw const *hook;
    panic::set_hook(hook);

    run(&case("plain")).unwrap();
    assert!(std::ptr::addr_eq(address, &raw const *panic::take_hook()), "the panic hook was replaced");
    assert!(!tracing::dispatcher::has_been_set());
}
