#!/bin/bash
# pack.sh FILE.tar.gz: packs the GPU tests with railmap's programs, Debian's Open MPI and their
# libraries, for a machine that has only NVIDIA's driver. There: tar xf FILE && railmap-gpu/run.sh
# RAILMAP_BUILD names a build with the tests (build/), which `tests/run.sh gpu` makes.
#
# That machine needs the same architecture, /bin/sh and nvidia-smi. NCCL is too large to pack, and
# run.sh looks for it. The pack is for your own machines: it lacks its libraries' licences.
set -euo pipefail
output=$(realpath -m "${1:?usage: pack.sh FILE.tar.gz}")
here=$(cd "$(dirname "$0")" && pwd)
build=${RAILMAP_BUILD:-$here/../../build}
if [[ ! -x $build/tests/railmap-gpu-tests ]]; then
    echo "pack.sh: $build has no GPU tests; install the CUDA toolkit, and run tests/run.sh gpu" >&2
    exit 3
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch"/railmap-gpu/{bin,libexec,lib,glibc,mpi}
build=$(realpath "$build")
cd "$scratch/railmap-gpu"

cp "$here/run.sh" .
for program in "$build"/bin/railmap{,-probe} "$build/tests/railmap-gpu-tests" "$(command -v mpirun)"; do
    cp "$program" libexec
    cp "$here/load.sh" "bin/${program##*/}"
done
cp "$build/tests/libsoftnic.so" libexec

# Open MPI's and PMIx's components and help texts, apart from those for NICs.
mapfile -t folders < <(ompi_info --parsable --path pkglibdir --path pkgdatadir | cut -d : -f 3-)
find -L "${folders[@]}" "$(pkg-config --variable=libdir pmix)/pmix" -type f -regextype egrep \
    ! -regex '.*/mca_.*(ucx|uct|ofi|psm|openib|usnic).*' -exec cp --parents -t mpi {} +

find libexec mpi \( -path 'libexec/*' -o -name '*.so' \) -exec ldd {} + |
    sed -n 's|.* => \(/.*\) (0x.*|\1|p' | sort -u | xargs -d '\n' cp -t lib

# The driver's libraries use parts of glibc that railmap does not, and all parts must be of one version.
ldd libexec/railmap | grep -o '/[^ ]*/ld-linux[^ ]*' > glibc/loader
libc=$(ldd libexec/railmap | grep -o '/[^ ]*/libc\.so\.6')
cp "$(< glibc/loader)" "${libc%/*}"/lib{c.so.6,m.so.6,dl.so.2,pthread.so.0,rt.so.1,util.so.1} glibc
for part in glibc/*; do
    rm -f "lib/${part##*/}"
done

tar -C "$scratch" -I "gzip --fast" -cf "$output" railmap-gpu
echo "Wrote $output ($(du -h --apparent-size "$output" | cut -f 1))."
