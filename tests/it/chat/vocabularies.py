"""Real tokenizers, whose tokens may straddle a span's edge or not spell the text."""

import json
import os
from pathlib import Path

import oracle
from oracle import TEMPLATES, job
from transformers import AutoTokenizer, PreTrainedTokenizerFast

TOKENIZERS = Path(os.environ["ROCPIPE_TEST_TOKENIZERS"])
# Its spans start and end within words and spaces, and one is empty.
RAGGED = (
    "{% for m in messages %}{% set text = m.content | string %}{{ text[:3] }}{% generation %}{{ text[3:9] }}"
    "{% endgeneration %}{{ text[9:12] }}{% generation %}{% endgeneration %}{{ text[12:] }}{{ eos_token }}"
    "{% generation %} {% endgeneration %}{{ text[:2] }}{{ bos_token }}{% endfor %}"
)
# Each tokenizer with a template, its added tokens' flags, and the largest share of rows that may be aligned slowly.
MODELS = [
    ("smollm2", "smollm2_training", {}, 0.2),
    ("qwen", "qwen3_training", {}, 0.2),
    ("llama3", "llama3_1_training", {}, 0),
    ("deepseek", "deepseekv3_training", {}, 0),
    ("tekken", "mistral_nemo_training", {}, 0),
    ("gemma3", "gemma4_training", {}, 0.2),
    ("mistral_sp", "mistral_7b_v0_3_training", {}, 0.2),
    ("mistral_sp", "phi3_training", {"rstrip": True}, 0.2),
    ("gpt2", "phi4_training", {"lstrip": True, "rstrip": True}, 0),
    ("pythia", "tinyllama_training", {"normalized": True}, 1),
    ("t5", "smollm2_training", {}, 1),
    ("bert", "smollm2_training", {}, 1),
]


def compare(tokenizer, rows, stage, *flags, **keys):
    wanted = oracle.with_a_label(oracle.expected(tokenizer, rows, chat_template=Path("template.jinja").read_text()))
    found, report = oracle.run(stage | {"labels": "labels", "template": "template.jinja"}, *flags, **keys)
    faults = list(oracle.differences(tokenizer, found, wanted))
    assert not faults and len(wanted) > len(rows) // 5, (len(wanted), faults[:3])
    return report


def each_model(models, rows, **keys):
    for name, template, flags, slow_share in models:
        print(name, template, flush=True)
        tokenizer = oracle.save_model(TEMPLATES[template], TOKENIZERS / f"{name}.json", **flags)
        for source, most in [(TEMPLATES[template], slow_share), (RAGGED, 1)]:
            Path("template.jinja").write_text(source)
            report = compare(tokenizer, rows, oracle.chat(), **keys)
            assert report.get("rows_aligned_slowly", 0) <= most * len(rows), report
            yield report


def published():
    assert list(each_model(MODELS, oracle.write_inputs(60)))


def on_a_gpu(device, environment="{}", rows="15", models="smollm2,mistral_sp"):
    models = [model for model in MODELS if model[0] in models.split(",")]
    for report in each_model(models, oracle.write_inputs(int(rows)), device=device, env=json.loads(environment)):
        assert report["stages"][0]["device"] != "cpu", report


def by_name():
    """The class that `AutoTokenizer` picks may split text in another way than the model's file, until it is saved."""
    name, rows = "HuggingFaceTB/SmolLM2-135M-Instruct", oracle.write_inputs(60)
    tokenizer = PreTrainedTokenizerFast.from_pretrained(name)
    automatic = AutoTokenizer.from_pretrained(name)
    automatic.save_pretrained("saved")
    for reference, source in [(tokenizer, name), (automatic, "saved")]:
        wanted = oracle.expected(reference, rows)
        found, _ = oracle.run(oracle.chat(tokenizer=source))
        assert len(wanted) > 60 and found == {place: (ids, None) for place, (ids, _) in wanted.items()}, source
    Path("template.jinja").write_text(TEMPLATES["smollm2_training"])
    compare(tokenizer, rows, oracle.chat(tokenizer=name))

    Path("text.jsonl").write_text('{"text": "Hello"}')
    assert '\neos = "<|im_end|>"' in job.rocpipe("init", "text.jsonl", "--tokenizer", name).stdout
    Path("pipeline.toml").write_text(job.rocpipe("init", str(job.SAMPLES / "chat.jsonl")).stdout)
    assert f'tokenizer = "{name}"' in Path("pipeline.toml").read_text()
    job.rocpipe("check", "pipeline.toml")


job.main(globals())
