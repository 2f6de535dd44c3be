# The oldest Python that the wheel is for, and a linter for the workflow that publishes it.
if [ ! -x "$CI_TOOLS/oldest-python/bin/actionlint" ]; then
    micromamba create --quiet --yes --no-pyc --prefix "$CI_TOOLS/oldest-python" --channel conda-forge python=3.10 actionlint
fi
"$CI_TOOLS/oldest-python/bin/actionlint" .github/workflows/*.yml
# The manual's examples use it.
apt_install jq
# .ci/wheel runs these.
SKIPPED_TESTS+=(--skip with_the_wheel::)
