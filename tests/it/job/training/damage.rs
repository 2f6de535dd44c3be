//! A data file, a scratch file or a record is damaged, lost or replaced.

use crate::job::fixture::Job;
use crate::job::passes::damage::Damage;
use crate::job::passes::done;

const FILE: &str = "data/train/part-00001.parquet";

#[test]
fn a_data_file_that_is_lost_or_damaged_is_the_only_one_written_again() {
    for job in [Job::shuffled().finished(), Job::mixed().finished()] {
        let (expected, path) = (job.snapshot(), format!("out/{FILE}"));
        for kind in ["missing", "damaged"] {
            if kind == "missing" {
                job.remove(&path)
            } else {
                job.overwrite_keeping_mtime(&path, 30, b"rot")
            }
            assert_eq!((job.problems(kind), job.is_complete()), (vec![FILE.to_owned()], false));
            assert_eq!(job.counts(""), (1, 3));
            assert!(job.snapshot() == expected && job.is_complete() && job.scattered().is_empty(), "{kind}");
        }
        job.command("verify", "").succeeds();
    }
}

#[test]
fn a_file_that_is_not_ours_is_refused_before_any_input_is_read() {
    for (job, cause) in [(Job::shuffled(), "no record of writing"), (Job::shuffled().finished(), "changed since")] {
        job.write(&format!("out/{FILE}"), "mine");
        ["check", "run"].iter().for_each(|it| _ = job.command(it, "").fails(2).says(&[FILE, cause]));
        assert_eq!((job.scattered().len(), &job.snapshot()["train/part-00001.parquet"][..]), (0, &b"mine"[..]));
    }
}

#[test]
fn a_damaged_scattered_file_is_the_only_one_made_again() {
    let expected = Job::shuffled().finished().snapshot();
    for damage in [Damage::Flip(30), Damage::Flip(100), Damage::Cut, Damage::Remove] {
        let job = Job::shuffled();
        job.edit_pipeline("[input]", "[input]\non_error = 'skip'");
        job.run("--pass scatter").succeeds();
        let name = damage.apply(&job, "scatter", ".bin");
        if let Damage::Flip(_) = damage {
            job.run("--threads 1").fails(1).says(&[&format!("{name} is damaged"), "made anew"]);
        }
        assert_eq!(done(&job.run("").succeeds().json())[0], 1, "{damage:?}");
        assert!(job.snapshot() == expected && job.is_complete() && job.scattered().is_empty(), "{damage:?}");
    }
}

#[test]
fn verify_names_damage_to_the_scratch_files_of_a_mix_and_no_data_file_is_written_again() {
    let job = Job::mixed().finished();
    for (pass, suffix, damage) in [
        ("count", ".bin", Damage::Flip(50)),
        ("count", ".json", Damage::Cut),
        ("mix", ".bin", Damage::Remove),
        ("mix", ".json", Damage::Flip(50)),
    ] {
        let name = damage.apply(&job, pass, suffix);
        assert_eq!(job.problems("damaged"), [name]);
        assert_eq!((job.counts(""), job.is_complete()), ((0, 4), true), "{pass} {suffix} {damage:?}");
    }
    job.assert_equals_a_run_from_nothing();
}

#[test]
fn a_damaged_record_costs_its_part_or_its_data_file() {
    let job = Job::shuffled().finished();
    let cut = |text: &str| {
        let records = job.contents("out/_rocpipe/records");
        let (name, _) = records.iter().find(|(_, record)| String::from_utf8_lossy(record).contains(text)).unwrap();
        job.write(&format!("out/_rocpipe/records/{name}"), "{");
    };
    cut("f0.parquet");
    assert_eq!((job.counts(""), job.is_complete()), ((0, 4), true));
    cut("train/part-00001");
    job.run("").fails(2).says(&[FILE, "cut short or damaged", "move the file away"]);
    job.remove(&format!("out/{FILE}"));
    assert_eq!(job.counts(""), (1, 3));
    job.assert_complete(0..90);
}
