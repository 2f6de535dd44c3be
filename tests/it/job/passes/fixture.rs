//! What the tests of several passes add to [`Job`]. A row's text follows from its id, so a duplicate is an id that
//! comes again, and a complete output has each id once.

use std::collections::BTreeMap;
use std::fs;

use crate::job::fixture::Job;

impl Job {
    /// Writes a pipeline of one or two `dedup` stages, with `input` added to that section. Of two, the first is exact
    /// and sees only the even ids, and a column that is made before it must be stored.
    pub fn deduplicating(&self, stages: usize, input: &str) {
        let compute = "[[stage]]\nop = 'compute'";
        let exact = format!(
            "{compute}\noutput = 'twice'\nexpression = 'id * 2'\n\
             {compute}\noutput = 'even'\nexpression = 'CASE WHEN id % 2 = 0 THEN text END'\n\
             [[stage]]\nop = 'dedup'\nname = 'exact'\ninput = 'even'\nmethod = 'exact'\n"
        );
        // A text has seven words, so no two ids have a shingle in common.
        let minhash = "[[stage]]\nop = 'dedup'\ninput = 'text'\nngram = 7";
        self.pipeline(input, &format!("{}{minhash}", if stages == 2 { &exact } else { "" }), "");
    }

    /// Each pass's name, whether it is sharded, and whether it uses the device.
    pub fn passes(&self) -> Vec<(String, bool, bool)> {
        let listed = self.rocpipe(&["check", "pipeline.toml", "--list-passes"]).succeeds().stdout;
        let name = |line: &str| line.split(' ').next().unwrap().to_owned();
        listed.lines().map(|line| (name(line), line.contains(" sharded "), line.ends_with(" device"))).collect()
    }

    /// By pass, the number of its scratch files and records. Their names differ from run to run.
    pub fn scratch_counts(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for name in self.files("out/_rocpipe/passes") {
            *counts.entry(name.split('/').next().unwrap().to_owned()).or_default() += 1;
        }
        counts
    }

    /// Compares the data files' bytes, the manifest's counts, and the number of scratch files.
    #[track_caller]
    pub fn assert_equals_a_run_from_nothing(&self) {
        let summary = || {
            let counts = ["complete", "rows_in", "rows_dropped", "stages", "files", "splits", "mix"]
                .map(|key| self.manifest()[key].take());
            (counts, self.scratch_counts())
        };
        let found = (self.snapshot(), summary());
        fs::rename(self.path("out"), self.path("set-aside")).unwrap();
        self.run("").succeeds();
        assert_eq!(found.1, summary());
        assert!(found.0 == self.snapshot(), "the data files differ");
        fs::remove_dir_all(self.path("out")).unwrap();
        fs::rename(self.path("set-aside"), self.path("out")).unwrap();
    }
}
