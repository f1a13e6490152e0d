#!/bin/sh
# In a pack, bin/NAME is this script. It runs libexec/NAME with the pack's libraries, and leaves the
# library path of other programs alone.
pack=${0%/bin/*}
program=$pack/libexec/${0##*/}
export OPAL_DESTDIR="$pack/mpi" PMIX_DESTDIR="$pack/mpi" OMPI_MCA_plm=isolated OMPI_MCA_ras=^slurm

# The machine's own C library comes first, because its driver and NCCL may need a newer one.
read -r loader < "$pack/glibc/loader"
libraries=$pack/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
if ! "$loader" --library-path "$libraries" "$pack/libexec/railmap-probe" --version > /dev/null 2>&1
then
    loader=$pack/glibc/${loader##*/}
    libraries=$pack/glibc:$libraries
fi
LD_PRELOAD=${PACK_PRELOAD:-} exec "$loader" --library-path "$libraries" "$program" "$@"
