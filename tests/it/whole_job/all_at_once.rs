//! Three shards at once, kills, a disk that keeps filling up, and files that arrive meanwhile.

use std::thread;
use std::time::Duration;

use super::disk::Disk;
use super::fixture::{FIRST_INPUT, LAST_INPUT, THREE_SHARDS, assert_only_tidies, undisturbed};
use super::killer::{Killer, repeat_until};
use crate::job::fixture::Job;

#[test]
#[ignore = "needs the right to mount a tmpfs in a namespace of its own"]
fn a_job_that_meets_every_trouble_equals_an_undisturbed_one() {
    let job = Job::pretraining().without(FIRST_INPUT).without(LAST_INPUT);
    let (disk, mut killer, mut random) = (Disk::under(&job), Killer::new(7), fastrand::Rng::with_seed(7));
    let mut full_disks = 0;
    let mut run_until = |goal: &str, mut late: Option<&str>, is_reached: &dyn Fn() -> bool| {
        repeat_until(goal, || {
            match full_disks {
                // Chance alone could kill every run before it finds the disk full.
                0 => disk.leave_free(0),
                _ if random.bool() => disk.leave_free(random.u64(..10) * 4),
                _ => disk.make_room(),
            }
            let survivors = thread::scope(|scope| {
                let round = scope.spawn(|| killer.round(THREE_SHARDS.map(|shard| job.run(shard))));
                if let Some(input) = late.take() {
                    thread::sleep(Duration::from_millis(random.u64(..100)));
                    job.deliver(input);
                }
                round.join().unwrap()
            });
            for failed in survivors.into_iter().filter(|outcome| outcome.code != Some(0)) {
                let is_full = failed.stderr.contains("No space left on device");
                // A shard that has seen the new file can remove results that an older one still needs.
                failed.exited(1).says(if is_full { &["cannot write out/"] } else { &["another run", "run again"] });
                full_disks += usize::from(is_full);
            }
            is_reached()
        });
    };
    run_until("rejected rows", None, &|| !job.files("out/_rejected").is_empty());
    run_until("a data file", Some(LAST_INPUT), &|| !job.outputs().is_empty());
    let all_rows = &undisturbed().manifest["rows_in"];
    run_until("the job", Some(FIRST_INPUT), &|| job.is_complete() && job.manifest()["rows_in"] == *all_rows);

    disk.make_room();
    assert_only_tidies(job.run(""));
    job.assert_equals_an_undisturbed_run();
    println!("{} kills: {:?}; {full_disks} full disks", killer.total, killer.counts);
    assert!(killer.total > 0);
}
