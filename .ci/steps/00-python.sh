# The linters, and the Python libraries that tests use as oracles and as readers of our output.
venv=$CI_TOOLS/venv
[ -x "$venv/bin/python" ] || python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --no-compile -r .ci/requirements.txt
export ROCPIPE_TEST_PYTHON=$venv/bin/python
