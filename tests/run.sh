#!/bin/bash
# Builds railmap and runs its tests.
#
#   tests/run.sh [SUITE...]      unit, command, lab, install, portable, gpu; by default the first three
#
# RAILMAP_BUILD names the build folder (build/), and RAILMAP_CMAKE adds arguments for CMake.
set -euo pipefail
cd "$(dirname "$0")/.."
export RAILMAP_BUILD=${RAILMAP_BUILD:-build}
(($#)) || set -- unit command lab

groups=(build test)
for suite in "$@"; do
    case $suite in
    unit | command | gpu) ;;
    lab) groups+=(lab) ;;
    install) groups+=(package lab slurm prometheus) ;;
    portable) groups+=(portable bare) ;;
    *)
        echo "usage: tests/run.sh [unit] [command] [lab] [install] [portable] [gpu]" >&2
        exit 2
        ;;
    esac
done
packaging/debian-packages.sh "${groups[@]}"

read -r -a settings <<< "${RAILMAP_CMAKE:-}"
cmake -S . -B "$RAILMAP_BUILD" -DRAILMAP_TESTS=ON "${settings[@]}" | sed -n 's/^-- railmap: /   /p'
cmake --build "$RAILMAP_BUILD" --parallel "$(nproc)" > /dev/null

on_gpu() {
    local build
    build=$(realpath "$RAILMAP_BUILD")
    if [[ -x $build/tests/railmap-gpu-tests ]]; then
        SOFTNIC=LD_PRELOAD=$build/tests/libsoftnic.so PATH=$build/bin:$build/tests:$PATH \
            tests/gpu/run.sh || (($? == 77))
    else
        echo "Skipped: this build lacks CUDA, MPI or verbs. See docs/reference/install.md."
    fi
}

status=0
for suite in "$@"; do
    echo "== $suite tests"
    case $suite in
    unit) ctest --test-dir "$RAILMAP_BUILD" --parallel "$(nproc)" --output-on-failure --no-tests=error ;;
    command) /usr/bin/python3 -m pytest -q --numprocesses 2 --dist loadfile tests/command ;;
    gpu) on_gpu ;;
    *) /usr/bin/python3 -m pytest -q "tests/$suite" ;;
    esac || status=1
done
exit $status
