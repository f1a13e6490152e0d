#!/bin/bash
# portable-libraries.sh FOLDER DEBIAN_ARCH: run by build-portable.sh, which sets CC and HOST.
# Fills FOLDER/usr with the static libraries of a portable build, and FOLDER/licences with their
# licences. All come from Debian 12, through this machine's mirrors, and nothing is installed.
#
# They are static so that a rank loads no library but libc, and so that the probe's hwloc cannot take
# the place of the one that the site's MPI uses. The link against glibc 2.28 fails if an archive
# needs a newer one.
set -euo pipefail
root=$1
arch=$2

carried=(libyaml-dev libcmark-gfm-dev libcmark-gfm-extensions-dev libunistring-dev)
# Debian's archives of these need udev or GnuTLS, or cannot go into librailmap.so. cminpack has none.
rebuilt=(hwloc libmicrohttpd jansson expat cminpack)
# The programs take only declarations and inline functions from the site's libraries.
headers=(libopenmpi-dev libibverbs-dev librdmacm-dev)
for_tests=(libc6 libgcc-s1 libcmocka-dev libcmocka0 libibverbs1 librdmacm1 ibverbs-providers libnl-3-200
    libnl-route-3-200 libnl-3-dev libnl-route-3-dev)

mkdir -p "$root"/{apt/lists/partial,sources,licences}
cd "$root/sources"
# shellcheck disable=SC2016
apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' 'Component: main' |
    sort -u | sed -n -E 's/.* bookworm(-security)?$/deb & main\ndeb-src & main/p' > ../apt/sources.list
if [[ ! -s ../apt/sources.list ]]; then
    echo "A portable build needs Debian 12's packages: run it in a container of debian:12." >&2
    exit 3
fi
apt=(apt-get -qq -o Dir::State="$root/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$root/apt"
    -o Dir::Etc::SourceList="$root/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o APT::Architecture="$arch" -o APT::Architectures="$arch" -o APT::Sandbox::User="$(id -un)"
    -o Acquire::Languages=none)
"${apt[@]}" update --error-on=any
"${apt[@]}" download "${carried[@]}" "${headers[@]}" "${for_tests[@]}"
"${apt[@]}" source "${rebuilt[@]}"

for package in *.deb; do
    dpkg-deb --extract "$package" "$root"
done
find "$root/usr/lib" -xtype l -delete # links to shared libraries that are not here

# with_configure SOURCE FOLDERS OPTION...
with_configure() (
    cd "$1"
    ./configure --host="$HOST" --prefix=/usr --disable-shared --enable-static \
        --disable-dependency-tracking "${@:3}"
    for folder in $2; do
        make -j "$(nproc)" -C "$folder" install DESTDIR="$root"
    done
    install -D -t "$root/usr/lib/pkgconfig" ./*.pc
)

# with_cmake SOURCE OPTION...
with_cmake() {
    cmake -S "$1" -B "$1/built" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_INSTALL_PREFIX=/usr \
        -DCMAKE_INSTALL_LIBDIR=lib "${@:2}"
    DESTDIR=$root make -C "$1/built" install
}

trap wait EXIT
export CFLAGS="-O2 -fPIC -ffunction-sections -fstack-protector-strong -D_FORTIFY_SOURCE=2"
export CFLAGS+=" -ffile-prefix-map=$root/="
with_configure hwloc-*/ "include hwloc" --disable-{libxml2,libudev,pci,cairo,gl,plugins} \
    --disable-{cuda,nvml,opencl,rsmi,levelzero} &
with_cmake cminpack-*/ -DCMINPACK_LIB_INSTALL_DIR=lib -D{USE_BLAS,BUILD_EXAMPLES}=OFF
with_cmake jansson-*/ -DJANSSON_{BUILD_DOCS,EXAMPLES}=OFF -DJANSSON_WITHOUT_TESTS=ON
# Debian's patches test the value of XML_DTD, which expat's CMake files define as empty.
CFLAGS+=" -DXML_DTD=1" with_cmake expat-*/expat \
    -DEXPAT_{DTD,SHARED_LIBS,BUILD_TOOLS,BUILD_EXAMPLES,BUILD_TESTS,BUILD_DOCS}=OFF
with_configure libmicrohttpd-*/ "src/include src/microhttpd" \
    --disable-{https,doc,examples,curl,bauth,dauth,httpupgrade,postprocessor}
wait $!

for package in "${carried[@]}" "${headers[@]}"; do
    cp "$root/usr/share/doc/$package/copyright" "../licences/${package%-dev}"
    # shellcheck disable=SC2016
    dpkg-deb --show --showformat '${source:Package} ${source:Version}\n' "$package"_*.deb
done > versions
for package in "${rebuilt[@]}"; do
    cp "$package"-*/debian/copyright "../licences/$package"
    echo "$package $(sed -n '/^Version: /{s///p;q}' "$package"_*.dsc)"
done >> versions
sort -u versions > ../licences/debian-source-packages
# Debian's copyright files name the common licences without repeating them.
cp /usr/share/common-licenses/{GPL-2,GPL-3,LGPL-2.1,LGPL-3} ../licences
