name: dist

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: make dist-linux
      - run: pipx run twine check --strict dist/*
      - run: make check-install
      - uses: actions/upload-artifact@v4
        with:
          name: dist-ubuntu-24.04
          path: dist

  others:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          manylinux: "2_28"
          args: --release --compression-level 9 --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.system }}
          path: dist

  open-mpi:
    needs: linux
    runs-on: ubuntu-24.04
    defaults:
      run:
        shell: bash -el {0}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: open-mpi
          create-args: python=3.12 pip openmpi mpi4py
      - uses: actions/download-artifact@v4
        with:
          name: dist-ubuntu-24.04
          path: dist
      - run: pip install dist/*.whl hypothesis pytest scikit-learn
      - run: pytest tests/distributed

  test:
    needs: [linux, others]
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.system }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: dist-${{ matrix.system }}
          path: dist
      - if: runner.os == 'Linux'
        run: |
          pip install "$(echo dist/*.whl)[dev]"
          pytest --numprocesses=logical
          pip install ./drop-in --requirement tests/drop_in/requirements.txt
          pytest tests/drop_in
      # The other folders test Linux's processes and files too.
      - if: runner.os != 'Linux'
        run: |
          pip install dist/*.whl hypothesis mpmath numpy pytest pytest-xdist safetensors scipy
          pytest --numprocesses=logical tests/{test_operators.py,autograd,fft,index,linalg,matmul,nn,optim,pointwise,reduce,shape,sort}
