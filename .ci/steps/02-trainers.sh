# PyTorch, TRL and Megatron, which tests run on our output. They have a Python of their own, because megatron-core needs
# 3.12. conda-forge's PyTorch for the CPU is a download of 185 MB, where PyPI's brings gigabytes of CUDA libraries.
export ROCPIPE_TEST_TRAINERS=$CI_TOOLS/trainers/bin/python
if ! "$ROCPIPE_TEST_TRAINERS" -m pip show --quiet torch 2>/dev/null; then
    micromamba create --quiet --yes --no-pyc --prefix "$CI_TOOLS/trainers" --channel conda-forge \
        python=3.12 pip 'pytorch=2.13.0=cpu_generic*'
fi
"$ROCPIPE_TEST_TRAINERS" -m pip install --quiet --no-compile -r .ci/trainers.txt
