#!/bin/bash
# Runs one pipeline as a Slurm array, with one shard for each task:
#
#     sbatch --array=0-63 --gres=gpu:1 deploy/rocpipe.sbatch pipeline.toml --device hip
#
# Options before this script's name go to Slurm and override those below; the rest go to `rocpipe run`. Every node must
# see the pipeline, its input and its output. Set ROCPIPE to the binary if it is not on the PATH.
#
# A task that is killed or pre-empted can simply run again, and so can the whole array: finished files are kept.
# With `dedup`, a mix or a global shuffle, use submit-slurm.sh, which submits this script once for each pass.
#SBATCH --job-name=rocpipe
#SBATCH --array=0-7
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=8G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=rocpipe-%A_%a.log
set -euo pipefail

if [ $# -eq 0 ]; then
    echo "usage: sbatch [SLURM OPTIONS] rocpipe.sbatch PIPELINE [ROCPIPE OPTIONS]" >&2
    exit 2
fi

# With exec, Slurm's SIGTERM reaches rocpipe itself.
exec "${ROCPIPE:-rocpipe}" run --shard auto --json "$@"
