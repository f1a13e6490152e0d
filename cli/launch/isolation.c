/*
 * What hiding the other GPUs changes, by the source of NCCL 2.30. None of it was measured.
 * - LOCAL_RANK is unchanged, so the program must use device 0, and can name no peer by its number.
 * - NCCL still chooses P2P and NVLink, from NVML's view of the host. It skips its checks of peer
 *   access and CUDA IPC, so a host that lacks either fails to connect, where NCCL would have fallen
 *   back to shared memory.
 * - PXN, NVLS and NCCL's own cuMem buffers still work, because they share memory by handles.
 *   ncclMemAlloc grants direct access only to the GPUs that the process sees.
 * A device cgroup, as Slurm's --gpus-per-task can set up, hides the GPUs from NVML too, and then
 * this list does not hold.
 */
#include "cli/launch/isolation.h"

#include <stdlib.h>
#include <string.h>

/* Cuts an inherited list down to one entry, be it an index or a UUID. False if there is no list. */
static bool narrow(struct rm_variables *env, const char *name, int index, int local_rank)
{
    const char *list = getenv(name);
    int count = 1;

    if (!list)
        return false;
    for (const char *at = list; (at = strchr(at, ',')); at++)
        count += at[1] != '\0';
    for (int skip = (strstr(list, "MIG-") ? local_rank : index) % count; skip > 0; skip--)
        list += strcspn(list, ",") + 1;
    list += strspn(list, " ");
    rm_variables_set(env, name,
                     rm_names_keepf(&env->strings, "%.*s", (int)strcspn(list, ", "), list), "plan");
    return true;
}

void rm_isolate_gpu(struct rm_variables *env, int index, int local_rank, bool amd)
{
    /* HIP reads either list, and its entries count among the GPUs that ROCr leaves. */
    bool hip = narrow(env, "HIP_VISIBLE_DEVICES", index, local_rank) && amd;
    const char *name = amd ? "ROCR_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";

    if (!narrow(env, "CUDA_VISIBLE_DEVICES", index, local_rank) && !hip &&
        !narrow(env, name, index, local_rank))
        rm_variables_set(env, name, rm_names_keepf(&env->strings, "%d", index), "plan");
}
