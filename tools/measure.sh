#!/bin/sh
# In a bundle: install its wheels beside this file, run the doctor and the benchmarks, and write measured.md.
# The machine's own Python stays as it is. Options go to `python -m benchmarks`.
set -eu
bundle=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-python3}
"$python" -m pip install --quiet --no-index --no-deps --upgrade --target "$bundle/installed" "$bundle"/wheels/*.whl
PYTHONPATH="$bundle/installed:$bundle" HF_HUB_OFFLINE=1 exec "$python" -m benchmarks "$@"
