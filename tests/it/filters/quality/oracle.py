"""Compares the `quality` stages of pipeline.toml with datatrove's filters, row by row.

    oracle.py exact     with our word splitter, the rule and the text must be equal; prints how often each rule failed
    oracle.py signals   each signal must be the very threshold at which datatrove's verdict changes
    oracle.py spacy     with datatrove's own splitter; prints the share of equal verdicts

The splitter here is written from docs/quality.md, and shares no code with the product.
"""

import collections
import functools
import json
import math
import sys
import tomllib
import unicodedata
import warnings

import pyarrow.parquet as pq
import regex
from datatrove.data import Document
from datatrove.pipeline import filters
from datatrove.utils.word_tokenizers import WordTokenizer

BOTH_ENDS = r"""[\p{Ps}\p{Pe}<>\p{Pi}\p{Pf}'"`´,:;!?_#*&–—…]|\.\.+"""
LEADING = regex.compile(BOTH_ENDS + r"|[§%=\p{Sc}]")
TRAILING = regex.compile(rf"(?r)(?:{BOTH_ENDS}|['’][sS]|(?<=\d)[%$]|(?<!(?<!\p{{L}})\p{{Lu}})\.)\Z")
ADDRESS = regex.compile(r"[^/]*(://|[\p{L}\d]\.[a-z]{2,}(/|\Z))")
CONTRACTION = regex.compile(r"(?<=\p{L})(n['’]t|['’](m|d|re|ve|ll))\Z")
INSIDE = regex.compile(
    r"(\.\.+|…|(?<=\p{L}),(?=\p{L})|(?<=\p{Ll})\.(?=\p{Lu})|(?<=\d)[-+*^](?=\d)"
    r"|(?<=[\p{L}\d])(?:-+|[–—~:<>=/])(?=\p{L}))"
)


@functools.cache
def split_chunk(chunk):
    front, back = [], []
    while mark := LEADING.match(chunk):
        front.append(mark[0])
        chunk = chunk[mark.end() :]
    while mark := TRAILING.search(chunk):
        back.insert(0, mark[0])
        chunk = chunk[: mark.start()]
    if ADDRESS.match(chunk):
        return [*front, chunk, *back]
    if ending := CONTRACTION.search(chunk):
        back.insert(0, ending[0])
        chunk = chunk[: ending.start()]
    return front + [word for word in INSIDE.split(chunk) if word] + back


class Splitter(WordTokenizer):
    def word_tokenize(self, text):
        return [word for chunk in text.split() for word in split_chunk(chunk)]

    def span_tokenize(self, text):
        spans, end, has_ended = [], 0, False
        for word in self.word_tokenize(text):
            start = text.index(word, end)
            end = start + len(word)
            is_punctuation = all(unicodedata.category(character)[0] == "P" for character in word)
            if not spans or (has_ended and not is_punctuation):
                spans.append([start, end])
            spans[-1][1] = end
            has_ended = word in (".", "!", "?") or (has_ended and is_punctuation)
        return spans

    def sent_tokenize(self, text):
        return [text[start:end] for start, end in self.span_tokenize(text)]


OURS = Splitter()
FILTERS = {
    "gopher_repetition": filters.GopherRepetitionFilter,
    "gopher_quality": filters.GopherQualityFilter,
    "c4": filters.C4QualityFilter,
    "fineweb": filters.FineWebQualityFilter,
}
C4_THRESHOLDS = ("min_num_sentences", "min_words_per_line", "max_word_length")


def make_filter(name, settings, language=OURS):
    def in_python(key, value):
        if value is False and key in C4_THRESHOLDS:
            return -1
        return tuple(value or ()) if key.endswith("n_grams") or key == "stop_chars" else value

    return FILTERS[name](language=language, **{key: in_python(key, value) for key, value in settings.items()})


def judge(chain, text):
    """The first rule that fails or None, and the text afterwards."""
    document = Document(text or "", id="")
    for step in chain:
        verdict = step.filter(document)
        if verdict is not True:
            return f"quality.{verdict[1]}", document.text
    return None, document.text


def chain_of(stage, language=OURS):
    return [make_filter(name, stage.get(name, {}), language) for name in stage["rules"]]


def exact(stages, rows):
    reasons = collections.Counter()
    for stage in stages:
        chain = chain_of(stage)
        for row in rows:
            try:
                reason, text = judge(chain, row["text"])
            except ZeroDivisionError:
                # datatrove fails on a text with no words if `min_doc_words` is off.
                reasons["undefined"] += 1
                continue
            expected = reason, None if row["text"] is None else text
            found = row[stage["flag"]], row[stage.get("output", "text")]
            assert found == expected, f"{stage}\nrow {row['n']}: {row['text']!r}\nours {found!r}\ntheirs {expected!r}"
            reasons[reason or "kept"] += 1
    return reasons


