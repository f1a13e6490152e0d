#!/bin/bash
# debian-packages.sh GROUP... [-- APT_ARGUMENT...]: adds the Debian packages of these groups that are
# missing, and changes none that is installed. An MPI or a verbs stack that is already here is used.
# At a terminal it asks first.
set -euo pipefail

declare -A groups=(
    [build]="gcc libc6-dev make cmake pkg-config libjansson-dev libexpat1-dev libyaml-dev
        libhwloc-dev libcminpack-dev libcmark-gfm-dev libcmark-gfm-extensions-dev libmicrohttpd-dev
        libibverbs-dev librdmacm-dev libopenmpi-dev openmpi-bin ibverbs-providers gnuplot-nox
        libunistring-dev"
    [run]="ibverbs-providers openmpi-bin gnuplot-nox"
    [package]="dpkg-dev file"
    [portable]="gcc g++ libc6-dev make cmake pkg-config dpkg-dev patch python3-venv qemu-user"
    [bare]="debootstrap"
    [slurm]="slurmctld slurmd slurm-client"
    [prometheus]="prometheus prometheus-node-exporter"
    [lab]="qemu-system-x86 busybox-static cpio kmod iproute2 xz-utils zstd ibverbs-utils"
    [test]="libcmocka-dev python3-pytest python3-pytest-xdist python3-selenium python3-yaml
        python3-venv chromium chromium-driver fonts-dejavu-core perftest hwloc-nox numactl ucx-utils
        git man-db procps time g++ locales"
    [bench]="netpipe-openmpi"
    [lint]="clang clang-format clang-tidy libclang-rt-dev shellcheck flake8 mypy"
)

if ! command -v dpkg-query > /dev/null; then
    echo "This is not Debian, so nothing is installed for you: docs/reference/install.md lists what is needed." >&2
    exit 0
fi

# Prints the command that loads an MPI of this site: a module, HPC-X, or a vendor's Open MPI.
site_mpi() {
    local root=${RAILMAP_SYSROOT:-} folders folder file
    IFS=: read -r -a folders <<< "${MODULEPATH:-$root/usr/share/modules/modulefiles}"
    for folder in "${folders[@]}"; do
        for file in "$folder"/{mpi/,}{openmpi,OpenMPI,hpcx,mpich,mvapich}*; do
            [[ -e $file ]] && echo "module load ${file#"$folder/"}" && return
        done
    done
    for file in "$root"/opt/hpcx*/hpcx-init.sh; do
        [[ -e $file ]] && echo "source $file && hpcx_load" && return
    done
    for file in "$root"/{opt,opt/*,usr/local,usr/mpi/*}/{*mpi*,mvapich*}/bin/mpicc; do
        [[ -e $file ]] && echo "export PATH=${file%/*}:\$PATH" && return
    done
    return 1
}

# A package counts as here if another provides it: Azure's hpcx-provides-openmpi conflicts with the
# Open MPI packages that it provides, and doca-ofed depends on it.
declare -A here
while read -r status package provided; do
    [[ $status == installed ]] || continue
    here[$package]=installed
    for name in $provided; do
        [[ $name == [a-z]* ]] && : "${here[${name%,}]:=provided}"
    done
done < <(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n')

# DOCA's ucx has the same files as Debian's packages.
[[ ! ${here[ucx]:-} ]] || here[ucx-utils]=provided
if verbs=$(pkg-config --variable=pcfiledir libibverbs 2> /dev/null) && [[ $verbs != /usr/lib* ]]; then
    here+=([libibverbs-dev]=provided [librdmacm-dev]=provided [ibverbs-providers]=provided)
fi
if [[ ${here[libopenmpi-dev]:-} != installed ]]; then
    # Debian's own mpicc is a link to this wrapper, and may be here without its headers.
    if mpicc=$(command -v mpicc) && [[ $(realpath "$mpicc") != /usr/bin/opal_wrapper ]]; then
        here+=([libopenmpi-dev]=provided [openmpi-bin]=provided)
    elif load=$(site_mpi) || [[ ${here[libopenmpi-dev]:-} ]]; then
        here+=([libopenmpi-dev]=provided [openmpi-bin]=provided)
        echo "This machine has an MPI of its own, so none is installed. Before you build or" \
            "measure, ${load:+run: }${load:-put its mpicc and mpirun on the PATH.}" >&2
    fi
fi

missing=()
while (($#)) && [[ $1 != -- ]]; do
    for package in ${groups[$1]:?no such group; choose from ${!groups[*]}}; do
        [[ ${here[$package]:-} ]] || missing+=("$package")
    done
    shift
done
missing+=("${@:2}")
((${#missing[@]})) || exit 0

echo "Missing Debian packages: ${missing[*]}" >&2
if [[ -t 0 ]]; then
    read -r -p "Install them with apt-get? [y/N] " answer
    if [[ $answer != [yY]* ]]; then
        echo "Nothing was installed. docs/reference/install.md has a way that needs no root." >&2
        exit 3
    fi
fi

[[ ${RAILMAP_MAY_UPGRADE:-} != 1 ]] || missing=(--upgrade "${missing[@]}")
add=("$(dirname "$0")/apt-add.sh" "${missing[@]}")
if ((EUID != 0)); then
    if ! command -v sudo > /dev/null; then
        echo "Installing them needs root, and sudo is missing: run '${add[*]}' as root." >&2
        exit 3
    fi
    add=(sudo "${add[@]}")
fi
"${add[@]}" | sed -n '/^Inst \|newly installed/p'
