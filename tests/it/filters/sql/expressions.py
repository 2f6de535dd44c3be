"""A table of edge values, and seeded random expressions over it.

Each expression is written twice. DuckDB's copy spells out the two things that we do differently: a comparison with NaN
is null, and AND and OR evaluate their second operand only if the first has not decided.
"""

import datetime as dt
import random
import string
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa

ROWS = 24
NAN, INF = float("nan"), float("inf")
FLOATS = [0.0, -0.0, 0.1, 0.5, 1.0, 1.5, 2.5, -2.5, 0.65, 3.0, 127.5, 1e-5, 1e16, 3e38, NAN, INF, -INF]
WORDS = ["", "a", "en", "EN", " en ", "abab", "a%b_c\\", "İß Σέ", "日本語 text", "a\nb\tc", "x1 y_22\u00a0", "it's"]
WORDS += ["a,b,,c", "a long line of text, with more than 12 bytes: ab@c.org"]
NUMERALS = ["0", "12", " -7 ", "2.5", "-0.5", "1e2", "1_000", "0x1f", "300", "nan", "true", "x", "", "99999999999"]
STAMPS = ["2024-02-29", "2024-3-1", "2023-02-29", "2024-03-01 12:00:00", "2024-03-01T23:30:00.25-02:00", "1969-12-31"]
TIMES = [dt.datetime(2024, 3, 1), dt.datetime(2024, 3, 1, 12), dt.datetime(1969, 12, 31, 23, 59, 59, 250000)]
TIMES += [dt.datetime(2024, 2, 29, 1, 2, 3)]


def integers(bits, signed):
    low, high = (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)
    return [low, high, 0, 1, 2, 3, 12, 100] + ([-1, -2, -15] if signed else [])


COLUMNS = {
    **{f"i{bits}": (pa.type_for_alias(f"int{bits}"), integers(bits, True)) for bits in (8, 16, 32, 64)},
    **{f"u{bits}": (pa.type_for_alias(f"uint{bits}"), integers(bits, False)) for bits in (8, 16, 32, 64)},
    "n": (pa.int32(), list(range(-4, 6))),
    "f": (pa.float32(), FLOATS),
    "d": (pa.float64(), FLOATS),
    "price": (pa.decimal128(9, 2), [Decimal(text) for text in ["0", "0.5", "-2.5", "1.25", "9999999.99", "0.65"]]),
    "b": (pa.bool_(), [True, False]),
    "s": (pa.string(), WORDS),
    "Mixed Case": (pa.large_string(), WORDS),
    "category": (pa.dictionary(pa.int32(), pa.string()), WORDS),
    "numeral": (pa.string(), NUMERALS),
    "stamp": (pa.string(), STAMPS),
    "date": (pa.date32(), [time.date() for time in TIMES]),
    "ts": (pa.timestamp("us"), TIMES),
    "ms": (pa.timestamp("ms"), TIMES),
    "ns": (pa.timestamp("ns"), TIMES),
    "tz": (pa.timestamp("us", "Europe/Paris"), TIMES),
    "ints": (pa.list_(pa.int32()), [[], [1], [3, None, 1, 3], [None], [-2, 12, 0]]),
    "floats": (pa.large_list(pa.float32()), [[], [0.1], [0.5, NAN, 1.0], [None, 2.5, -INF]]),
    "words": (pa.list_(pa.string()), [[], ["en"], ["a", None, "EN", ""], WORDS]),
    "nested": (pa.list_(pa.list_(pa.int64())), [[], [[]], [[1, 2], None, [3]], [[2], [1, 100]]]),
    "meta": (
        pa.struct({"lang": pa.string(), "inner": pa.struct({"Score": pa.float64()})}),
        [{"lang": "en", "inner": {"Score": 0.65}}, {"lang": None, "inner": None}, {"lang": "a", "inner": {"Score": 2}}],
    ),
    "turns": (
        pa.list_(pa.struct({"role": pa.string()})),
        [[], [{"role": "en"}, None], [{"role": None}, {"role": "a"}]],
    ),
}


def table(seed):
    """Every column has each of its values, and a null."""
    rng = random.Random(seed)
    columns = {"id": pa.array(range(ROWS))}
    for name, (data_type, values) in COLUMNS.items():
        rows = [None, *values] + rng.choices([None, *values], k=ROWS - len(values) - 1)
        columns[name] = pa.array(rng.sample(rows, ROWS), data_type)
    return pa.table(columns)


