//! The occupancy that `rocpipe kernels` reports, with the vendors' real compilers.

use serde_json::Value;

use crate::support::{Rocpipe, Scratch, needed};

fn kernels(scratch: &Scratch, targets: &str) -> Rocpipe {
    let run = scratch.rocpipe(&["kernels", "--target", targets]);
    run.env("ROCM_PATH", needed("ROCPIPE_TEST_ROCM")).env("CUDA_PATH", needed("ROCPIPE_TEST_CUDA"))
}

/// The fewest waves of eight that a kernel may have on a SIMD of an MI250 or MI300X.
fn floor(kernel: &str) -> u64 {
    match kernel {
        "snappy/scan_tags" | "snappy/link_tiles" => 2,
        "text_pages/compress_blocks" => 1,
        "tokenize_pieces/look_up" => 7,
        _ => 4,
    }
}

#[test]
#[ignore = "needs hipRTC and NVRTC in ROCPIPE_TEST_ROCM and ROCPIPE_TEST_CUDA"]
fn no_kernel_falls_below_its_floor_on_cdna() {
    let report = kernels(&Scratch::new(), "gfx90a,gfx942").args(["--json"]).succeeds().json();
    let rows = report["kernels"].as_array().unwrap();
    assert_eq!(rows.iter().filter(|row| row["kernel"] == "tokenize_pieces/look_up").count(), 2);
    let is_low = |row: &&Value| row["occupancy"].as_u64().unwrap() < floor(row["kernel"].as_str().unwrap());
    let low: Vec<&Value> = rows.iter().filter(is_low).collect();
    assert!(low.is_empty(), "{low:#?}");
}

/// Nothing but the architecture limits a copy, so AMD's compiler checks our table of limits.
#[test]
#[ignore = "needs hipRTC and NVRTC in ROCPIPE_TEST_ROCM and ROCPIPE_TEST_CUDA"]
fn a_small_kernel_fills_a_simd() {
    let targets = "gfx90a,gfx942,gfx1030,gfx1100,gfx1151,gfx1201,gfx1010,sm_86,sm_90,sm_75";
    let text = kernels(&Scratch::new(), targets).args(["--file", "probe"]).succeeds().stdout;
    let rows = text.lines().filter(|line| line.contains("probe/copy_vectors"));
    let occupancy: Vec<&str> = rows.filter_map(|line| line.split_whitespace().nth_back(1)).collect();
    assert_eq!(occupancy, ["8/8", "8/8", "16/16", "16/16", "16/16", "16/16", "20", "12/12", "16/16", "-"]);
}

#[test]
#[ignore = "needs hipRTC and NVRTC in ROCPIPE_TEST_ROCM and ROCPIPE_TEST_CUDA"]
fn nvidia_occupancy_follows_each_kernels_block_size() {
    let report = kernels(&Scratch::new(), "sm_86,sm_75").args(["--file", "snappy", "--json"]).succeeds().json();
    let figures = |target: &str, kernel: &str| {
        let mut rows = report["kernels"].as_array().unwrap().iter();
        let row = rows.find(|row| row["target"] == target && row["kernel"] == kernel).unwrap();
        ["occupancy", "max_occupancy"].map(|name| row.get(name).unwrap().as_u64())
    };
    // The 100 KiB of shared memory hold two blocks of either kernel: of 8 waves, and of 16.
    assert_eq!(figures("sm_86", "snappy/scan_tags"), [Some(4), Some(12)]);
    assert_eq!(figures("sm_86", "snappy/expand_tags"), [Some(8), Some(12)]);
    assert_eq!(figures("sm_75", "snappy/scan_tags"), [None, None]);
}
