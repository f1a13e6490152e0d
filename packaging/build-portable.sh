#!/bin/bash
# build-portable.sh FOLDER [x86_64|aarch64]: writes a tarball and a manylinux wheel that need only
# glibc 2.28. It runs on x86-64 Debian 12, with micromamba, and installs the packages that it lacks.
#
# RAILMAP_WORK names the work folder (build-portable/). Remove it to take up newer libraries.
# RAILMAP_CMAKE adds arguments for CMake.
set -euo pipefail
output=$(realpath -m "${1:?usage: build-portable.sh FOLDER [x86_64|aarch64]}")
arch=${2:-x86_64}
source=$(cd "$(dirname "$0")/.." && pwd)
work=$(realpath -m "${RAILMAP_WORK:-$source/build-portable}")
# CUDA 12 runs on every driver from 525. CUDA 13 would need 580.
cuda=12.9

stop() {
    echo "build-portable.sh: $2" >&2
    exit "$1"
}

case $arch in
x86_64) debian=amd64 conda=linux-64 ;;
aarch64) debian=arm64 conda=linux-aarch64 ;;
*) stop 2 "it builds for x86_64 or aarch64, not for '$arch'." ;;
esac
[[ $(uname -m) == x86_64 ]] || stop 3 "it runs on x86-64, and cross-builds for aarch64 there."
[[ $work != *[[:space:]]* ]] || stop 2 "hwloc cannot be built in '$work'. Name a folder without spaces in RAILMAP_WORK."
command -v micromamba > /dev/null || stop 3 "it needs micromamba, for conda-forge's compilers."
"$source/packaging/debian-packages.sh" portable

# step NAME COMMAND...: runs the command, and shows its output only if it fails.
step() {
    echo "== $1"
    set +e # a test of the status would turn -e off inside a function too
    (
        set -e
        "${@:2}"
    ) > "$work/log" 2>&1
    local status=$?
    set -e
    ((status != 0)) || return 0
    { grep -i -B 3 -m 10 "error:" "$work/log" || tail -n 20 "$work/log"; } >&2
    stop 3 "this step failed. All of its output is in $work/log."
}

# once FOLDER COMMAND...: makes a part of the work folder, unless an earlier run finished it.
once() {
    [[ ! -e $1/finished ]] || return 0
    rm -rf "$1"
    step "${1#"$work/"}" "${@:2}"
    touch "$1/finished"
}

conda_environment() {
    once "$1" micromamba create -y -p "$1" --override-channels -c conda-forge "${@:2}"
}

python_tools() {
    /usr/bin/python3 -m venv "$work/python"
    "$work/python/bin/pip" install auditwheel scikit-build-core wheel
}

compiler=$work/$arch/compiler libraries=$work/$arch/libraries cudart=$work/$arch/cudart
build=$work/$arch/build
export HOST=$arch-conda-linux-gnu
export CC=$compiler/bin/$HOST-gcc
sysroot=$compiler/$HOST/sysroot
unset CFLAGS CPPFLAGS LDFLAGS CPATH C_INCLUDE_PATH LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH
mkdir -p "$work/$arch" "$output"

conda_environment "$compiler" "gcc_impl_$conda=14" "sysroot_$conda=2.28"
# conda's compiler would write its own folder into every program's search path.
sed -i 's/%{!static:-rpath [^}]*}//' "$compiler/lib/gcc/$HOST"/*/specs
conda_environment "$work/cuda" cuda-nvcc-impl "cuda-version=$cuda"
once "$work/python" python_tools
once "$cudart" "$work/python/bin/pip" install --no-deps --target "$cudart" \
    --platform "manylinux2014_$arch" "nvidia-cuda-runtime-cu12==$cuda.*"
once "$libraries" env PATH="$compiler/bin:$PATH" "$source/packaging/portable-libraries.sh" "$libraries" "$debian"
cp "$cudart"/*.dist-info/licenses/License.txt "$libraries/licences/cudart"
basename "$cudart"/*.dist-info .dist-info > "$libraries/licences/cudart-version"

export PKG_CONFIG_SYSROOT_DIR=$libraries PKG_CONFIG_ALLOW_SYSTEM_CFLAGS=1 PKG_CONFIG_ALLOW_SYSTEM_LIBS=1
export PKG_CONFIG_LIBDIR=$libraries/usr/lib/pkgconfig:$libraries/usr/lib/$arch-linux-gnu/pkgconfig
read -r -a extra <<< "${RAILMAP_CMAKE:-}"
step configure cmake -S "$source" -B "$build" -DRAILMAP_PORTABLE=ON "${extra[@]}" \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$arch" \
    -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-$arch;-L;$sysroot;-E;LD_LIBRARY_PATH=$sysroot/lib64" \
    -DCMAKE_FIND_ROOT_PATH="$libraries;$work/cuda;$sysroot" -DCMAKE_LIBRARY_ARCHITECTURE="$arch-linux-gnu" \
    -DCMAKE_FIND_ROOT_PATH_MODE_{LIBRARY,INCLUDE}=ONLY -DCMAKE_INSTALL_LIBDIR=lib \
    -DCUDAToolkit_ROOT="$work/cuda" \
    -DCUDA_cudart_static_LIBRARY="$cudart/nvidia/cuda_runtime/lib/libcudart_static.a" \
    -DRAILMAP_LICENCES="$libraries/licences"
! grep "railmap: WITHOUT" "$work/log" || stop 3 "a portable build must have every part."
step compile cmake --build "$build" --parallel "$(nproc)" --target programs

version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build/CMakeCache.txt")
name=railmap-$version-linux-$arch staged=$work/$arch/staged
tag=py3-none-manylinux_2_28_$arch
wheel=railmap-$version-$tag.whl
rm -rf "$staged"
step install cmake --install "$build" --strip --prefix "$staged/$name"
tar -C "$staged" --owner=0 --group=0 --sort=name -czf "$output/$name.tar.gz" "$name"

# The same programs and data, without librailmap. auditwheel must agree with the tag.
pack_wheel() {
    export PATH=$work/python/bin:$PATH
    data=$staged/wheel/railmap-$version.data
    mkdir -p "$data/data"
    mv "$staged/$name/bin" "$data/scripts"
    mv "$staged/$name/share" "$data/data"
    cp --remove-destination "$source/packaging/railmap-plan" "$data/scripts"
    cd "$source"
    python -c 'import sys, scikit_build_core.build as build
build.prepare_metadata_for_build_wheel(sys.argv[1])' "$staged/wheel"
    sed -i "s/^Tag: .*/Tag: $tag/" "$staged"/wheel/*.dist-info/WHEEL
    wheel pack "$staged/wheel" -d "$staged"
    auditwheel show "$staged/$wheel" | tr '\n' ' ' | tee "$staged/audit"
    grep -qE "following platform tag: .manylinux_2_(1[0-9]|2[0-8])_" "$staged/audit"
    mv "$staged/$wheel" "$output"
}
step wheel pack_wheel
ls "$output/$name.tar.gz" "$output/$wheel"
