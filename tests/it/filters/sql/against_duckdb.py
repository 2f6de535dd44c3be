"""Compares `compute` and `where` with DuckDB: values, types, and the rows that fail.

Usage: against_duckdb.py ROCPIPE SEED COUNT
"""

import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from expressions import FORMS, Expression, generate, table

STAGES_A_RUN = 400

# What the random expressions leave out: precedence, which they hide in brackets, and rarer forms.
WRITTEN = r"""
n + 2 * n - 1 - n % 3
-n * 2 + - -3
s || n + 1 || 'x'
s || 'a' LIKE '%na' = b
NOT n > 0 AND b OR n = -1 AND NOT b
NOT n = 3 IS NULL
n BETWEEN 1 AND 3 AND b
n IS DISTINCT FROM 1 AND b
coalesce(n = 1 OR b, false)
if(n = 1, 'one', s) -- a comment
ifnull(n, 1_000) /* another */ == 1000
trim(BOTH 'ab' FROM s) || trim(LEADING FROM s) || position('b' IN s) || chr(n + 233)
E'a\nb\tc' = s
n // 2 + i8 // 7.0
log10(price + 3) + ln(price + 3) + log2(price + 3) + exp(n) + pow(n, 2)
isinf(f) OR NOT isfinite(d)
day(tz) * 100 + minute(ts)
array_to_string(words, '-')
meta
meta.inner IS NULL
turns[1]
b = 1 OR n = '3'
price IN (0.5, 1.25) OR price BETWEEN -3 AND 0.1
meta.inner.score NOT IN (0.65, 1) OR meta.inner.score BETWEEN 0.65 AND 1
regexp_matches(s, '%b_', 'l') OR regexp_matches(s, '\141\x62[]a&&-]')
regexp_extract_all(s, '(a)?b', 1)
list_contains([1, NULL, 3], n) OR list_position([2, NULL], n) = 2
'en' IN (s, category) AND meta.lang NOT IN ('a', NULL) IS NULL
upper(s || 'ᾳᾀŉǅ')
""".strip().splitlines()


def run(stages, columns, on_error="fail"):
    text = f"[input]\npath = 'in.parquet'\non_error = '{on_error}'\n[output]\npath = 'out'\ncolumns = {columns}\n"
    for stage in stages:
        text += "[[stage]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in stage.items())
    Path("pipeline.toml").write_text(text)
    shutil.rmtree("out", ignore_errors=True)
    done = subprocess.run(
        [sys.argv[1], "run", "pipeline.toml", "--device", "cpu", "--json"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return pq.read_table("out/data/in.parquet"), json.loads(done.stdout)


def plain_type(data_type):
    if pa.types.is_list(data_type):
        return pa.list_(plain_type(data_type.value_type))
    if pa.types.is_decimal(data_type):
        return pa.decimal128(data_type.precision, data_type.scale)
    return data_type


def plain_values(column):
    """Values that are equal if they print alike. The sign of a zero does not count."""
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.int32() if pa.types.is_date(column.type) else pa.int64())
    return [re.sub(r"(?<![^\[ ])-0\.0(?=$|[,\]])", "0.0", repr(value)) for value in column.to_pylist()]


def with_failures(sql):
    """The value, which is null where the row fails, and whether it fails."""
    return [f"TRY({sql}\n)", f"TRY(({sql}\n) IS NULL) IS NULL"]


def compare_values(cases):
    """Returns a line for each expression in which we differ."""
    queries = [query for expression, _ in cases for query in with_failures(expression.ours)]
    names = [f"c{index}" for index in range(len(queries))]
    stages = [
        {"op": "compute", "output": name, "expression": query} for name, query in zip(names, queries, strict=True)
    ]
    ours = iter(run(stages, names)[0].columns)
    for expression, expected in cases:
        for what, theirs in zip(("value", "failure"), expected.columns, strict=True):
            found = next(ours)
            rows = enumerate(zip(plain_values(found), plain_values(theirs), strict=True))
            wrong = [(row, *values) for row, values in rows if values[0] != values[1]]
            # DuckDB leaves a result that is always null without a type.
            if plain_type(found.type) != plain_type(theirs.type) and theirs.null_count < len(theirs):
                yield f"{expression.ours}: the type is {found.type}, and in DuckDB {theirs.type}"
            elif wrong:
                yield "{}: the {} of row {} is {}, and in DuckDB {}".format(expression.ours, what, *wrong[0])


def compare_filters(cases):
    """Without TRY: `where` keeps the rows for which DuckDB gives true, and those that fail there are bad rows."""
    conditions = [case for case in cases if case[1][0].type == pa.bool_()]
    with_bad_rows = [case for case in conditions if any(case[1][1].to_pylist())]
    assert len(with_bad_rows) >= 5
    for expression, expected in conditions[:5] + with_bad_rows[:5]:
        kept, report = run([{"op": "filter", "where": expression.ours}], ["id"], "skip")
        bad_rows = sum(count for reason, count in report["rows_dropped"].items() if reason != "filter")
        holds, fails = (column.to_pylist() for column in expected.columns)
        if (kept["id"].to_pylist(), bad_rows) != ([row for row, value in enumerate(holds) if value], sum(fails)):
            yield f"{expression.ours}: the filter keeps {kept['id'].to_pylist()}, with {bad_rows} bad rows"


def main():
    seed, count = map(int, sys.argv[2:])
    pq.write_table(table(seed), "in.parquet")
    database = duckdb.connect(config={"threads": 1})
    # The optimizer rewrites arithmetic, and so changes which rows overflow.
    database.execute("SET TimeZone = 'UTC'; CREATE TABLE t AS FROM 'in.parquet'; PRAGMA disable_optimizer")

    def answer(expression):
        return database.sql(f"SELECT {', '.join(with_failures(expression.duckdb))} FROM t").to_arrow_table()

    cases = [(Expression(sql, sql), answer(Expression(sql, sql))) for sql in WRITTEN]
    rng, kinds = random.Random(seed), [*FORMS, "int", "num", "num", "bool", "bool", "bool", "text"]
    for _ in range(count):
        expression = generate(rng, rng.choice(kinds), rng.randint(1, 3))
        try:
            cases.append((expression, answer(expression)))
        except duckdb.BinderException:
            continue
    assert len(cases) > 0.9 * count, f"DuckDB takes only {len(cases)} of {count} expressions"

    step = STAGES_A_RUN // 2
    faults = [fault for start in range(0, len(cases), step) for fault in compare_values(cases[start : start + step])]
    faults += compare_filters(cases)
    assert not faults, "\n".join([f"{len(faults)} differences", *sorted(faults, key=len)[:40]])
    print(f"{len(cases)} expressions agree")


main()
