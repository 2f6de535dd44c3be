//! Tokenizers from the Hub, against a mock on the loopback interface.

use super::fixtures;
use super::harness::{Ids, Job, oracle, pipeline};
use super::text;
use crate::support::Rocpipe;
use crate::support::hub::{Fault, Hub, Response, TOKEN};

const OLD: &str = "gpt2";
const NEW: &str = "llama3";

/// A job, and a Hub whose model `org/open` has the tokenizer [`OLD`].
struct HubJob {
    hub: Hub,
    job: Job,
    first_commit: String,
}

fn file(family: &str) -> String {
    fixtures::tokenizer(family).to_string()
}

impl HubJob {
    fn new(seed: u64) -> Self {
        let hub = Hub::start();
        let first_commit = hub.commit("models/org/open", "main", &[("tokenizer.json", file(OLD))]);
        Self { hub, job: Job::new(text::awkward_rows(seed, 10)), first_commit }
    }

    /// A run into an output that has never been used, and so has no pins.
    fn fresh(&self, name: &str, keys: &str) -> Rocpipe {
        self.job.command(name, keys).envs(self.hub.environment(&self.job.scratch))
    }

    fn clear_cache(&self) {
        std::fs::remove_dir_all(self.job.scratch.path("hf")).unwrap();
    }

    #[track_caller]
    fn assert_ids(&self, family: &str) {
        let expected: Ids = self.job.expected(&oracle(&file(family), "plain"), false);
        self.job.assert_ids(&expected, family);
    }
}

#[test]
fn a_download_fills_the_standard_cache_which_serves_offline() {
    let case = HubJob::new(1);
    let commit = &case.first_commit;
    case.fresh("org/open", "").env("HF_HUB_OFFLINE", "1").fails(2).says(&["org/open", "HF_HUB_OFFLINE"]);
    assert_eq!(case.hub.take_log().len(), 0);

    assert_eq!(case.fresh("org/open", "").succeeds().json()["stages"][0]["commit"], **commit);
    case.assert_ids(OLD);
    let cache = "hf/hub/models--org--open";
    let cached = |path: &str| std::fs::read_to_string(case.job.scratch.path(cache).join(path)).unwrap();
    assert_eq!(cached("refs/main"), *commit);
    assert_eq!(cached(&format!("blobs/{}", case.job.scratch.files(&format!("{cache}/blobs"))[0])), file(OLD));
    assert_eq!(cached(&format!("snapshots/{commit}/tokenizer.json")), file(OLD));

    case.hub.take_log();
    case.fresh("org/open", "").env("HF_HUB_OFFLINE", "1").succeeds();
    case.fresh("org/open", &format!("revision = '{commit}'")).succeeds();
    assert_eq!(case.hub.take_log().len(), 0);

    // A commit that leaves the file as it was needs no second download.
    case.hub.commit("models/org/open", "main", &[("README.md", "new")]);
    case.fresh("org/open", "").succeeds();
    assert!(case.hub.take_log().iter().all(|exchange| exchange.request.method == "HEAD"));
}

#[test]
fn a_cache_that_cannot_be_written_is_done_without() {
    let case = HubJob::new(4);
    case.job.scratch.write("hf", "a file in the folder's place");
    case.fresh("org/open", "").succeeds();
    case.assert_ids(OLD);
}

#[test]
fn a_name_or_url_stays_pinned_to_its_first_commit() {
    for name in ["org/open", "hf://org/open/tokenizer.json"] {
        let case = HubJob::new(2);
        case.fresh(name, "").succeeds();
        case.hub.commit("models/org/open", "main", &[("tokenizer.json", file(NEW))]);
        case.clear_cache();
        let again = case.job.scratch.run(&pipeline(name, "")).envs(case.hub.environment(&case.job.scratch));
        assert_eq!(again.succeeds().json()["files_skipped"], 1);
        case.assert_ids(OLD);

        case.fresh(name, "").succeeds();
        case.assert_ids(NEW);
    }
}

#[test]
fn revisions_renames_and_folders_are_followed() {
    let case = HubJob::new(3);
    case.hub.commit(
        "models/org/open",
        "refs/pr/1",
        &[("tokenizer.json", file(NEW)), ("a/b/tokenizer.json", file(OLD))],
    );
    for (name, keys, family) in [
        ("org/renamed", "revision = 'refs/pr/1'", NEW),
        ("hf://org/open", "", OLD),
        ("hf://org/open/tokenizer.json", "revision = 'refs/pr/1'", NEW),
        ("hf://org/open@refs/pr/1/a/b/", "", OLD),
    ] {
        case.fresh(name, keys).succeeds();
        case.assert_ids(family);
    }
    case.fresh("hf://org/open@refs/pr/1/a/b/", "").env("HF_HUB_OFFLINE", "1").succeeds();

    case.fresh("org/open", "revision = 'v9'").fails(2).says(&["no revision `v9`"]);
    case.fresh("org/open", "revision = '../x'").fails(2).says(&["not the name of a branch"]);
    case.fresh("org/absent", "").fails(2).says(&["org/absent", "no such file", "check the name"]);
    case.fresh("hf://org/open/other.json", "").fails(2).says(&["has no file other.json"]);
    case.fresh("hf://org/open@v1", "revision = 'v2'").fails(2).says(&["remove `revision`"]);
}

#[test]
fn a_gated_model_needs_a_token_from_any_of_its_places_or_else_the_cache() {
    let case = HubJob::new(5);
    case.hub.commit("models/org/gated", "main", &[("tokenizer.json", file(NEW))]);
    case.fresh("org/gated", "").fails(2).says(&["gated", "HF_TOKEN"]);
    for variable in ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"] {
        case.fresh("org/gated", "").env(variable, TOKEN).succeeds();
        case.clear_cache();
    }
    let saved = case.job.scratch.write("hf/token", format!("{TOKEN}\n"));
    case.fresh("org/gated", "").succeeds();
    std::fs::remove_file(saved).unwrap();
    case.fresh("org/gated", "").succeeds().says(&["cached copy", "gated"]);
    case.assert_ids(NEW);
}

#[test]
fn a_cached_gated_model_serves_after_a_401() {
    let case = HubJob::new(6);
    case.fresh("org/open", "").succeeds();
    case.hub.set_faults(|_, _| Some(Fault::Answer(Response::new(401).with("x-error-code", "GatedRepo"))));
    case.fresh("org/open", "").succeeds();
    case.assert_ids(OLD);
}

#[test]
fn a_rate_limit_is_waited_out_and_one_that_lasts_is_no_mistake_of_the_pipeline() {
    let case = HubJob::new(7);
    case.hub.set_faults(|_, _| Some(Fault::busy(429)));
    case.fresh("org/open", "").fails(1).says(&["org/open", "429", "HF_TOKEN"]);
    case.fresh("org/open", "no_such_key = 1").fails(2).says(&["429", "no_such_key"]);

    let limit = Response::new(429).with("ratelimit", "\"resolvers\";r=0;t=0");
    let mut faults = [Fault::Answer(limit)].into_iter().chain([429, 503, 502, 408, 500].map(Fault::busy));
    case.hub.set_faults(move |_, _| faults.next());
    case.fresh("org/open", "").succeeds().says(&["429", "waiting 1 s"]);
    case.assert_ids(OLD);

    case.hub.take_log();
    case.hub.set_faults(|_, _| Some(Fault::busy(429)));
    case.fresh("org/open", "").succeeds().says(&["cached copy", "429"]);
    assert_eq!(case.hub.take_log().len(), 1);
}
