//! A small file system for a job's output, which really fills up.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::{Child, Command, Stdio};

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};

use crate::job::fixture::Job;

const SIZE_KIB: u64 = 4096;

/// A tmpfs in a mount namespace of its own. Other processes reach it through `/proc`, by the shell that holds it.
pub struct Disk {
    holder: Child,
    /// Takes up the room that the job may not have.
    ballast: File,
}

impl Disk {
    /// Makes the job's `out/` a link to a folder on a new disk.
    pub fn under(job: &Job) -> Self {
        let script = format!("mkdir disk && mount -t tmpfs -o size={SIZE_KIB}k none disk && echo mounted && read -r _");
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", &script]).current_dir(job.path(""));
        let mut holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(holder.stdout.take().unwrap()).lines().next().expect("the tmpfs is mounted").unwrap();
        let root = format!("/proc/{}/cwd/disk", holder.id());
        fs::create_dir(format!("{root}/out")).unwrap();
        symlink(format!("{root}/out"), job.path("out")).unwrap();
        Self { holder, ballast: File::create(format!("{root}/ballast")).unwrap() }
    }

    /// Leaves this much room beyond what the job has now.
    pub fn leave_free(&self, kib: u64) {
        self.make_room();
        let space = fstatvfs(&self.ballast).unwrap();
        fallocate(&self.ballast, FallocateFlags::empty(), 0, space.f_bavail * space.f_frsize - kib * 1024).unwrap();
    }

    pub fn make_room(&self) {
        self.ballast.set_len(0).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // This closes the shell's input, which ends it.
        _ = self.holder.wait();
    }
}
