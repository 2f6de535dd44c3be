"""The models against `sentence-transformers` and `transformers`. These need PyTorch and the Hugging Face Hub."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer
from support import REPOSITORY, SAMPLE, TOKENIZE, command, pipeline, python_stage, save, script, written

import rocpipe
from rocpipe.models import Classifier, Embedder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ODD = ["", " ", "a", "  Spaces around\n", "[SEP] and [CLS] and [PAD]", "Ünïcödé 漢字 🙂\x00", "word " * 600]


@pytest.fixture
def texts():
    """Writes them to `in/`, with a null first: real mails cut to many lengths, and odd strings."""
    mails = pq.read_table(Path(os.environ["ROCPIPE_TEST_FILTER_DATA"], "mails.parquet"))["text"].to_pylist()
    texts = [mail[: 10 + number * 37] for number, mail in enumerate(mails[::80])] + ODD
    Path("in").mkdir()
    pq.write_table(pa.table({"text": [None, *texts]}), "in/texts.parquet")
    return texts


def stage(kind, model, input="text", **args):
    keys = {"function": f"rocpipe.models:{kind}", "args": {"model": model, **args}}
    return {"op": "python", **keys, "inputs": [input], "outputs": {"values": "list<float32>"}}


def values():
    null, *rows = written()["values"].to_pylist()
    assert null is None
    return np.array(rows)


def tiny_bert(folder, loader, **config):
    torch.manual_seed(0)
    shape = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.5}
    loader.from_config(transformers.BertConfig(**shape, intermediate_size=32, **config)).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(MINILM, do_lower_case=False).save_pretrained(folder)


def test_vectors_are_those_of_sentence_transformers_from_text_and_from_ids(texts):
    theirs = SentenceTransformer(MINILM, device="cpu")
    expected = theirs.encode(texts)
    too_long = sum(len(ids) > 256 for ids in theirs.tokenizer(texts)["input_ids"])
    tokenize = {**TOKENIZE, "tokenizer": MINILM, "add_special_tokens": True, "special_text": "match"}
    for stages in [[stage("Embedder", MINILM)], [tokenize, stage("Embedder", MINILM, "input_ids")]]:
        report = rocpipe.run(pipeline(*stages), overwrite=True)
        np.testing.assert_allclose(values(), expected, atol=1e-5, rtol=0)
        assert report["counters"]["rows_cut"] == too_long > 0
    assert report["stages"][-1]["model_device"] == "cpu"


def test_a_prefix_is_put_before_the_text_of_a_model_that_lacks_optional_files(texts):
    name = "intfloat/e5-small-v2"
    found = Embedder(name, prefix="passage: ")(pa.record_batch({"text": texts[:8]}))["embedding"].to_pylist()
    np.testing.assert_allclose(
        found, SentenceTransformer(name).encode(texts[:8], prompt="passage: "), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize(
    "declared, returned",
    [("list<float32>", "values"), ("list<float32>", "list(values)"), ("float32", "list(values[:, 0])")],
)
def test_a_function_may_return_tensors(corpus, declared, returned):
    code = f"""
        import torch
        def f(batch):
            values = torch.full((len(batch), 2), 1.5, dtype=torch.bfloat16, requires_grad=True)
            return {{"y": {returned}}}
    """
    rocpipe.run(pipeline(python_stage(code, {"y": declared})))
    assert written()["y"].to_pylist() == [1.5 if declared == "float32" else [1.5, 1.5]] * len(corpus)


def test_logits_are_those_of_transformers(texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SENTIMENT)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(SENTIMENT)
    with torch.no_grad():
        rows = (tokenizer(text, truncation=True, max_length=96, return_tensors="pt") for text in texts)
        expected = [model(**row).logits[0].numpy() for row in rows]
    command("run", save(pipeline(stage("Classifier", SENTIMENT, max_tokens=96))))
    np.testing.assert_allclose(values(), expected, atol=1e-4, rtol=0)


def test_a_regression_head_and_a_decoder_give_their_logits(texts):
    tiny_bert("bert", transformers.AutoModelForSequenceClassification, num_labels=1)
    config = transformers.GPT2Config(vocab_size=30522, n_embd=24, n_layer=1, n_head=2, pad_token_id=5, num_labels=3)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained("gpt")
    config.pad_token_id = None
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained("unpadded")
    for name in ["gpt", "unpadded"]:
        transformers.AutoTokenizer.from_pretrained(MINILM).save_pretrained(name)
    for name in ["bert", "gpt", "unpadded"]:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
        with torch.no_grad():
            expected = [model(tokenizer(it, truncation=True, return_tensors="pt").input_ids)[0][0] for it in texts]
        found = Classifier(name)(pa.record_batch({"text": texts}))["logits"].to_pylist()
        np.testing.assert_allclose(found, np.array(expected), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "mode", ["cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken", ("mean", "max"), None]
)
def test_other_poolings_layers_and_prompts_are_those_of_sentence_transformers(texts, mode):
    tiny_bert("model", transformers.AutoModel)
    if mode:
        pooling = Pooling(24, mode)
        layers = [Transformer("model", max_seq_length=40, do_lower_case=True), pooling]
        layers += [Dense(pooling.get_embedding_dimension(), 8), Normalize()]
        SentenceTransformer(modules=layers, prompts={"q": "Query: "}, default_prompt_name="q").save("model")
    rocpipe.run(pipeline(stage("Embedder", "model")))
    np.testing.assert_allclose(values(), SentenceTransformer("model").encode(texts), atol=1e-4, rtol=0)


def test_the_model_is_in_the_fingerprint_and_its_place_is_not(texts):
    tiny_bert("model", transformers.AutoModel)
    rocpipe.run(pipeline(stage("Embedder", "model")))
    shutil.move("model", "moved")
    assert rocpipe.run(pipeline(stage("Embedder", "moved", batch_tokens=100)))["files_skipped"] == 1
    with open("moved/model.safetensors", "r+b") as weights:
        weights.seek(-4, os.SEEK_END)
        weights.write(b"\1\2\3\4")
    with pytest.raises(rocpipe.PipelineError, match="(?s)different pipeline.*args.model"):
        rocpipe.run(pipeline(stage("Embedder", "moved")))

    rocpipe.run(pipeline({"op": "filter", "where": "length(text) < 9"}, stage("Embedder", MINILM)), overwrite=True)
    claim = json.loads(max(Path("out/_rocpipe").rglob("claims/*")).read_text())
    assert claim["settings"]["stage.2.args.model"] == f"{MINILM}@{next(iter(claim['pins'].values()))}"


def test_what_would_give_wrong_values_is_refused(texts):
    tiny_bert("model", transformers.AutoModel)
    with pytest.raises(rocpipe.PipelineError, match="it lacks classifier.bias"):
        rocpipe.check(pipeline(stage("Classifier", "model")))
    with pytest.raises(rocpipe.PipelineError, match="the model has 512 positions"):
        rocpipe.check(pipeline(stage("Embedder", "model", max_tokens=600)))
    shutil.copytree("model", "roberta")
    config = transformers.RobertaConfig(hidden_size=24, num_hidden_layers=1, max_position_embeddings=514)
    transformers.AutoModel.from_config(config).save_pretrained("roberta")
    with pytest.raises(ValueError, match="the model has 512 positions"):
        Embedder("roberta", max_tokens=513)
    with pytest.raises(ValueError, match="the model's own tokenizer"):
        Embedder("model")(pa.record_batch({"ids": [[1, 30522]]}))
    mistakes = {
        "neither a model's folder": stage("Embedder", "./absent"),
        "unexpected keyword argument 'pooling'": stage("Embedder", "model", pooling="cls"),
        "a list of floats": {**stage("Classifier", "model"), "outputs": {"score": "float32"}},
        "cannot read `n`": stage("Embedder", "model", "n"),
    }
    for message, wrong in mistakes.items():
        with pytest.raises(rocpipe.PipelineError, match=message):
            rocpipe.check(pipeline({**TOKENIZE, "count": "n"}, wrong))


def test_the_classifier_recipe_keeps_what_the_model_favours():
    rows = pq.read_table(SAMPLE / "documents/part-0.parquet").slice(0, 40)
    pq.write_table(rows, "some.parquet")
    rocpipe.run(REPOSITORY / "pipelines/models/classifier-filter.toml", input="some.parquet", output="out")
    theirs = transformers.pipeline("text-classification", SENTIMENT, truncation=True, max_length=128)
    judged = zip(rows["id"].to_pylist(), theirs(rows["text"].to_pylist()), strict=True)
    expected = {id: verdict["score"] for id, verdict in judged if verdict["label"] == "POSITIVE"}
    assert 0 < len(expected) < len(rows)
    assert {row["id"]: row["positive"] for row in written().to_pylist()} == pytest.approx(expected, abs=1e-4)


def test_the_embedding_recipe_flags_the_spliced_documents():
    rocpipe.run(REPOSITORY / "pipelines/models/changed-subject.toml", output="out")
    kinds = pq.read_table(SAMPLE / "documents")["kind"].to_pylist()
    flagged = [kind for kind, is_ok in zip(kinds, written()["change_ok"].to_pylist(), strict=True) if not is_ok]
    assert flagged == ["spliced"] * 11


def test_the_manual_s_data_loader_gives_every_row_once(corpus):
    save(pipeline({**TOKENIZE, "eos": 0}, pack={"length": 32, "remainder": "drop"}))
    rocpipe.run("pipeline.toml")
    blocks = (REPOSITORY / "docs/python.md").read_text().split("```python\n")
    example = next(block for block in blocks if "DataLoader" in block.split("```")[0]).split("```")[0]
    done = script(example.replace("print(ids.shape)", "print(*ids.tolist(), sep='\\n')"))
    assert sorted(map(json.loads, done.stdout.splitlines())) == sorted(written()["input_ids"].to_pylist())
