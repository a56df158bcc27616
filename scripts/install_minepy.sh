#!/usr/bin/env bash
# Install minepy, the reference for MIC, into the active environment. Needs pip and a C compiler.
# It is GPL-3 and serves only the tests and benchmarks, which skip the comparison without it.
set -euo pipefail

if python -c "import minepy" 2>/dev/null; then
    exit 0
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The release's generated C predates Python 3.11, so it is generated again, with tools kept out of the way.
python -m venv "$work/tools"
tools="$work/tools/bin"
"$tools/pip" install --quiet "setuptools<80" wheel cython numpy
"$tools/pip" download --quiet --no-deps --no-binary minepy --no-build-isolation --dest "$work" minepy==1.2.6
tar -xzf "$work/minepy-1.2.6.tar.gz" -C "$work"
(cd "$work/minepy-1.2.6" && "$tools/cythonize" -3 -f -q minepy/mine.pyx)
"$tools/pip" wheel --quiet --no-deps --no-build-isolation --wheel-dir "$work" "$work/minepy-1.2.6"
"$tools/pip" --python "$(command -v python)" install --quiet --no-deps "$work"/minepy-*.whl
python -c "import minepy"
