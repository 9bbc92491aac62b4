#!/usr/bin/env bash
# Cross-builds the aarch64 wheel, and tests it under qemu. On Debian or Ubuntu for x86-64, it needs the packages
# qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross. With "short", the wheel is a development build, and it
# runs only a seeded sample of the tests of the kernels that have NEON code.
set -euo pipefail
cd "$(dirname "$0")/.."

is_short=$([[ ${1:-} == short ]] && echo 1 || true)
target=aarch64-unknown-linux-gnu arm=$PWD/target/arm
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
export PYTHONPATH=$arm/wheel:$arm/site HYPOTHESIS_PROFILE=quick
unset PYTHONDONTWRITEBYTECODE

install() {
  .venv-uv/bin/uv pip install --quiet --python .venv --python-platform aarch64-manylinux_2_36 --python-version "$version" "$@"
}

# The distribution's own Python for arm64, unpacked beside the build.
if [[ ! -x $arm/python ]]; then
  mkdir -p "$arm"/{lists,cache/archives}/partial
  apt=(apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64 -oDir::State::status=/dev/null)
  apt+=("-oDir::State::Lists=$arm/lists" "-oDir::Cache=$arm/cache" -oAPT::Sandbox::User="$(whoami)")
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends python3 libstdc++6
  for package in "$arm"/cache/archives/*.deb; do dpkg -x "$package" "$arm/root"; done
  cat > "$arm/python" <<'END'
#!/bin/sh
root=$(dirname "$0")/root
PYTHONHOME=$root/usr exec qemu-aarch64 -0 "$0" -L "$root" "$root/usr/bin/python3" "$@"
END
  chmod +x "$arm/python"
fi
version=$("$arm/python" -c 'import platform; print(platform.python_version())')

rustup target add $target
rm -rf "$arm/dist" "$arm/wheel"
PYTHONPATH= .venv/bin/maturin build --target $target --profile "$([[ $is_short ]] && echo dev || echo release)" --out "$arm/dist"
install --target "$arm/site" numpy scipy mpmath pytest pytest-xdist hypothesis safetensors
install --target "$arm/wheel" --no-deps "$arm"/dist/*.whl

tests() { "$arm/python" -m pytest --quiet --numprocesses=logical --maxprocesses=8 --tb=short "$@"; }
kernels=(tests/{matmul,quantize,shape,create})
if [[ $is_short ]]; then
  tests --sample 8 "${kernels[@]}"
  exit
fi

cargo test --target $target --package rtensor-core --package rtensor-fft --tests
tests "${kernels[@]}"
tests --sample 10 tests/{pointwise,reduce,index,sort,fft,linalg,nn,compile,test_operators.py}
# This processor lacks the extension for dot products.
QEMU_CPU=cortex-a72 tests --sample 4 tests/quantize
if [[ -d ../shared ]]; then
  "$arm/python" ../shared/conformance/run.py basics aten linalg th layouts ops hard -k '/[27]\b'
fi