LEAVES = {
    "int": ["i8", "i16", "i32", "I64", "u8", "u16", "u32", "u64", "n", "n"],
    "small": ["n"],
    "num": ["f", "d", "price", "meta.inner.score", "i8", "i32", "i64", "u64"],
    "bool": ["b"],
    "text": ["s", "s", '"mixed case"', "category", "meta.lang", "META['lang']", "turns[n].role", "numeral"],
    "time": ["date", "ts", "ms", "ns", "tz"],
    "ints": ["ints", "nested[n]", "flatten(nested)", "list_max(nested)"],
    "nums": ["floats", "ints"],
    "texts": ["words"],
}
LITERALS = {
    "int": ["0", "1", "2", "3", "12", "(-1)", "100", "300", "70000", "5000000000", "NULL"],
    "small": ["0", "1", "2", "3", "(-1)", "(-2)"],
    "num": ["0", "1", "3", "0.1", "0.5", "0.65", "2.50", "(-2.5)", "1e0", "1e-5", "0.30000001192092896", "NULL"],
    "bool": ["true", "false", "NULL"],
    "text": ["''", "'a'", "'en'", "'b'", "','", "' '", "'é'", "'ab'", "'it''s'"],
    "time": ["'2024-03-01'", "'2024-03-01 12:00:00'", "'2024-02-29T01:02:03Z'", "DATE '2024-03-01'", "'1970-1-1'"],
    "ints": ["[1]", "[3, NULL, 1, 3]", "[]"],
    "nums": ["[0.1]", "[1, 2]"],
    "texts": ["['en']", "['a', 'b']"],
}
WORD_LISTS = {
    "arithmetic": ["+", "-", "*", "/", "%"],
    "whole": ["+", "-", "*", "%"],
    "compare": ["=", "<>", "!=", "<", "<=", ">", ">="],
    "no": ["", "NOT"],
    "cast": ["CAST", "TRY_CAST"],
    "integer": ["TINYINT", "SMALLINT", "INT", "BIGINT", "UTINYINT", "UBIGINT"],
    "real": ["FLOAT", "DOUBLE", "DECIMAL(6,1)", "DECIMAL"],
    "moment": ["DATE", "TIMESTAMP", "TIMESTAMPTZ"],
    "like": [
        "'%'",
        "'a%'",
        "'%b%'",
        "'_'",
        "'%a_b%'",
        "'e_'",
        r"'%\'",
        "'%i%σ%'",
        "'a!%%' ESCAPE '!'",
        r"'%\_%' ESCAPE '\'",
    ],
    "pattern": [
        *(
            r"'(a)'",
            r"'(\w+)'",
            r"'(\d)\d*'",
            r"'\s(.)'",
            r"'\b(\w)'",
            r"'(b*)'",
            r"'^(.)'",
            r"'(.)$'",
            r"'(\W|\pL{2})'",
        ),
        *(
            r"'([^\s\d]+)'",
            r"'([\w-.]+)@'",
            r"'(?i)(en|σ)'",
            r"'(a)?b'",
            r"'([[:upper:]%-_])'",
            r"'(\Q%b\E|a{)'",
            r"'(a.*?b)'",
        ),
    ],
    "replacement": ["''", "'X'", r"'<\1>'", r"'\0\0'", r"'\\$1'"],
    "flags": ["", ", 'i'", ", 's'"],
    "places": ["", ", 1", ", 3", ", -1"],
}

