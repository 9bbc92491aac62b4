PYTHON ?= python3
comma := ,

# DEV holds the tools and an incremental build of this checkout; RELEASE holds the optimised wheel.
DEV := .venv
RELEASE := .venv-release
IN_DEV := VIRTUAL_ENV="$(CURDIR)/$(DEV)" PATH="$(CURDIR)/$(DEV)/bin:$$PATH"
PYTEST := $(DEV)/bin/pytest --numprocesses=logical --maxprocesses=8 --dist=worksteal

# A Python that has PyTorch and NumPy, to compare with. By default micromamba installs them.
PEERS ?= .venv-peers/bin/python
PYTORCH := 2.13
TORCHVISION := 0.28
PEERS_WITH_LIBRARIES := $(if $(filter .venv-peers/%,$(PEERS)),.venv-peers/libraries)

# DROP_IN holds the drop-in on this checkout's build, and the pinned libraries, with no PyTorch. Beside it are one that
# adds mpi4py, which changes what libraries import, one that adds more libraries, and one with the optimised wheel.
DROP_IN := .venv-drop-in
LIBRARIES := tests/drop_in/requirements.txt
QUICK_STARTS := $(wildcard tests/drop_in/quick_starts/requirements*.txt)
UV := .venv-uv/bin/uv
site = $$($(1) -c 'import site; print(site.getsitepackages()[0])')
# uv compiles no bytecode as it installs, and without any, transformers takes several times as long to import.
unexport PYTHONDONTWRITEBYTECODE

