#!/usr/bin/env bash
# Tests and times the wheel in `dist` on a GPU. It needs no network, Rust or make: only a Python with PyTorch,
# pytest-xdist, hypothesis and SciPy. Name some stages, or none for all. It goes on past a failure.
#
#   smoke      every library and family of kernels, and the runtime
#   table      every operator against the CPU
#   speed      the benchmark beside PyTorch
#   sanitizer  the kernels under compute-sanitizer
set -uo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
export PYTHONPATH=$PWD/target/gpu PYTHONUNBUFFERED=1
whole_table=(tests/cuda/test_{table,thc,layouts,objects}.py)

# Out of time, a stage is interrupted, so that pytest still reports its failures.
limited() { timeout --signal=INT --kill-after=10 450 "$@"; }
tests() { limited "$python" -m pytest --quiet --numprocesses=logical --maxprocesses=12 --tb=short --maxfail=40 "$@"; }

smoke() { tests tests/cuda "${whole_table[@]/#/--ignore=}"; }
table() { tests "${whole_table[@]}"; }
speed() { limited "$python" benches/gpu.py; }
sanitizer() {
  limited compute-sanitizer --error-exitcode 1 "$python" -m pytest --quiet --tb=short -k "not backwards" \
    tests/cuda/test_{attention,layers,merging,kernels}.py
}

stages=("$@")
((${#stages[@]})) || stages=(smoke table speed sanitizer)
for stage in "${stages[@]}"; do
  [[ $stage =~ ^(smoke|table|speed|sanitizer)$ ]] || { echo "expected smoke, table, speed or sanitizer, got $stage"; exit 2; }
done

"$python" -m pip install --quiet --no-index --no-deps --upgrade --target "$PYTHONPATH" dist/rtensor-*linux*.whl || exit
# Without a working GPU the tests would all be skipped, and so seem to pass.
"$python" -c "import rtensor; print(rtensor.ones(1, device='cuda') + 1); assert rtensor.cuda.is_available()" || exit

summary=() status=0
for stage in "${stages[@]}"; do
  start=$SECONDS outcome=passed
  "$stage" || { outcome=FAILED status=1; }
  summary+=("$(printf '%4d s  %s: %s' $((SECONDS - start)) "$stage" $outcome)")
done
printf '%s\n' "${summary[@]}"
exit $status
