//! Machines that are set up in other ways: where the libraries are, which releases they are, and who may use the cards.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::double;
use super::job::GpuJob;
use crate::support::{Rocpipe, Scratch, binary, needed, repository};

const PACKAGES: &str = "venv/lib/python3.12/site-packages";

/// Gives a file of the double another place or name. A hard link is a file of its own to anyone who follows links.
fn install(scratch: &Scratch, file: &str, to: &str) {
    let (from, to) = (double::ROOT.join("lib").join(file), scratch.path(to));
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    if from.is_dir() { symlink(from, to) } else { fs::hard_link(&from, &to).or_else(|_| fs::copy(from, to).map(drop)) }
        .unwrap();
}

/// `rocpipe devices`, with a Python environment first on `PATH`.
fn devices(scratch: &Scratch) -> Rocpipe {
    fs::create_dir_all(scratch.path("venv/bin")).unwrap();
    let path = format!("{}:{}", scratch.path("venv/bin").display(), std::env::var("PATH").unwrap());
    scratch.rocpipe(&["devices", "--json"]).env("PATH", path)
}

/// The files of the driver, the compiler and the BLAS library, relative to `folder`.
fn library_files(backend: &Value, folder: &Path) -> Vec<String> {
    let folder = format!("{}/", folder.canonicalize().unwrap().display());
    let libraries = backend["libraries"].as_array().unwrap().iter();
    libraries.map(|library| library["path"].as_str().unwrap_or("none").replace(&folder, "")).collect()
}

#[test]
#[ignore = "needs a machine with no ROCm of its own, which would come first"]
fn rocm_from_pip_is_found() {
    let amd = ["_rocm_sdk_core/lib", "_rocm_sdk_core/lib", "_rocm_sdk_libraries_gfx94X_dcgpu/lib"];
    for ([runtime, compiler, blas], has_versions) in [(amd, true), (["torch/lib"; 3], false)] {
        let scratch = Scratch::new();
        let files = [
            (runtime, "libamdhip64.so.6"),
            (compiler, "libhiprtc.so.6"),
            (blas, "librocblas.so.4"),
            (compiler, "libamd_comgr.so.2"),
            (blas, "rocblas"),
        ];
        let installed = files.map(|(folder, file)| {
            let name = file.rsplit_once('.').filter(|_| !has_versions).map_or(file, |(bare, _)| bare);
            install(&scratch, file, &format!("{PACKAGES}/{folder}/{name}"));
            format!("{folder}/{name}")
        });
        let backend = devices(&scratch).env("ROCM_PATH", "").succeeds().json()["backends"][0].take();
        assert_eq!(library_files(&backend, &scratch.path(PACKAGES)), installed[..3], "{backend}");
        assert_eq!(backend["devices"][0]["gemm_dtypes"], json!(["f32", "f16", "bf16"]), "{backend}");
    }
}

#[test]
#[ignore = "needs a machine with no ROCm of its own, which would come first"]
fn rocm_is_found_in_the_python_environment_that_has_the_command_even_off_the_path() {
    let scratch = Scratch::new();
    install(&scratch, "libamdhip64.so.6", &format!("{PACKAGES}/_rocm_sdk_core/lib/libamdhip64.so.6"));
    let command = scratch.path("venv/bin/rocpipe");
    fs::create_dir(scratch.path("venv/bin")).unwrap();
    symlink(binary(), &command).unwrap();
    let found = |program: &Path| {
        let run = scratch.program(program, &["devices", "--json"]).env("ROCM_PATH", "");
        library_files(&run.succeeds().json()["backends"][0], &scratch.path(PACKAGES))
    };
    let runtime = "_rocm_sdk_core/lib/libamdhip64.so.6".to_owned();
    assert!(found(&command).contains(&runtime));
    // A relative name could load code from whatever folder the job runs in.
    assert!(!found(Path::new("venv/bin/rocpipe")).contains(&runtime));
}

#[test]
fn the_compiler_and_rocblas_are_of_the_runtimes_release() {
    let releases = [("6", ["libhiprtc.so.6", "librocblas.so.4"]), ("7", ["libhiprtc.so.7", "librocblas.so.5"])];
    let scratch = Scratch::new();
    for file in ["libamdhip64.so.6", "libamd_comgr.so.2", "rocblas"] {
        install(&scratch, file, &format!("rocm/lib/{file}"));
    }
    for (_, [compiler, blas]) in releases {
        install(&scratch, "libhiprtc.so.6", &format!("rocm/lib/{compiler}"));
        install(&scratch, "librocblas.so.4", &format!("rocm/lib/{blas}"));
    }
    for (release, expected) in releases {
        let run = devices(&scratch).env("ROCM_PATH", scratch.path("rocm")).env("DOUBLE_ROCM", release);
        let backend = run.succeeds().json()["backends"][0].take();
        assert_eq!(library_files(&backend, &scratch.path("rocm/lib"))[1..], expected, "{backend}");
    }
}

