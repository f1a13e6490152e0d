/*
 * Says that no GPU is tested, and makes the CUDA runtime for tests obey CUDA_VISIBLE_DEVICES.
 * STAND_IN_GPUS lists the addresses of all GPUs. GPU n has a UUID that starts with "GPU-n".
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"

enum { ADDRESS_LENGTH = 12 };

__attribute__((constructor)) static void choose_gpus(void)
{
    const char *all = getenv("STAND_IN_GPUS"), *visible = getenv("CUDA_VISIBLE_DEVICES");
    struct rm_buffer chosen = { 0 };

    fputs("These are stand-ins for CUDA, NVML and NCCL: no GPU is tested.\n", stderr);
    if (!all)
        return;
    for (const char *at = visible; at && (at = strpbrk(at, "0123456789")); at += strcspn(at, ","))
        rm_buffer_printf(&chosen, "%s%.*s", chosen.length ? "," : "", ADDRESS_LENGTH,
                         all + (size_t)(*at - '0') * (ADDRESS_LENGTH + 1));
    setenv("TEST_CUDA_GPUS", visible ? rm_buffer_text(&chosen) : all, 1);
    rm_buffer_clear(&chosen);
}
