//! What the tests of training sets add to [`Job`].

use serde_json::Value;

use crate::job::fixture::Job;

/// Three files of `train`, and one of `validation`.
pub const SHUFFLE: &str = "shuffle = { seed = 1, scope = 'global', files = 3 }\nsplit = { validation = 0.2 }";

impl Job {
    /// A global shuffle of the ids 0 to 89, in four parts.
    pub fn shuffled() -> Self {
        let job = Self::with_files(2);
        job.add("g.parquet", 20..90);
        job.pipeline("", "", SHUFFLE);
        job
    }

    /// A mix that samples the two parts of the input `a`, and repeats the two of `b`. Its tokens are the column `n`.
    pub fn mixed() -> Self {
        let job = Self::new();
        job.add("a/f.parquet", 0..90);
        job.add("b/f.parquet", 100..110);
        job.add("b/g.parquet", 110..120);
        job.mixing("[[stage]]\nop = 'compute'\noutput = 'n'\nexpression = 'id % 3 + 1'", "tokens = 140, column = 'n'");
        job
    }

    /// Writes a pipeline that mixes `corpus/a` and `corpus/b` in equal shares.
    pub fn mixing(&self, stages: &str, mix: &str) {
        let inputs = ["a", "b"].map(|it| format!("[[input]]\nname = '{it}'\npath = 'corpus/{it}'\nweight = 1\n"));
        let output = format!("[output]\npath = 'out'\nrejected = true\nmix = {{ {mix} }}\n{SHUFFLE}\n");
        self.write("pipeline.toml", format!("{}{stages}\n{output}", inputs.concat()));
    }

    pub fn finished(self) -> Self {
        self.run("").succeeds();
        self
    }

    /// The files in which `verify` finds this kind of problem.
    pub fn problems(&self, kind: &str) -> Vec<String> {
        let report = self.command("verify", "--sample 0").fails(1).json();
        let found = report["problems"].as_array().unwrap().iter().filter(|problem| problem["kind"] == kind);
        found.map(|problem| problem["file"].as_str().unwrap().to_owned()).collect()
    }

    pub fn is_complete(&self) -> bool {
        self.manifest()["complete"] == Value::Bool(true)
    }

    pub fn scattered(&self) -> Vec<String> {
        self.files("out/_rocpipe/passes/scatter")
    }
}
