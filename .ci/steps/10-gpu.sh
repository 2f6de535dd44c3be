# AMD's and NVIDIA's real compilers, and AMD's libraries and headers. None of them needs a GPU.
export ROCPIPE_TEST_ROCM=$CI_TOOLS/rocm
if [ ! -e "$ROCPIPE_TEST_ROCM/lib/libhiprtc.so" ]; then
    micromamba create --quiet --yes --prefix "$ROCPIPE_TEST_ROCM" --channel conda-forge hip-runtime-amd=6.3.3
fi

export ROCPIPE_TEST_CUDA=$CI_TOOLS/nvrtc/nvidia/cu13
if [ ! -d "$ROCPIPE_TEST_CUDA" ]; then
    "$ROCPIPE_TEST_PYTHON" -m pip install --quiet --no-deps --target "$CI_TOOLS/nvrtc" nvidia-cuda-nvrtc==13.0.88
fi

# hip-sys builds against these headers, and rocBLAS's include them.
apt_install libamdhip64-dev
export HIP_PATH=/usr

# Debian 12 has no rocBLAS. The headers of Debian 13's are unpacked here, through package lists apart from the system's.
export ROCPIPE_TEST_ROCBLAS_INCLUDE=$CI_TOOLS/rocblas/usr/include
if [ ! -d "$ROCPIPE_TEST_ROCBLAS_INCLUDE" ]; then
    mkdir -p "$CI_TOOLS/rocblas/lists/partial"
    (
        cd "$CI_TOOLS/rocblas"
        # shellcheck disable=SC2016
        mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
        apart=(-qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=- -o APT::Sandbox::User=root
            -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o Acquire::Languages=none)
        apt-get "${apart[@]}" update
        apt-get "${apart[@]}" download librocblas-dev
        dpkg --extract librocblas-dev_*.deb .
    )
fi

cargo test --quiet --locked --lib --features hip-abi gpu::abi
