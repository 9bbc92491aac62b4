#!/usr/bin/env bash
# Installs each given wheel, sdist, folder or git URL with the drop-in, by pip and by uv, in new environments outside the
# checkout. Then it installs the first of them where PyTorch already is.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$root/examples/digits.py" "$scratch"
"${PYTHON:-python3}" -m venv "$scratch/tools"
"$scratch/tools/bin/pip" install --quiet uv
export VIRTUAL_ENV=$scratch/env

fail() {
  echo "FAILED: $1" >&2
  exit 1
}

begin() {
  echo "== $1"
  "${PYTHON:-python3}" -m venv --clear "$VIRTUAL_ENV"
  : > "$scratch/log"
}

# Runs a command of the installer, whose output goes to the log.
package() {
  case $installer in
    pip) PIP_YES=1 "$VIRTUAL_ENV/bin/pip" "$@" ;;
    uv) "$scratch/tools/bin/uv" pip "$@" ;;
  esac >> "$scratch/log" 2>&1 || { cat "$scratch/log"; fail "$installer $*"; }
}

run() {
  (cd "$scratch" && env/bin/python "$@")
}

has_libtorch() {
  [[ $(find "$VIRTUAL_ENV" -name 'libtorch*') ]]
}

expect_drop_in() {
  run -c "import importlib.metadata as m, rtensor, torch
assert m.version('torch').endswith('+rtensor') and torch.Tensor is rtensor.Tensor"
  ! has_libtorch || fail "libtorch is installed"
}

expect_no_download_of_pytorch() {
  ! grep -E '[ /]torch-[^ ]*linux|Downloading torch |nvidia[-_]|triton[-_=]' "$scratch/log" || fail "it fetched PyTorch"
}

for source in "$@"; do
  case $source in
    *.whl) files=$("${PYTHON:-python3}" -m zipfile --list "$source") ;;
    *.tar.gz) files=$(tar --list --file "$source") ;;
    *) files= ;;
  esac
  ! grep -E '(^|/)torch[/-]' <<< "$files" || fail "$source holds a torch"
  [[ $source == git+* ]] && drop_in="$source#subdirectory=drop-in" || drop_in=$root/drop-in
  [[ $source == git+* ]] && vision="torch[vision] @ $drop_in" || vision="${drop_in}[vision]"

  for installer in pip uv; do
    begin "$installer: $source"
    package install --no-cache-dir "$source" "$drop_in"
    package install sentence-transformers
    run -c "from sentence_transformers import SentenceTransformer as S
print(S('all-MiniLM-L6-v2').encode('hello').shape)" | grep -Fx '(384,)'

    package install "$vision"
    package install timm
    run -c "import timm, torch; print(timm.create_model('resnet18')(torch.ones(2, 3, 32, 32)).shape)" | grep -F '[2, 1000]'
    expect_drop_in
    expect_no_download_of_pytorch

    package uninstall torch
    run -c "import importlib.util; assert not importlib.util.find_spec('torch'), 'a torch is left'"
    run digits.py | grep -E 'held-out accuracy: (9[6-9]|100)'
  done
done

for installer in pip uv; do
  begin "$installer: $1, where PyTorch is"
  package install --no-deps "torch==2.13.*"
  package install "$1"
  has_libtorch || fail "rtensor alone displaced PyTorch"
  run -c "import importlib.metadata as m, rtensor; assert 'rtensor' not in m.version('torch')"
  package install "$root/drop-in"
  expect_drop_in
done
