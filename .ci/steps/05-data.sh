# Real tokenizers, real text and others' Parquet files. None of them may be committed.
export ROCPIPE_TEST_TOKENIZERS=$CI_TOOLS/tokenizers
# The script writes this one last.
if [ ! -e "$ROCPIPE_TEST_TOKENIZERS/gemma3.json" ]; then
    "$ROCPIPE_TEST_PYTHON" bench/make_tokenizers.py "$ROCPIPE_TEST_TOKENIZERS"
fi

export ROCPIPE_TEST_CORPUS=$CI_TOOLS/text/corpus
if [ ! -e "$ROCPIPE_TEST_CORPUS/MANIFEST.json" ]; then
    apt-get update -qq
    "$ROCPIPE_TEST_PYTHON" bench/make_corpus.py "$CI_TOOLS/text" >/dev/null
fi

export ROCPIPE_TEST_FILTER_DATA=$CI_TOOLS/filter-data
# The script writes this one last.
[ -e "$ROCPIPE_TEST_FILTER_DATA/lid.176.ftz" ] || "$ROCPIPE_TEST_PYTHON" bench/make_filter_data.py "$ROCPIPE_TEST_FILTER_DATA"

export ROCPIPE_TEST_FOREIGN=${ROCPIPE_TEST_FOREIGN:-$(dirname "$PWD")/shared/data}
if [ ! -d "$ROCPIPE_TEST_FOREIGN" ]; then
    echo "Skipping the foreign_ tests: set ROCPIPE_TEST_FOREIGN to a folder of Parquet files from other writers."
    SKIPPED_TESTS+=(--skip foreign_)
fi

# Crayon's own engine and a vocabulary of its own, as the oracle for tries.
export ROCPIPE_TEST_CRAYON=$CI_TOOLS/crayon
if [ ! -d "$ROCPIPE_TEST_CRAYON" ]; then
    "$ROCPIPE_TEST_PYTHON" -m pip install --quiet --no-deps --target "$ROCPIPE_TEST_CRAYON" xerv-crayon==5.7.16
fi