/// Compiles C `source` into the shared library `file`.
fn build_library(scratch: &Scratch, file: &str, source: &str, links: &[&Path]) {
    let (source, library) = (scratch.write("library.c", source), scratch.write(file, ""));
    let mut compiler = Command::new("cc");
    compiler.args(["-w", "-shared", "-fPIC", "-Wl,--no-as-needed", "-o"]).args([library, source]).args(links);
    assert!(compiler.status().unwrap().success());
}

#[test]
fn a_rocblas_that_brings_its_own_hip_is_refused() {
    let scratch = Scratch::new();
    let root = double::with_broken(&scratch, "librocblas.so.4");
    build_library(&scratch, "other/libamdhip64.so", "int hipInit() { return 0; }", &[]);
    let other = scratch.path("other/libamdhip64.so");
    build_library(&scratch, "rocm/lib/librocblas.so.4", "int rocblas_gemm_ex() { return 0; }", &[&other]);
    let backend = devices(&scratch).env("ROCM_PATH", root).succeeds().json()["backends"][0].take();
    let problem = backend["libraries"][2]["problem"].as_str().unwrap();
    assert!(problem.contains(&format!("of another installation: it uses {}", other.display())), "{problem}");
}

/// Builds one of NVIDIA's libraries. Each function that `table` names and `source` lacks does nothing, and succeeds.
fn build_nvidia_stub(scratch: &Scratch, file: &str, table: &str, prefix: &str, source: &str) {
    let table = fs::read_to_string(repository(table)).unwrap();
    let is_symbol = |text: &&str| text.starts_with(prefix) && !text.contains(' ');
    let others = table.split('"').filter(is_symbol).filter(|symbol| !source.contains(&format!("{symbol}(")));
    let source = others.fold(source.to_owned(), |source, symbol| source + &format!("\nint {symbol}() {{ return 0; }}"));
    build_library(scratch, file, &source, &[]);
}

/// What `devices` says of CUDA, under a driver for CUDA `major` with one card of compute capability `sm`.
fn cuda_backend(scratch: &Scratch, major: u32, sm: u32) -> Value {
    let source = format!(
        "int cuDriverGetVersion(int* version) {{ *version = {major}000; return 0; }}
         int cuDeviceGetCount(int* count) {{ *count = 1; return 0; }}
         int cuDeviceGetAttribute(int* value, int id) {{ *value = id == 75 ? {sm} / 10 : id == 76 ? {sm} % 10 : 32; return 0; }}"
    );
    build_nvidia_stub(scratch, "cuda/lib/libcuda.so.1", "src/gpu/ffi.rs", "cu", &source);
    let run = devices(scratch).env("CUDA_PATH", scratch.path("cuda")).env("XDG_CACHE_HOME", scratch.path("cache"));
    run.env("LD_LIBRARY_PATH", scratch.path("other")).succeeds().json()["backends"][1].take()
}

#[test]
fn the_advice_names_the_nvrtc_that_fits_the_driver_and_the_card() {
    let scratch = Scratch::new();
    scratch.write("cuda/lib/libnvrtc.so.12", "");
    for (major, sm, wheel) in [(12, 90, "nvrtc-cu12`"), (13, 90, "nvrtc==13.*'`"), (13, 70, "nvrtc-cu12`")] {
        let backend = cuda_backend(&scratch, major, sm);
        assert!(backend["libraries"][1]["problem"].as_str().unwrap().contains(wheel), "{backend}");
    }
}

#[test]
fn the_first_nvrtc_that_knows_the_card_and_suits_the_driver_is_used() {
    let scratch = Scratch::new();
    // Each knows one card.
    let compilers = [
        ("cuda/lib/libnvrtc.so.13", 13, 0, 120),
        ("cuda/lib/libnvrtc.so.12", 12, 1, 70),
        ("other/libnvrtc.so.12", 12, 9, 120),
    ];
    for (file, major, minor, sm) in compilers {
        let source = format!(
            "int nvrtcVersion(int* major, int* minor) {{ *major = {major}; *minor = {minor}; return 0; }}
             int nvrtcGetNumSupportedArchs(int* count) {{ *count = 1; return 0; }}
             int nvrtcGetSupportedArchs(int* numbers) {{ *numbers = {sm}; return 0; }}
             int nvrtcCompileProgram() {{ return 6; }}"
        );
        build_nvidia_stub(&scratch, file, "src/gpu/compiler/rtc.rs", "nvrtc", &source);
    }
    for (major, sm, expected) in [(13, 120, "NVRTC 13.0"), (13, 70, "NVRTC 12.1"), (12, 120, "NVRTC 12.9")] {
        let backend = cuda_backend(&scratch, major, sm);
        let named = [&backend["libraries"][1]["version"], &backend["devices"][0]["compiler"]];
        assert_eq!(named, [expected; 2], "{backend}");
    }

    // One that does not load is passed over, unless it is in CUDA_PATH.
    fs::remove_file(scratch.path("cuda/lib/libnvrtc.so.13")).unwrap();
    scratch.write("cuda/lib/libnvrtc.so.12", "");
    scratch.write("other/libnvrtc.so.13", "");
    assert_eq!(cuda_backend(&scratch, 13, 120)["devices"][0]["compiler"], "");
    fs::remove_file(scratch.path("cuda/lib/libnvrtc.so.12")).unwrap();
    assert_eq!(cuda_backend(&scratch, 13, 120)["devices"][0]["compiler"], "NVRTC 12.9");
}

