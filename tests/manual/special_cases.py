"""What the examples need beyond `workspace.py`, and those that are not run here, with the reasons.

A key is a page's name and some text of one of its blocks. A key that names no block fails a test.
"""

# Their blocks run in order, in one folder.
WALKTHROUGHS = ["README.md", "tutorial.md"]

# Commands that are not run, by a regular expression. Their `rocpipe` flags are parsed, and their scripts must exist.
NOT_RUN = {
    r"\bcargo |^pip install|^\.ci/run": "builds or tests the project, as the other steps of CI do",
    r"--device hip|rocpipe (devices|kernels)": "needs a GPU or its compiler, or looks for one",
    r"sbatch|submit-slurm|submit-kubernetes": "needs a cluster; tests/it/job/ runs the scripts",
    r"python bench/|^R=": "a benchmark",
    r"tests/released/": "freezes a release",
    r"pretrain_gpt\.py": "Megatron's own script; tests/it/outputs/with_megatron.py tests the flag",
}

# Blocks that another test reads from the page and runs.
RUN_ELSEWHERE = {
    ("chat.md", "SFTTrainer"): "tests/it/chat/with_trl.py",
    ("loaders.md", "SFTTrainer"): "tests/it/outputs/trainers.rs",
    ("dedup.md", "def minhash_keys"): "tests/it/filters/dedup/mod.rs",
    ("python.md", "DataLoader"): "tests/python/test_models.py",
}

# Blocks whose every line is in a file that Cargo compiles.
COPIED_FROM = {("pipeline.md", "Pipeline::load"): "src/lib.rs"}

EXEMPT = {
    ("architecture.md", "every worker thread"): "a diagram",
    ("commit-protocol.md", "claims/1.json"): "a diagram",
    ("gpus.md", "slot.launch"): "a fragment, which uses private items",
}

# Shell commands that make the state which a block starts from.
SETUP = {
    ("pipeline.md", "no column `txt`"): """sed -i 's/input = "text"/input = "txt"/' pipeline.toml""",
    ("operations.md", "was not set, is 2048"): "sed -i '/^eos/a max_tokens = 2048' pipeline.toml",
    ("operations.md", "damaged: "): "truncate --size 4096 out/data/part-1.parquet",
    ("cluster.md", "sign sharded device"): "cp dedup-and-mix.toml pipeline.toml",
    ("commit-protocol.md", "recorded:kill"): "rm -r out",
    ("s3.md", "--input s3://"): "mkdir -p s3/bucket && cp -r corpus s3/bucket",
    ("inspect.md", "rocpipe init"): "mkdir gpt2 && cp sample-data/tokenizer.json gpt2",
    ("inspect.md", "out/pretraining"): "rocpipe run pipelines/pretraining.toml",
    ("inspect.md", "out/deduplicate"): "rocpipe run pipelines/deduplicate.toml",
    ("inspect.md", "out/quickstart"): "rocpipe run pipelines/quickstart.toml",
    ("inspect.md", "out/model-drift"): "rocpipe run pipelines/model-drift.toml",
    ("filters.md", "SELECT reason"): "rm -r out && rocpipe run pipelines/language-filter.toml --output out",
    ("loaders.md", '"holdout"'): """
        echo 'split = { holdout = 0.2 }' >> pipeline.toml
        rocpipe run pipeline.toml --overwrite""",
    ("python.md", "progress=True"): "rm -r out",
    ("python.md", ">>> "): "rm -r out",
    ("python-stage.md", "ZeroDivisionError"): r"""
        rm -r out corpus/part-1.parquet
        printf 'def score(batch):\n    1 / 0\n' > score.py
        printf '[[stage]]\nop = "python"\nfunction = "score.py:score"\n' >> pipeline.toml
        printf 'inputs = ["text"]\noutputs = { s = "float32" }\n' >> pipeline.toml""",
    ("schemas.md", "is widened"): r"""
        rm -r out corpus/* && sed -i '/^columns/d' pipeline.toml
        for file in a b; do echo '{"text": "", "score": 1}' > corpus/$file.jsonl; done
        seq 90411 | sed 's/.*/{"text": "", "score": 1}/' > corpus/c.jsonl
        echo '{"text": "", "score": 0.5}' >> corpus/c.jsonl""",
    ("split-patterns.md", "our engines do not cover"): r"""
        rm -r out
        jq '.pre_tokenizer = {type: "Sequence", pretokenizers: [
            {type: "Split", pattern: {Regex: "\\p{N}{1,3}?"}, behavior: "Isolated", invert: false},
            (.pre_tokenizer | .use_regex = false)]}' \
            sample-data/tokenizer.json > openai-community/gpt2/tokenizer.json""",
}

# Python that defines the names which a block takes for granted.
GIVEN = {
    ("loaders.md", '"holdout"'): "from datasets import load_dataset",
    ("recipes.md", "lstsq"): "import numpy as np; old, new = np.random.rand(99, 48), np.random.rand(99, 32)",
    ("recipes.md", "linalg.eigh"): "import numpy as np; passages = np.random.rand(99, 32)",
    ("recipes.md", "ridge"): "import numpy as np; vectors, is_good = np.random.rand(99, 32), np.arange(99) % 2",
    ("python.md", "progress=True"): "import rocpipe",
}

# The input of a fragment of a pipeline, where `corpus/` will not do.
INPUTS = {
    ("filters.md", "only = "): [{"name": "web", "path": "web/"}, {"name": "code", "path": "corpus/"}],
    ("schemas.md", 'column = "lang"'): {"path": "partitioned/"},
}

# The stages that a fragment of a pipeline gets first, if it names one of these columns and does not make it.
TOKENIZE = {"op": "tokenize", "input": "text", "output": "input_ids", "tokenizer": "openai-community/gpt2", "eos": 0}
MADE_BY = {
    "input_ids": [TOKENIZE],
    "language_score": [{"op": "fasttext", "input": "text", "output": "language", "model": "lid.176.ftz"}],
    "windows": [
        TOKENIZE,
        {"op": "embed", "input": "input_ids", "output": "windows", "table": "embeddings.safetensors", "window": 4},
    ],
}

# Replaced in every example, so that none leaves the machine. `workspace.py` has files at the paths that result.
SWAPS = {"s3://": "s3/", "hf://": "hub/", '"100B"': '"20K"', "cuda:1": "cpu"}
