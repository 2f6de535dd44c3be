//! `deploy/rocpipe.sbatch` and `deploy/submit-slurm.sh` on a real Slurm of one node, on loopback.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::fixture::{Job, wait_until};
use super::servers::{Daemon, free_ports};
use crate::support::{Outcome, Scratch, repository};

pub struct Slurm {
    daemons: Vec<Daemon>,
    home: Scratch,
}

impl Slurm {
    pub fn start() -> Self {
        let home = Scratch::new();
        fs::set_permissions(home.path(""), Permissions::from_mode(0o755)).unwrap();
        let key = home.write("munge.key", [(); 64].map(|()| fastrand::u8(..)));
        fs::set_permissions(key, Permissions::from_mode(0o600)).unwrap();
        let at = home.path("").display().to_string();
        let [controller, node] = free_ports();
        let settings = format!(
            "ClusterName=test SlurmUser=root SlurmctldHost=localhost(127.0.0.1) SlurmctldPort={controller} \
             SlurmdPort={node} CommunicationParameters=NoCtldInAddrAny,NoInAddrAny AuthInfo=socket={at}munge \
             StateSaveLocation={at}state SlurmdSpoolDir={at}spool SlurmctldPidFile={at}slurmctld.pid \
             SlurmdPidFile={at}slurmd.pid ProctrackType=proctrack/pgid TaskPlugin=task/none MpiDefault=none \
             MailProg=/bin/true SelectType=select/cons_tres SelectTypeParameters=CR_CPU ReturnToService=2 \
             SlurmdParameters=config_overrides SchedulerParameters=sched_interval=1,batch_sched_delay=0"
        );
        let node =
            "NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=40000\nPartitionName=all Nodes=ALL Default=YES";
        home.write("slurm.conf", format!("{}\n{node}\n", settings.replace(' ', "\n")));

        let mut slurm = Self { daemons: Vec::new(), home };
        slurm.daemon(&format!(
            "munged -F --force --socket {at}munge --key-file {at}munge.key --pid-file {at}munged.pid --seed-file {at}seed \
             --origin 127.0.0.1"
        ));
        wait_until("munged", || slurm.home.path("munge").exists());
        slurm.daemon("slurmctld -D");
        slurm.daemon("slurmd -D");
        wait_until("an idle node", || slurm.call("sinfo", &["-h", "-o", "%T"]).stdout.trim() == "idle");
        slurm
    }

    /// Slurm listens at the address of its host name. So each daemon gets a UTS namespace in which that is `localhost`.
    fn daemon(&mut self, line: &str) {
        let mut command = self.command("unshare");
        command.args(["--uts", "sh", "-c", &format!("hostname localhost && exec {line}")]);
        let log = self.home.path(format!("{}.log", line.split(' ').next().unwrap()));
        self.daemons.push(Daemon::start(&mut command, &log));
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("SLURM_CONF", self.home.path("slurm.conf")).current_dir(self.home.path(""));
        command
    }

    fn call(&self, program: &str, args: &[&str]) -> Outcome {
        self.command(program).args(args).output().expect("Slurm is installed").into()
    }

    /// Runs `deploy/submit-slurm.sh`, with `program` as the binary. The passes that would get a GPU get the comment `gpu`.
    pub fn submit(&self, job: &Job, shards: usize, program: impl AsRef<OsStr>) -> Outcome {
        let mut submit = self.command(repository("deploy/submit-slurm.sh"));
        submit.args([&shards.to_string(), "pipeline.toml", "--device", "cpu", "--threads", "1"]);
        submit.env("ROCPIPE_SBATCH_GPU", "--cpus-per-task=1 --comment=gpu");
        submit.env("ROCPIPE_SBATCH_CPU", "--cpus-per-task=1").env("ROCPIPE", program);
        Outcome::from(submit.envs(Job::variables()).current_dir(job.path("")).output().unwrap()).exited(0)
    }

    fn requeue(&self, task: &str) {
        self.call("scontrol", &["requeue", task]).exited(0);
        wait_until("the task to be pending", || {
            self.call("squeue", &["-h", "-j", task, "-o", "%T"]).stdout.trim() == "PENDING"
        });
        // Slurm would otherwise hold a requeued job for two minutes. A start within the second in which the first
        // attempt ended is refused, as its credential counts as revoked.
        self.call("scontrol", &["update", &format!("JobId={task}"), "StartTime=now+2"]).exited(0);
    }

    pub fn wait_for_jobs(&self) {
        wait_until("the queue to empty", || self.call("squeue", &["-h"]).exited(0).stdout.is_empty());
    }
}