# The emulator's stand-ins for NVIDIA's libraries, and the kernels that it has compiled.
EMULATED := $(CURDIR)/target/emulated
STAND_INS := $(patsubst crates/cuda/emulator/%.cpp,$(EMULATED)/lib/%.o,$(wildcard crates/cuda/emulator/*.cpp))
OPENBLAS = $(shell $(DEV)/bin/python -c "import scipy_openblas32 as blas; print(blas.get_lib_dir())")
COUNTING := $(CURDIR)/target/counting
KERNEL_CACHE ?= $(EMULATED)/kernels
IN_EMULATED := $(IN_DEV) RTENSOR_EMULATOR=1 LD_LIBRARY_PATH="$(EMULATED)/lib" RTENSOR_CACHE_DIR="$(KERNEL_CACHE)"
CPP := $(wildcard crates/cuda/kernels/* crates/cuda/emulator/*)

.PHONY: demo quick test test-rust test-python check-memory develop release dist check-install parity lint format generate
.PHONY: release-beside-peers bench bench-all bench-libraries bench-footprint bench-limits bench-loader bench-ranks bench-th bench-kernels
.PHONY: bench-serving bench-quantized drop-in drop-in-mpi drop-in-quick-starts drop-in-release check-drop-in
.PHONY: dist-linux check-torchrun check-arm check-systems
.PHONY: compare-libraries compare-models compare-quick-starts
.PHONY: emulated cuda-emulated drop-in-emulated check-cuda check-gpu count-gpu

demo: release
	$(RELEASE)/bin/pip install --quiet scikit-learn
	$(RELEASE)/bin/python examples/digits.py

# The edit loop: rebuilds, then runs the samples and tests of the families with uncommitted changes. To choose:
# make quick FAMILY=pointwise, or for one file's samples alone, make quick FAMILY=pointwise/elementary
FAMILY ?= $(shell $(PYTHON) scripts/changed_families.py)
quick: develop
	$(if $(FAMILY),,$(error No family has uncommitted changes; name one, as in: make quick FAMILY=pointwise))
	RTENSOR_TEST_FAMILIES="$(FAMILY)" HYPOTHESIS_PROFILE=quick $(PYTEST) --quiet \
		tests/test_operators.py $(wildcard $(addprefix tests/,$(FAMILY))) $(ARGS)

test: test-rust test-python

# With the features of `develop`, so that the two share a build of the engine.
test-rust:
	cargo test --workspace --features emulator

# The Rust tests under valgrind, which has no AVX-512. It takes some minutes.
check-memory: export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER := valgrind --quiet --error-exitcode=1 --fair-sched=yes
check-memory:
	cargo test --workspace --exclude rtensor-py --tests

# For one operator: make test-python ARGS="-k sigmoid"
test-python: develop
	$(PYTEST) $(ARGS)

develop: $(DEV)/installed
	$(IN_DEV) maturin develop --features emulator --skip-install

$(DEV)/installed: pyproject.toml | $(DEV)/bin/maturin
	$(IN_DEV) maturin develop --features emulator --extras dev
	touch $@

check-drop-in: drop-in
	$(DROP_IN)/bin/pytest tests/drop_in $(ARGS)

# Two hosts are network namespaces, which need root and iproute2.
check-torchrun: drop-in-mpi
	$(DROP_IN)-mpi/bin/pytest -rs tests/drop_in/test_torchrun.py $(ARGS)

# The aarch64 wheel under emulation. For the short form: make check-arm ARGS=short
check-arm: $(DEV)/installed $(UV)
	scripts/check_arm.sh $(ARGS)

OTHER_SYSTEMS := aarch64-apple-darwin x86_64-pc-windows-msvc
check-systems: $(DEV)/installed
	rustup target add $(OTHER_SYSTEMS)
	$(IN_DEV) cargo clippy --package rtensor-py $(addprefix --target=,$(OTHER_SYSTEMS)) -- -D warnings

# For example: make drop-in-mpi RUN="python train.py"
drop-in drop-in-mpi drop-in-quick-starts: %: develop .venv-%/installed
	echo "$(CURDIR)/python" > "$(call site,.venv-$*/bin/python)/rtensor.pth"
	$(if $(RUN),PATH="$(CURDIR)/.venv-$*/bin:$$PATH" $(RUN))

drop-in-release: release $(DROP_IN)-release/installed
	$(UV) pip install --quiet --python $(DROP_IN)-release --reinstall dist/*.whl

# Timings compare engines, so both sides get one interpreter: builds of CPython differ by a third.
$(DROP_IN)-release/installed: private PYTHON := $(PEERS)
$(DROP_IN)-release/installed: | $(filter .venv-peers/%,$(PEERS))
$(DROP_IN)-mpi/installed: MORE := mpi4py mpich
$(DROP_IN)-quick-starts/installed: MORE := $(addprefix --requirement=,$(QUICK_STARTS))
$(DROP_IN)-quick-starts/installed: $(QUICK_STARTS)
$(addprefix $(DROP_IN),$(addsuffix /installed,-mpi -quick-starts -release) /installed): \
		$(LIBRARIES) drop-in/pyproject.toml | $(UV)
	$(PYTHON) -m venv --clear --without-pip $(@D)
	$(UV) pip install --quiet --python $(@D) --editable drop-in --requirement $(LIBRARIES) pytest $(MORE)
	touch $@

check-cuda: emulated count-gpu
	rm -f $(EMULATED)/kernels.log
	$(IN_EMULATED) RTENSOR_KERNEL_LOG=$(EMULATED)/kernels.log pytest --numprocesses=logical --dist=worksteal tests/cuda
	$(IN_DEV) python scripts/check_kernel_log.py $(EMULATED)/kernels.log
	$(IN_DEV) python scripts/check_machine_code.py --hot $(COUNTING)/kernels.log $(EMULATED)/kernels.log

# Launches, waits and memory at full size, on a driver that only counts.
count-gpu: develop $(COUNTING)/libcuda.so.1
	rm -f $(COUNTING)/kernels.log
	$(IN_DEV) LD_LIBRARY_PATH=$(COUNTING) RTENSOR_CACHE_DIR=$(KERNEL_CACHE) RTENSOR_KERNEL_LOG=$(COUNTING)/kernels.log \
		python benches/count_gpu.py

$(COUNTING)/libcuda.so.1: crates/cuda/emulator/counting.c
	mkdir -p $(@D)
	$(CC) -std=c17 -D_GNU_SOURCE -O1 -Wall -Werror -fPIC -shared -o $@ $<
	for name in cublas cublasLt; do ln -sf $(@F) $(@D)/lib$$name.so.13; done

# For a machine with a GPU. The script says what it needs. For some stages: make check-gpu ARGS="smoke speed"
check-gpu:
	PYTHON=$(PYTHON) scripts/check_gpu.sh $(ARGS)

# For example: make cuda-emulated RUN="python examples/digits.py --device cuda"
cuda-emulated: emulated
	$(IN_EMULATED) $(RUN)

# The same, with the libraries. Their environment borrows NVRTC.
drop-in-emulated: emulated
	$(MAKE) drop-in RUN=
	$(IN_EMULATED) PATH="$(CURDIR)/$(DROP_IN)/bin:$$PATH" \
		LD_LIBRARY_PATH="$(EMULATED)/lib:$(call site,$(DEV)/bin/python)/nvidia/cu13/lib" $(RUN)

emulated: develop $(EMULATED)/lib/libcuda.so

$(EMULATED)/lib/libcuda.so: $(STAND_INS)
	$(CXX) -shared -o $@ $^ -L$(OPENBLAS) -Wl,-rpath,$(OPENBLAS) -lscipy_openblas
	for name in cublas.so cublasLt.so cudnn.so cusolver.so cufft.so nvidia-ml.so nccl.so.2; do \
		ln -sf libcuda.so $(@D)/lib$$name; \
	done

$(EMULATED)/lib/%.o: crates/cuda/emulator/%.cpp $(wildcard crates/cuda/emulator/*.h) | $(DEV)/installed
	mkdir -p $(@D)
	$(CXX) -std=c++17 -O2 -Wall -Werror -fPIC -U_FORTIFY_SOURCE -I$(OPENBLAS)/../include -c -o $@ $<

# Rust's own linker for x86-64 Linux can put similar functions side by side, which makes the wheel 8% smaller.
WHEEL := build --release --compression-level 9 --out dist
COMPACT := $(if $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m)),-C link-arg=-Wl$(comma)--bp-compression-sort=function)

release: $(RELEASE)/bin/maturin
	rm -rf dist
	$(RELEASE)/bin/maturin $(WHEEL) --interpreter $(RELEASE)/bin/python -- $(COMPACT)
	$(RELEASE)/bin/pip install --quiet --force-reinstall --no-deps dist/*.whl
	$(RELEASE)/bin/pip install --quiet numpy

# What to publish, and a wheel for macOS, which zig can link from here.
dist: dist-linux
	rustup target add aarch64-apple-darwin
	$(RELEASE)/bin/pip install --quiet "maturin[zig]"
	PATH="$(CURDIR)/$(RELEASE)/bin:$$PATH" maturin $(WHEEL) --zig --target aarch64-apple-darwin

# The wheel is built from the sdist, and linked against an old glibc.
SYSROOT := $(CURDIR)/target/glibc/x86_64-conda-linux-gnu/sysroot
dist-linux: $(RELEASE)/bin/maturin | $(SYSROOT)
	rm -rf dist
	$(RELEASE)/bin/maturin $(WHEEL) --sdist --compatibility manylinux_2_28 -- $(COMPACT) \
		-C link-arg=--sysroot=$(SYSROOT) -L $(SYSROOT)/usr/lib64

$(SYSROOT):
	micromamba create --quiet --yes --prefix $(CURDIR)/target/glibc --channel conda-forge sysroot_linux-64=2.28

# Each source but a wheel costs release builds. For the wheel alone: make check-install FROM="dist/*linux*.whl"
# Older releases of pip take an extra only from a URL that has a host.
FROM ?= dist/*linux*.whl dist/*.tar.gz . git+file://localhost$(CURDIR)
check-install:
	PYTHON=$(PYTHON) scripts/check_install.sh $(FROM)

# For some workloads, and no libraries: make bench ARGS="matmul -k 1024"
bench: release-beside-peers $(if $(ARGS),,drop-in-release $(PEERS_WITH_LIBRARIES))
	PYTHONPATH=target/bench $(PEERS) benches/compare.py $(ARGS)
	$(if $(ARGS),,$(DROP_IN)-release/bin/python benches/libraries.py --peers $(PEERS))

# Every operator. For some: make bench-all ARGS="nn/pool sort --size large"
bench-all: release-beside-peers
	PYTHONPATH=target/bench $(PEERS) benches/sweep.py $(ARGS)

# Builds of Python differ in the cost of a call, so all libraries are timed in one.
release-beside-peers: release $(filter .venv-peers/%,$(PEERS)) $(UV)
	$(UV) pip install --quiet --python $(PEERS) --reinstall --no-deps --target target/bench dist/*.whl

bench-libraries: drop-in-release $(PEERS_WITH_LIBRARIES)
	$(DROP_IN)-release/bin/python benches/libraries.py --peers $(PEERS) $(ARGS)

bench-serving: drop-in-release $(PEERS_WITH_LIBRARIES)
	$(UV) pip install --quiet --python $(PEERS) onnx onnxruntime
	$(DROP_IN)-release/bin/python benches/serving.py --peers $(PEERS)

bench-quantized: drop-in-release $(PEERS_WITH_LIBRARIES)
	$(UV) pip install --quiet --python $(DROP_IN)-release gguf
	$(DROP_IN)-release/bin/python benches/quantized.py --peers $(PEERS)

bench-footprint: drop-in-release $(PEERS_WITH_LIBRARIES)
	$(DROP_IN)-release/bin/python benches/footprint.py --peers $(PEERS)

bench-loader: release $(filter .venv-peers/%,$(PEERS))
	$(RELEASE)/bin/python benches/loader.py --peers $(PEERS) $(ARGS)

# Compares operators, modules, optimisers and checkpoints with PyTorch, in one process.
parity: develop $(filter .venv-peers/%,$(PEERS))
	$(PEERS) -c "import torch; assert torch.__version__.startswith('$(PYTORCH).'), \
		f'expected PyTorch $(PYTORCH), got {torch.__version__}; remove .venv-peers, or set PEERS'"
	PYTHONPATH=python $(PEERS) -m pytest tests/parity $(ARGS)

# Compares the quick starts of more libraries with PyTorch, and every model of transformers and timm.
compare-libraries: compare-quick-starts compare-models

# PyTorch borrows these libraries. Installed beside it, some would be imported by those that `make bench` times.
compare-quick-starts: drop-in-quick-starts $(PEERS_WITH_LIBRARIES)
	$(PYTHON) scripts/compare_quick_starts.py $(DROP_IN)-quick-starts/bin/python \
		"env PYTHONPATH=$(call site,$(PEERS)):$(call site,$(DROP_IN)-quick-starts/bin/python) $(PEERS)" $(ARGS)

# For some: make compare-models ARGS="-k timm/resnet", or ARGS="--sample 20"
compare-models: drop-in $(PEERS_WITH_LIBRARIES)
	mkdir -p target && rm -f target/models.jsonl
	$(PEERS) scripts/compare_models.py record target/models.jsonl $(ARGS)
	$(DROP_IN)/bin/python scripts/compare_models.py check target/models.jsonl $(ARGS)

# What the processor allows, the cost of sharing a core, and growth with size.
bench-limits: release
	$(CC) -O3 -march=native -fopenmp -o target/limits benches/limits.c && target/limits
	$(RELEASE)/bin/python benches/crowded.py
	$(RELEASE)/bin/python benches/growth.py

bench-ranks: release
	$(RELEASE)/bin/pip install --quiet mpi4py mpich
	$(RELEASE)/bin/mpiexec -n 2 $(RELEASE)/bin/python benches/ranks.py

bench-th: release
	$(RELEASE)/bin/python benches/th.py

bench-kernels:
	cargo bench --package rtensor-core --bench kernels -- $(ARGS)

lint: develop
	cargo fmt --all --check
	$(DEV)/bin/clang-format --dry-run --Werror $(CPP)
	$(IN_DEV) cargo clippy --workspace --all-targets --features emulator -- -D warnings
	cargo clippy --package rtensor-cuda -- -D warnings
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/ruff check .
	$(DEV)/bin/mypy
	$(DEV)/bin/python scripts/generate_api.py --check

format: develop
	cargo fmt --all
	$(DEV)/bin/clang-format -i $(CPP)
	$(DEV)/bin/ruff format .

generate: develop
	$(DEV)/bin/python scripts/generate_api.py

$(DEV)/bin/maturin $(RELEASE)/bin/maturin $(UV):
	$(PYTHON) -m venv $(dir $(@D))
	$(@D)/pip install --quiet $(@F)

.venv-peers/bin/python:
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv-peers --channel conda-forge python=3.11 \
		pytorch-cpu=$(PYTORCH) pip
	$@ -m pip install --quiet --force-reinstall numpy \
		&& $@ -m pip install --quiet expecttest hypothesis pytest safetensors scipy || { rm -rf .venv-peers; false; }

# PyPI's torchvision is built for another PyTorch.
.venv-peers/libraries: $(LIBRARIES) | .venv-peers/bin/python $(UV)
	micromamba install --yes --quiet --prefix $(CURDIR)/.venv-peers --channel conda-forge "torchvision=$(TORCHVISION)=cpu*"
	$(UV) pip install --quiet --python .venv-peers/bin/python --requirement $(LIBRARIES)
	touch $@
