#!/bin/bash
# Submits every pass of a pipeline to Slurm, as a chain of arrays of rocpipe.sbatch, and prints the last one's id:
#
#     deploy/submit-slurm.sh 64 pipeline.toml --device hip
#
# `dedup`, a mix and a global shuffle need this, because their passes follow each other and no shard waits for another.
# After a failure, submit it again: finished work is kept. These variables adapt it:
#
#     ROCPIPE_SBATCH_GPU   Slurm's options for the passes that use the device; by default --gres=gpu:1
#     ROCPIPE_SBATCH_CPU   Slurm's options for the other passes
#     ROCPIPE_SBATCH_AFTER When a pass starts; by default afterok. Under on_error = "skip" it must be afterany, because
#                          a shard that has skipped a file exits with 1.
#     ROCPIPE              The binary, if it is not on the PATH
set -euo pipefail

if [[ $# -lt 2 || ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: submit-slurm.sh SHARDS PIPELINE [ROCPIPE OPTIONS]" >&2
    exit 2
fi
shards=$1
shift
read -ra gpu_options <<<"${ROCPIPE_SBATCH_GPU---gres=gpu:1}"
read -ra cpu_options <<<"${ROCPIPE_SBATCH_CPU-}"
# The arrays give the count. Another one would leave some shards undone.
unset ROCPIPE_SHARDS

# This also reports the pipeline's mistakes, before anything is queued.
passes=$("${ROCPIPE:-rocpipe}" check --list-passes "$@")
array=
while read -r pass tasks device; do
    options=(--parsable --job-name="rocpipe-$pass")
    if [ "$tasks" = sharded ]; then options+=(--array="0-$((shards - 1))"); else options+=(--array=0); fi
    if [ -n "$array" ]; then
        options+=(--dependency="${ROCPIPE_SBATCH_AFTER:-afterok}:$array" --kill-on-invalid-dep=yes)
    fi
    if [ "$device" = cpu ]; then options+=("${cpu_options[@]}"); else options+=("${gpu_options[@]}"); fi
    submitted=$(sbatch "${options[@]}" "$(dirname "$0")/rocpipe.sbatch" "$@" --pass "$pass" </dev/null)
    # On a site with several clusters, the cluster's name follows the id.
    array=${submitted%%;*}
    echo "$pass: array $array" >&2
done <<<"$passes"
echo "$array"
