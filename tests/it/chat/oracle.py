"""Runs `chat`, and `apply_chat_template` in `transformers`, on the same rows."""

import json
import os
import re
import sys
from pathlib import Path

os.environ.update(TRANSFORMERS_VERBOSITY="error", HF_HUB_DISABLE_TELEMETRY="1", TOKENIZERS_PARALLELISM="false")
sys.path.append(str(Path(__file__).parents[1] / "training"))

import conversations
import job
import pyarrow as pa
import pyarrow.parquet as pq
from transformers import PreTrainedTokenizerFast

TEMPLATES = next(Path(os.environ["ROCPIPE_TEST_TRAINERS"]).parents[1].glob("lib/python3*/site-packages/trl"))
TEMPLATES = {path.stem: path.read_text() for path in sorted(TEMPLATES.glob("chat_templates/*.jinja"))}
TAG = re.compile(r"\{%(-?)\s*(end)?generation\s*(-?)%\}")
MARKER = re.compile(r"<[|｜/a-z][^<>\s'{}=]{1,40}>|\[/?[A-Z_]{4,}\]")


def has_tags(template):
    return bool(TAG.search(re.sub(r"\{#.*?#\}", "", template, flags=re.DOTALL)))


def without_tags(template):
    return TAG.sub(lambda tag: f"{{%{tag[1]} {'endwith' if tag[2] else 'with'} {tag[3]}%}}", template)


def write_inputs(count):
    """Writes JSON Lines and Parquet structs, and returns each row by its file and number."""
    Path("in").mkdir()
    loose, typed = conversations.rows(count, 1, False), pa.Table.from_pylist(conversations.rows(count, 2, True))
    Path("in/a.jsonl").write_text("".join(json.dumps(row, ensure_ascii=at % 2) + "\n" for at, row in enumerate(loose)))
    pq.write_table(typed, "in/b.parquet", row_group_size=count // 3)
    files = {"a.jsonl": loose, "b.parquet": conversations.without_nulls(typed.to_pylist())}
    return {(name, number): row for name, rows in files.items() for number, row in enumerate(rows)}


def save_model(template, tokenizer=job.SAMPLES / "tokenizer.json", **flags):
    """Makes the template's markers special tokens, as its own model has them. Only the configuration lists them."""
    Path("model").mkdir(exist_ok=True)
    Path("model/tokenizer.json").write_bytes(Path(tokenizer).read_bytes())
    Path("model/chat_template.jinja").write_text(template)
    plain = {"special": True, "normalized": False, "lstrip": False, "rstrip": False, "single_word": False}
    markers = sorted({"<s>", "</s>", *MARKER.findall(template)})
    added = {1_000_000 + at: plain | flags | {"content": marker} for at, marker in enumerate(markers)}
    config = {"bos_token": "<s>", "eos_token": {"__type": "AddedToken", **plain, "content": "</s>"}}
    Path("model/tokenizer_config.json").write_text(json.dumps(config | {"added_tokens_decoder": added}))
    return PreTrainedTokenizerFast.from_pretrained("model")


def expected(tokenizer, rows, **keys):
    """Each row's ids and labels. A row that the template refuses is left out."""
    results = {}
    for place, row in rows.items():
        try:
            encoded = tokenizer.apply_chat_template(
                row["messages"], tools=row.get("tools"), return_assistant_tokens_mask=True, **keys
            )
        except Exception:  # noqa: S112
            continue
        ids, mask = encoded["input_ids"], encoded["assistant_masks"]
        results[place] = (ids, [id if is_labelled else -100 for id, is_labelled in zip(ids, mask, strict=True)])
    return results


def chat(**keys):
    return {"op": "chat", "input": "messages", "tools": "tools", "output": "ids", "tokenizer": "model"} | keys


def run(stage, *flags, **keys):
    """Returns each written row's ids and labels, and the report."""
    report = job.run({"path": "in", "on_error": "skip"}, [stage], {"provenance": True}, *flags, **keys)
    rows = [row for rows in job.read().values() for row in rows]
    return {(row["source_file"], row["source_row"]): (row["ids"], row.get("labels")) for row in rows}, report


def marked(tokenizer, ids, labels):
    text, was_labelled = "", False
    for id, label in zip(ids, labels or [-100] * len(ids), strict=True):
        text += ("⟦" if label >= 0 else "⟧") * (was_labelled != (label >= 0)) + tokenizer.decode([id])
        was_labelled = label >= 0
    return text


def differences(tokenizer, found, wanted):
    """Says where each row that is not as `wanted` first differs."""
    for place in sorted(found.keys() | wanted.keys()):
        if place not in found or place not in wanted:
            causes = Path(f"out/_rocpipe/bad_rows/{Path(place[0]).stem}.jsonl")
            causes = [json.loads(line) for line in causes.read_text().splitlines()] if place in wanted else []
            yield f"{place} is only in one: {[it for it in causes if it['row'] == place[1]]}"
        elif found[place] != wanted[place]:
            ours, theirs = marked(tokenizer, *found[place]), marked(tokenizer, *wanted[place])
            at = max(0, len(os.path.commonprefix([ours, theirs])) - 50)
            yield f"{place} has {ours[at : at + 120]!r}, expected {theirs[at : at + 120]!r}"


def with_a_label(results):
    return {place: (ids, labels) for place, (ids, labels) in results.items() if max(labels, default=-100) >= 0}
