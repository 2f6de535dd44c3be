//! `deploy/submit-slurm.sh` with three shards, on a real Slurm.

use crate::job::fixture::Job;
use crate::job::slurm::Slurm;
use crate::support::binary;

#[test]
#[ignore = "needs root, and Debian's slurm-wlm and munge"]
fn a_chain_that_a_kill_has_broken_is_finished_by_submitting_it_again() {
    let (job, slurm) = (Job::pretraining(), Slurm::start());
    let script = format!(
        "#!/bin/sh\n\
         [ \"$SLURM_JOB_NAME/$SLURM_ARRAY_TASK_ID\" = rocpipe-scatter/1 ] && export ROCPIPE_FAULT=recorded:kill\n\
         exec '{}' \"$@\"\n",
        binary()
    );
    slurm.submit(&job, 3, job.write_script("wrapper", &script));
    slurm.wait_for_jobs();
    assert!(!job.is_complete() && !job.scattered().is_empty() && job.outputs().is_empty());
    job.assert_has_only_final_files();

    slurm.submit(&job, 3, binary());
    slurm.wait_for_jobs();
    job.assert_equals_an_undisturbed_run();
}
