#!/usr/bin/env bash
# Installs each given wheel, sdist or URL in a new environment outside the checkout, and trains the digits with it.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$(dirname "$0")/../examples/digits.py" "$scratch"

for source in "$@"; do
  echo "== $source"
  "${PYTHON:-python3}" -m venv --clear "$scratch/env"
  "$scratch/env/bin/pip" install --quiet --no-cache-dir "$source" scikit-learn
  (cd "$scratch" && env/bin/python digits.py | grep -E 'held-out accuracy: (9[6-9]|100)')
done
