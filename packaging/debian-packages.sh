#!/bin/bash
# debian-packages.sh GROUP...: installs the Debian packages of these groups that are missing.
# At a terminal it asks first.
set -euo pipefail

declare -A groups=(
    [build]="gcc libc6-dev make cmake pkg-config libjansson-dev libexpat1-dev libyaml-dev
        libhwloc-dev libcminpack-dev libcmark-gfm-dev libcmark-gfm-extensions-dev libmicrohttpd-dev
        libibverbs-dev librdmacm-dev libopenmpi-dev openmpi-bin ibverbs-providers gnuplot-nox
        libunistring-dev"
    [package]="dpkg-dev file"
    [slurm]="slurmctld slurmd slurm-client"
    [lab]="qemu-system-x86 busybox-static cpio kmod iproute2 xz-utils zstd ibverbs-utils"
    [test]="libcmocka-dev python3-pytest python3-pytest-xdist python3-selenium python3-yaml
        python3-venv chromium chromium-driver fonts-dejavu-core perftest hwloc-nox numactl ucx-utils
        git man-db procps time g++ locales"
    [bench]="netpipe-openmpi"
    [lint]="clang clang-format clang-tidy libclang-rt-dev shellcheck flake8 mypy"
)

if ! command -v dpkg-query > /dev/null; then
    echo "This is not Debian, so nothing is installed for you: docs/install.md lists what is needed." >&2
    exit 0
fi

missing=()
for group in "$@"; do
    for package in ${groups[$group]:?no such group; choose from ${!groups[*]}}; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null) == installed* ]] ||
            missing+=("$package")
    done
done
((${#missing[@]})) || exit 0

echo "Missing Debian packages: ${missing[*]}" >&2
if [[ -t 0 ]]; then
    read -r -p "Install them with apt-get? [y/N] " answer
    if [[ $answer != [yY]* ]]; then
        echo "Nothing was installed. docs/install.md has a way that needs no root." >&2
        exit 3
    fi
fi

as_root=(env DEBIAN_FRONTEND=noninteractive)
if ((EUID != 0)); then
    if ! command -v sudo > /dev/null; then
        echo "Installing them needs root, and sudo is missing: run '$0 $*' as root." >&2
        exit 3
    fi
    as_root=(sudo "${as_root[@]}")
fi
"${as_root[@]}" apt-get -qq update
"${as_root[@]}" apt-get -qq install -y --no-install-recommends "${missing[@]}" > /dev/null