#[test]
#[ignore = "needs hipRTC in ROCPIPE_TEST_ROCM"]
fn a_wave_size_that_is_not_the_compilers_does_not_compile() {
    let scratch = Scratch::new();
    for (target, flags) in [("gfx942", "-DWAVE=32"), ("gfx1100", "-DWAVE=64"), ("gfx1100", "-mwavefrontsize64")] {
        let run = scratch.rocpipe(&["kernels", "--file", "probe", "--target", target]);
        let run = run.env("ROCM_PATH", needed("ROCPIPE_TEST_ROCM")).env("ROCPIPE_KERNEL_FLAGS", flags);
        run.fails(1).says(&["WAVE is not the wave size that the compiler makes code for"]);
    }
}

/// Describes a node of AMD's kernel driver under `system/`. Node 0 is the CPU.
fn add_node(job: &GpuJob, node: u32, hardware_queues: u32) {
    let properties = format!("simd_count {}\nnum_cp_queues {hardware_queues}\n", node * 1216);
    job.scratch.write(&format!("system/sys/class/kfd/kfd/topology/nodes/{node}/properties"), properties);
}

fn start_on_system(job: &GpuJob, device: &str) -> Rocpipe {
    job.start(device, 64).env("ROCPIPE_SYSTEM_ROOT", job.scratch.path("system"))
}

#[test]
fn auto_warns_with_the_cause_if_it_cannot_reach_a_card_that_is_there() {
    let job = GpuJob::new(5);
    let without_devices =
        |device| start_on_system(&job, device).env("DOUBLE_DEVICES", "0").env("CUDA_VISIBLE_DEVICES", "");
    let assert_cause = |variable: &str, cause: &[&str]| {
        let outcome = without_devices("auto").env(variable, "9").succeeds().says(&["warning: a GPU is there"]);
        assert_eq!(outcome.says(cause).json()["device"], "cpu");
        without_devices("hip").env(variable, "9").fails(1).says(cause);
    };

    add_node(&job, 0, 0);
    let no_card = without_devices("auto").succeeds();
    assert!(!no_card.stderr.contains("warning"), "{}", no_card.stderr);

    add_node(&job, 1, 24);
    assert_cause("HIP_VISIBLE_DEVICES", &["there is no /dev/kfd", "--device /dev/kfd"]);
    // Not even root can open a folder for writing.
    fs::create_dir_all(job.scratch.path("system/dev/kfd")).unwrap();
    assert_cause("HIP_VISIBLE_DEVICES", &["cannot open", "/dev/kfd: ", "groups render and video"]);
    fs::remove_dir(job.scratch.path("system/dev/kfd")).unwrap();
    job.scratch.write("system/dev/kfd", "");
    assert_cause("HIP_VISIBLE_DEVICES", &["there is no /dev/dri/renderD*"]);
    job.scratch.write("system/dev/dri/renderD128", "");
    for variable in ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"] {
        assert_cause(variable, &["the cards seem to be hidden by", &format!("{variable}=\"9\"")]);
    }
}

#[test]
fn auto_warns_of_a_hidden_nvidia_card_only_if_it_ends_on_the_cpu() {
    let job = GpuJob::new(5);
    build_nvidia_stub(&job.scratch, "cuda/lib/libcuda.so.1", "src/gpu/ffi.rs", "cu", "int cuInit() { return 100; }");
    job.scratch.write("system/dev/nvidiactl", "");
    job.scratch.write("system/dev/nvidia0", "");
    let start =
        || start_on_system(&job, "auto").env("CUDA_PATH", job.scratch.path("cuda")).env("CUDA_VISIBLE_DEVICES", "");
    start().env("DOUBLE_DEVICES", "0").succeeds().says(&["warning: ", "hidden by CUDA_VISIBLE_DEVICES=\"\""]);
    let on_hip = start().succeeds();
    assert!(!on_hip.stderr.contains("warning"), "{}", on_hip.stderr);
}

#[test]
fn each_slot_gets_a_hardware_queue_while_the_card_has_enough() {
    let job = GpuJob::new(5);
    let queues = |run: Rocpipe| {
        run.succeeds();
        job.logged("queues").remove(0)
    };
    let start = || start_on_system(&job, "hip");
    add_node(&job, 0, 0);
    add_node(&job, 1, 24);
    assert_eq!(queues(start()), "9");
    assert_eq!(queues(start().args(["--slots", "5"])), "6");
    assert_eq!(queues(start().args(["--slots", "32"])), "12");
    assert_eq!(queues(start().env("GPU_MAX_HW_QUEUES", "2")), "2");
    add_node(&job, 1, 8);
    assert_eq!(queues(start()), "4");
}
