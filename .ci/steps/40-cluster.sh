# A real S3 server and a real Slurm. The tests start them on loopback and end them again.
export ROCPIPE_TEST_WEED=$CI_TOOLS/seaweedfs/bin/weed
[ -x "$ROCPIPE_TEST_WEED" ] || micromamba create -q -y -p "$CI_TOOLS/seaweedfs" -c conda-forge seaweedfs
apt_install slurm-wlm munge
