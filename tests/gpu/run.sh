#!/bin/sh
# run.sh [PATTERN]: runs the GPU tests, or those whose names match, with the programs on the PATH or,
# in a pack, in bin/. The exit status is 0 for a pass, 1 for a failure, and 77 if there is no GPU.
#
# The tests need no NIC, and one GPU will do; they use those in CUDA_VISIBLE_DEVICES, or else all.
# They hold railmap against nvidia-smi, CUDA and the bytes that arrive, so a faulty GPU fails them too.
# Those that use CUDA are skipped under MIG, and with a driver too old for the build's toolkit.
# pack.sh packs them for a machine that has only the driver.
case $0 in
*/*) here=$(cd "${0%/*}" && pwd) ;;
*) here=$PWD ;;
esac
PATH=$here/bin:$PATH:/usr/local/nvidia/bin

# Containers mount the driver outside the loader's path, and NCCL often comes with PyTorch alone.
for library in /usr/local/nvidia/lib64/libcuda.so.1 /usr/local/cuda/lib64/libnccl.so.2 \
    "${VIRTUAL_ENV:-${CONDA_PREFIX:-/usr/local}}"/lib/python3*/*-packages/nvidia/nccl/lib/libnccl.so.2 \
    /opt/*/lib/python3*/*-packages/nvidia/nccl/lib/libnccl.so.2 \
    /opt/*/.venv/lib/python3*/*-packages/nvidia/nccl/lib/libnccl.so.2; do
    [ -e "$library" ] && LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${library%/*}
done
export PATH LD_LIBRARY_PATH SOFTNIC="${SOFTNIC:-PACK_PRELOAD=$here/libexec/libsoftnic.so}"

# MPI only starts ranks on this machine.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
exec railmap-gpu-tests "$@"