# `{kind}` is an operand, of which a random one is not a constant, and `{word}` is a choice from WORD_LISTS.
# A form that starts with `?` is a comparison of numbers.
ANY_KIND = [
    "CASE WHEN {bool} THEN {K} ELSE {K} END",
    "CASE WHEN {bool} THEN {K} WHEN {bool} THEN {K} END",
    "CASE {int} WHEN {int} THEN {K} WHEN {int} THEN {K} ELSE {K} END",
    "coalesce({K}, {K})",
    "coalesce({K}, {K}, {K})",
    "nullif({K}, {K})",
    "least({K}, {K})",
    "greatest({K}, {K})",
]
COMPARED = [
    "({K} {compare} {K})",
    "({K} {compare} {K})",
    "({K} {no} BETWEEN {K} AND {K})",
    "({K} {no} IN ({K}, {K}, {K}))",
    "({K} IS {no} NULL)",
    "({K} IS {no} DISTINCT FROM {K})",
]
FORMS = {
    "int": [
        *["({int} {whole} {int})"] * 4,
        *("({small} // {small})", "(-{int})", "abs({int})", "length({text})", "strlen({text})", "length({texts})"),
        *("{cast}({num} AS {integer})", "{cast}(numeral AS {integer})", "{bool}::{integer}", "({ints})[{small}]"),
        *("list_max({ints})", "list_min({ints})", "list_position({nums}, {num})", "list_position({texts}, {text})"),
        *(
            "strpos({text}, {text})",
            "year({time})",
            "extract(month FROM {time})",
            "hour({time})",
            "round({int}{places})",
        ),
        "(date - {time}::DATE)",
    ],
    "num": [
        *["({num} {arithmetic} {num})"] * 5,
        *("({int} {arithmetic} {num})", "({int} / {int})", "(-{num})", "abs({num})", "round({num}{places})"),
        *("floor({num})", "ceil({num})", "sqrt({num})", "{cast}({num} AS {real})", "{cast}(numeral AS {real})"),
        *("list_max({nums})", "list_min({nums})", "list_sum({nums})", "list_avg({nums})", "({nums})[{small}]"),
    ],
    "bool": [
        *(form.replace("K", kind) for form in COMPARED for kind in ("int", "text", "time", "bool")),
        *("({ints} {compare} {ints})", "?({num} {compare} {num})", "?({num} {compare} {num})"),
        *("({num} IS {no} DISTINCT FROM {num})", "isnan({num})"),
        *["({bool} AND {bool})", "({bool} OR {bool})", "(NOT {bool})"] * 3,
        *("({bool} IS {no} TRUE)", "({bool} IS {no} FALSE)", "{cast}(numeral AS BOOLEAN)", "{num}::BOOLEAN"),
        *("({text} {no} LIKE {like})", "({text} {no} ILIKE {like})", "({text} LIKE {text})"),
        *("contains({text}, {text})", "starts_with({text}, {text})", "ends_with({text}, {text})"),
        *("list_contains({nums}, {num})", "contains({texts}, {text})"),
        *("regexp_matches({text}, {pattern}{flags})", "regexp_full_match({text}, {pattern})"),
    ],
    "text": [
        *("({text} || {text})", "({text} || {int})", "concat({text}, {bool}, {text})", "{time}::VARCHAR"),
        *("CAST(price * {int} AS TEXT)", "f::TEXT", "d::TEXT", "lower({text})", "upper({text})", "trim({text})"),
        *("ltrim({text})", "rtrim({text}, {text})", "trim({text}, {text})", "replace({text}, {text}, {text})"),
        *("substring({text}, {small}, {small})", "substring({text} FROM {small})", "left({text}, {small})"),
        *("right({text}, {small})", "split_part({text}, {text}, {small})", "({texts})[{small}]", "list_max({texts})"),
        *(
            "regexp_replace({text}, {pattern}, {replacement}, 'g')",
            "regexp_replace({text}, {pattern}, {replacement}{flags})",
        ),
        *("regexp_extract({text}, {pattern})", "regexp_extract({text}, {pattern}, 1{flags})", "({text})[{small}]"),
    ],
    "time": ["{cast}(stamp AS {moment})", "{time}::{moment}", "(date + {small})"],
    "ints": ["[{int}, {int}]", "({ints} || {ints})", "{cast}({nums} AS TINYINT[])"],
    "nums": ["[{num}, {num}]"],
    "texts": ["string_split({text}, {text})", "regexp_extract_all({text}, {pattern})", "[{text}, {text}]"],
}


class Expression(NamedTuple):
    ours: str
    duckdb: str


def generate(rng, kind, depth):
    """An expression that is not a constant."""
    if depth == 0 or kind not in FORMS:
        return Expression(*[rng.choice(LEAVES[kind])] * 2)
    form = rng.choice(FORMS[kind]) if rng.random() < 0.8 else rng.choice(ANY_KIND).replace("{K}", f"{{{kind}}}")
    parts = list(string.Formatter().parse(form.lstrip("?")))
    slots = [index for index, part in enumerate(parts) if part[1] in LEAVES]
    variable = rng.choice(slots) if slots else None
    ours, theirs, operands = "", "", []
    for index, (text, slot, *_) in enumerate(parts):
        if index in slots:
            is_literal = index != variable and rng.random() < 0.45
            value = (
                Expression(*[rng.choice(LITERALS[slot])] * 2)
                if is_literal
                else generate(rng, slot, rng.randrange(depth))
            )
            operands.append(value.duckdb)
        else:
            value = Expression(*[rng.choice(WORD_LISTS[slot]) if slot else ""] * 2)
        ours, theirs = ours + text + value.ours, theirs + text + value.duckdb
    if form.startswith("?"):
        theirs = f"(CASE WHEN isnan({operands[0]}) OR isnan({operands[1]}) THEN NULL ELSE {theirs} END)"
    elif form in ("({bool} AND {bool})", "({bool} OR {bool})"):
        decisive = "OR" in form
        theirs = f"(CASE WHEN {operands[0]} = {decisive} THEN {decisive} ELSE {theirs} END)"
    return Expression(ours, theirs)
