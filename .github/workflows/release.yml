# Publishes wheels, the source archive and binaries for a tag such as v0.2.0. Started by hand, it only builds them.
# It needs an environment `pypi`, with this workflow registered as the project's trusted publisher.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      # The binary is built in the wheel's container too, so that both need only glibc 2.28.
      - uses: PyO3/maturin-action@v1
        with:
          manylinux: "2_28"
          rust-toolchain: "1.95"
          args: --release --out dist
          before-script-linux: cargo install --locked --path . --root binary
      - name: Make the source archive
        if: matrix.arch == 'x86_64'
        run: pipx run maturin sdist --out source
      - name: Run the quickstart with each
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install dist/*.whl
          "$RUNNER_TEMP/venv/bin/rocpipe" run pipelines/quickstart.toml --output "$RUNNER_TEMP/out"
          binary/bin/rocpipe verify pipelines/quickstart.toml --output "$RUNNER_TEMP/out"
          tar -czf "rocpipe-linux-${{ matrix.arch }}.tar.gz" LICENSE -C binary/bin rocpipe
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: |
            dist/
            source/
            rocpipe-linux-*.tar.gz

  publish:
    if: github.ref_type == 'tag' && github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: mv source/* dist/
      - uses: pypa/gh-action-pypi-publish@release/v1
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes dist/*.whl rocpipe-linux-*.tar.gz
        env:
          GH_TOKEN: ${{ github.token }}
