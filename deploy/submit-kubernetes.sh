#!/bin/bash
# Runs each pass of a pipeline as a copy of an indexed Job, one after another, and ends when the last has:
#
#     rocpipe check --list-passes pipeline.toml | deploy/submit-kubernetes.sh deploy/kubernetes-job.yaml
#
# `dedup`, a mix and a global shuffle need this, because their passes follow each other and no shard waits for another.
# Fill in the Job first, and keep its `args` on one line. After a failure, run this again: finished work is kept.
set -euo pipefail

if [ $# -ne 1 ] || ! grep -q 'args: \[run, ' "$1"; then
    echo "usage: rocpipe check --list-passes PIPELINE | submit-kubernetes.sh JOB.yaml" >&2
    echo "The Job must have a line that starts with 'args: [run, '." >&2
    exit 2
fi
passes=$(cat)
if [ -z "$passes" ]; then
    echo "no passes were given on stdin" >&2
    exit 2
fi

while read -r pass tasks device; do
    edits="s/generateName: .*/&$pass-/; s/args: \[run, /&--pass, $pass, /"
    # A pass's only task is that of shard 0.
    if [ "$tasks" = single ]; then edits+="; s/completions: .*/completions: 1/"; fi
    if [ "$device" = cpu ]; then edits+="; /^ *[a-z.]*\/gpu:/d"; fi
    job=$(sed "$edits" "$1" | kubectl create -f - -o name)
    echo "$pass: $job" >&2
    # `kubectl wait` takes only one condition, so it would never end for a Job that has failed.
    while true; do
        conditions=$(kubectl get "$job" -o 'jsonpath={.status.conditions[?(@.status=="True")].type}' </dev/null)
        case " $conditions " in
        *" Complete "*) break ;;
        *" Failed "*) echo "the pass $pass has failed; see: kubectl logs $job" >&2 && exit 1 ;;
        *) sleep 10 ;;
        esac
    done
done <<<"$passes"