ALL_OFF = {
    "gopher_repetition": dict.fromkeys(
        "dup_line_frac dup_para_frac dup_line_char_frac dup_para_char_frac top_n_grams dup_n_grams".split(), False
    ),
    "gopher_quality": dict.fromkeys(
        """min_doc_words max_doc_words min_avg_word_length max_avg_word_length max_symbol_word_ratio min_stop_words
        max_bullet_lines_ratio max_ellipsis_lines_ratio max_non_alpha_words_ratio""".split(),
        False,
    ),
    "c4": {"filter_lorem_ipsum": False, "filter_curly_bracket": False, "filter_no_terminal_punct": False},
    "fineweb": {"line_punct_thr": 0, "short_line_thr": 1, "char_duplicates_ratio": 1, "new_line_ratio": math.inf},
}


def thresholds(signals):
    """Each setting, the value at which the row should just pass it, and which way is stricter."""
    up, down = math.inf, -math.inf
    for key in ("dup_line_frac", "dup_para_frac", "dup_line_char_frac", "dup_para_char_frac"):
        yield "gopher_repetition", key, None, signals[key], down
    for n in (2, 3, 4):
        yield "gopher_repetition", "top_n_grams", n, signals[f"top_{n}_gram"], down
    for n in range(5, 11):
        yield "gopher_repetition", "dup_n_grams", n, signals[f"duplicated_{n}_n_grams"], down
    symbols = max(signals["hash_word_ratio"] or 0, signals["ellipsis_word_ratio"] or 0)
    yield "gopher_quality", "max_symbol_word_ratio", None, symbols, down
    for name, key, signal, stricter in (
        ("gopher_quality", "min_doc_words", "doc_words", up),
        ("gopher_quality", "min_avg_word_length", "avg_word_length", up),
        ("gopher_quality", "max_bullet_lines_ratio", "bullet_lines_ratio", down),
        ("gopher_quality", "max_ellipsis_lines_ratio", "ellipsis_lines_ratio", down),
        ("gopher_quality", "max_non_alpha_words_ratio", "alpha_words_ratio", up),
        ("gopher_quality", "min_stop_words", "stop_words", up),
        ("fineweb", "line_punct_thr", "line_punct_ratio", up),
        ("fineweb", "short_line_thr", "short_line_ratio", down),
        ("fineweb", "char_duplicates_ratio", "char_dup_ratio", down),
        ("fineweb", "new_line_ratio", "list_ratio", down),
        ("c4", "min_num_sentences", "num_sentences", up),
    ):
        yield name, key, None, signals[signal], stricter


def signals(stages, rows):
    """The one stage must have `c4` last, with `filter_no_terminal_punct = false`."""
    checked = collections.Counter()
    for row in rows:
        if not (row["text"] or "").strip():
            continue
        for name, key, n, value, stricter in thresholds(row[stages[0]["signals"]]):
            if value is None:
                continue
            # Gopher's rules take 0 as off, so try the least number above it.
            is_off = value == 0 and name.startswith("gopher") and n is None
            tries = [(value or math.ulp(0), stricter < 0)] if is_off else [(value, True)]
            if value != 0 or (stricter > 0 and not is_off):
                tries.append((math.nextafter(value, stricter), False))
            for threshold, passes in tries:
                settings = ALL_OFF[name] | {key: [(n, threshold)] if n else threshold}
                reason, _ = judge([make_filter(name, settings)], row["text"])
                assert (reason is None) == passes, f"row {row['n']}: {key} {n} {threshold} {reason}\n{row['text']!r}"
            checked[f"{key}{n or ''}"] += value != 0
    return checked


def spacy(stages, rows):
    chain = chain_of(stages[0], "en")
    pairs = [(judge(chain, row["text"])[0], row[stages[0]["flag"]]) for row in rows]
    return {
        "rows": len(rows),
        "kept": sum(theirs is None for theirs, _ in pairs),
        "same_verdict": sum((theirs is None) == (ours is None) for theirs, ours in pairs) / len(rows),
        "same_rule": sum(theirs == ours for theirs, ours in pairs) / len(rows),
    }


if __name__ == "__main__":
    # NumPy warns of the mean length of no words.
    warnings.simplefilter("ignore", RuntimeWarning)
    with open("pipeline.toml", "rb") as file:
        stages = tomllib.load(file)["stage"]
    compare = {"exact": exact, "signals": signals, "spacy": spacy}[sys.argv[1]]
    print(json.dumps(compare(stages, pq.read_table("out/data/in.parquet").to_pylist())))
