#!/bin/bash
# Runs the linters over all code, tests too. It needs the compile commands of a build with tests.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${RAILMAP_BUILD:-build}
packaging/debian-packages.sh build test lint
cmake -S . -B "$build" -DRAILMAP_TESTS=ON > /dev/null

files() {
    git ls-files -z --cached --others --exclude-standard -- "$@" ':!tests/fixtures'
}

echo "== clang-format, shellcheck, flake8, mypy"
files '*.c' '*.h' '*.cu' | xargs -0 clang-format --dry-run --Werror
files '*.sh' '*.sbatch' .ci/run lab/guest | xargs -0 shellcheck --external-sources
files '*.py' | xargs -0 /usr/bin/python3 -m flake8
files '*.py' ':!*/test_*.py' ':!*conftest.py' |
    MYPYPATH=tests xargs -0 /usr/bin/python3 -m mypy --cache-dir "$build/mypy"

echo "== clang-tidy"
sources=()
while IFS= read -r -d '' file; do
    # These need no headers but the project's, and borrow a neighbour's flags.
    if [[ $file =~ absent\.c$|/no_mpi/|/late[./]|^docs/ ]] ||
        grep -qF "/$file\"" "$build/compile_commands.json"; then
        sources+=("$file")
    else
        echo "skipped, because this build leaves it out: $file"
    fi
done < <(files '*.c')
# Given several files, version 14 takes other functions for va_start and va_end.
printf '%s\0' "${sources[@]}" | xargs -0 -n 1 -P "$(nproc)" clang-tidy -p "$build" --quiet \
    "--extra-arg=-I$PWD/include" '--extra-arg=-DRM_MULTIARCH=""' 2>&1 |
    { grep -v ' generated\.$' || true; }
