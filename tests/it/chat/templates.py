"""Every template in the `trl` package."""

import itertools
import os

import oracle
from oracle import TEMPLATES, job

# Of each input file.
ROWS = int(os.environ.get("ROCPIPE_TEST_ROUNDS", "12"))


def chosen(has_tags):
    return {name: it for name, it in TEMPLATES.items() if oracle.has_tags(it) == has_tags}


def report(faults, compared, least):
    assert not faults, "\n".join(f"{name}: {len(lines)} rows; {lines[0]}" for name, lines in faults.items())
    assert compared >= least, compared
    print(f"{compared} rows compared")


def ids_and_masks():
    rows, faults, compared = oracle.write_inputs(ROWS), {}, 0
    for name, template in (chosen(False) | chosen(True)).items():
        tokenizer = oracle.save_model(template)
        variables = {"enable_thinking": len(name) % 3 == 1} if len(name) % 3 else {}
        wanted = oracle.expected(tokenizer, rows, **variables)
        if oracle.has_tags(template):
            stage, wanted = oracle.chat(labels="labels"), oracle.with_a_label(wanted)
        else:
            stage, wanted = oracle.chat(), {place: (ids, None) for place, (ids, _) in wanted.items() if ids}
        try:
            found, _ = oracle.run(stage | {"variables": variables})
        except AssertionError as error:
            faults[name] = [str(error)[-600:]]
            continue
        if lines := list(oracle.differences(tokenizer, found, wanted)):
            faults[name] = lines
        compared += len(wanted)
    report(faults, compared, len(TEMPLATES) * ROWS)


def role_faults(tokenizer, ids, labels):
    for is_labelled, run in itertools.groupby(zip(ids, labels, strict=True), lambda it: it[1] >= 0):
        text = tokenizer.decode([id for id, _ in run])
        if ("Said" if is_labelled else "Replied") in text:
            yield f"{'labelled' if is_labelled else 'not labelled'}: {text!r}"


def edge_faults(tokenizer, ids, labels, tagged):
    """Our labels may differ from the tags' only by a little of the template's own text, at a turn's edge."""
    states = [(ours >= 0, theirs >= 0) for ours, theirs in zip(labels, tagged, strict=True)]
    runs = [(state, [at for at, _ in run]) for state, run in itertools.groupby(enumerate(states), lambda it: it[1])]
    for number, ((ours, theirs), places) in enumerate(runs):
        text = tokenizer.decode([ids[at] for at in places])
        is_at_edge = any(
            state[0] or state[1] for state, _ in runs[max(0, number - 1) : number] + runs[number + 1 :][:1]
        )
        # Some twins leave out the reasoning, which is the assistant's too.
        is_reasoning = ours and "</think>" in text
        if ours != theirs and not is_reasoning and ("Replied" in text or len(text) > 60 or not is_at_edge):
            yield f"{'only we label' if ours else 'we do not label'} {text!r}"


def turns_without_tags():
    """A template is compared with its tagged twin, and a tagged one with itself once the tags are taken out."""
    rows, faults, compared = oracle.write_inputs(ROWS), {}, 0
    pairs = {name: (it, TEMPLATES.get(f"{name}_training")) for name, it in chosen(False).items()}
    pairs |= {name: (oracle.without_tags(it), it) for name, it in chosen(True).items()}
    for name, (template, twin) in pairs.items():
        tokenizer = oracle.save_model(template)
        try:
            found, _ = oracle.run(oracle.chat(labels="labels"))
        except AssertionError as error:
            faults[name] = [str(error)[-600:]]
            continue
        lines = [f"{place}: {it}" for place, row in found.items() for it in role_faults(tokenizer, *row)]
        for place, (ids, labels) in oracle.expected(tokenizer, rows, chat_template=twin).items() if twin else []:
            if place not in found and max(labels, default=-100) >= 0 and twin == TEMPLATES[name]:
                lines.append(f"{place} is missing")
            elif place in found and found[place][0] == ids:
                compared += 1
                lines += [f"{place}: {it}" for it in edge_faults(tokenizer, ids, found[place][1], labels)]
        if lines:
            faults[name] = lines
    report(faults, compared, len(TEMPLATES) * ROWS // 2)


job.main(globals())