impl Drop for Slurm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.call("scancel", &["--signal=KILL", "--full", "--user=root"]);
            for log in self.home.files("").iter().filter(|name| name.ends_with(".log")) {
                eprintln!("{log}:\n{}", fs::read_to_string(self.home.path(log)).unwrap_or_default());
            }
        }
    }
}

#[test]
#[ignore = "needs root, and Debian's slurm-wlm and munge"]
fn an_array_finishes_after_one_task_is_killed_and_requeued() {
    let (job, slurm) = (Job::with_files(24), Slurm::start());
    // The first attempt of task 1 dies by kill -9, with one file committed and the next half way.
    let wrapper = format!(
        "#!/bin/sh\n[ \"$SLURM_ARRAY_TASK_ID/$SLURM_RESTART_COUNT\" = 1/ ] && export ROCPIPE_FAULT=recorded:kill:2\n\
         exec '{}' \"$@\"\n",
        crate::support::binary()
    );
    let wrapper = job.write_script("wrapper", &wrapper);

    let mut sbatch = slurm.command("sbatch");
    sbatch.args(["--parsable", "--array=0-3", "--cpus-per-task=1"]).arg(repository("deploy/rocpipe.sbatch"));
    sbatch.args(["pipeline.toml", "--device", "cpu", "--threads", "1"]).env("ROCPIPE", wrapper);
    let array = Outcome::from(sbatch.current_dir(job.path("")).output().unwrap()).exited(0).stdout.trim().to_owned();
    let task = format!("{array}_1");
    slurm.wait_for_jobs();
    let shown = slurm.call("scontrol", &["show", "job", &task]).exited(0).stdout;
    assert!(shown.contains("ExitCode=0:9"), "{shown}");
    assert_eq!(job.manifest()["complete"], false);

    slurm.requeue(&task);
    slurm.wait_for_jobs();
    job.assert_complete(0..240);
    let log = fs::read_to_string(job.path(format!("rocpipe-{task}.log"))).unwrap();
    assert!(log.contains(r#""shard":{"index":1,"count":4}"#) && log.contains(r#""files_skipped":1,"#), "{log}");
}

#[test]
#[ignore = "needs root, and Debian's slurm-wlm and munge"]
fn a_chain_of_arrays_finishes_after_one_task_is_killed_and_requeued() {
    let (job, slurm) = (Job::with_files(12), Slurm::start());
    job.add("g.parquet", 60..150);
    job.deduplicating(1, "");
    // The first attempt of task 1 of `sign` dies by kill -9. The task itself stays, as if its node hung, because one
    // that has failed would cancel the chain.
    let wrapper = format!(
        "#!/bin/sh\n\
         [ \"$SLURM_JOB_NAME/$SLURM_ARRAY_TASK_ID/$SLURM_RESTART_COUNT\" = rocpipe-sign/1/ ] || exec '{0}' \"$@\"\n\
         ROCPIPE_FAULT=published:kill:2 '{0}' \"$@\" || echo \"$SLURM_ARRAY_JOB_ID\"_1 >killed\nexec sleep 100\n",
        crate::support::binary()
    );
    let wrapper = job.write_script("wrapper", &wrapper);
    let submitted = slurm.submit(&job, 3, wrapper);
    let killed = || fs::read_to_string(job.path("killed")).unwrap_or_default();
    wait_until("the kill", || killed().ends_with('\n'));
    let queued = slurm.call("squeue", &["-h", "-o", "%j %K %k %F"]).exited(0).stdout;
    let last = format!("rocpipe-write 0-2 gpu {}", submitted.stdout);
    assert!(
        ["rocpipe-match 0-2 (null)", "rocpipe-cluster 0 (null)", &last].iter().all(|it| queued.contains(it)),
        "{queued}"
    );

    slurm.requeue(killed().trim());
    slurm.wait_for_jobs();
    job.assert_complete(0..150);
    job.assert_equals_a_run_from_nothing();
}

#[test]
#[ignore = "needs root, and Debian's slurm-wlm and munge"]
fn a_chain_of_arrays_makes_a_mix_and_asks_for_no_gpu_to_write_it() {
    let (job, slurm) = (Job::mixed(), Slurm::start());
    slurm.submit(&job, 2, crate::support::binary());
    slurm.wait_for_jobs();
    let ended = slurm.call("squeue", &["-h", "--states=CD", "-o", "%j %k"]).exited(0).stdout;
    assert!(["count gpu", "mix (null)", "scatter gpu", "write (null)"].iter().all(|it| ended.contains(it)), "{ended}");
    job.assert_equals_a_run_from_nothing();
}
