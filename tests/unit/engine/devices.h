/* The software NIC's devices soft0 and soft1, in a sysfs tree that only libibverbs sees. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "lab/softnic/softnic.h"

enum { EVERY_LEVEL = 0xffff };

/*
 * Back to one listed device. Both are healthy InfiniBand, and the LID and the end of the GID are
 * the device's number plus one. It sets $SYSFS_PATH.
 */
void devices_write(void);

/* The same, with nothing counted. A request that gets no answer fails at once. */
static inline void devices_reset(void)
{
    unsetenv("RAILMAP_SYSROOT");
    devices_write();
    softnic = (struct softnic_knobs){ .virtual_clock = true, .no_retries = true };
    memset(&softnic_counts, 0, sizeof(softnic_counts));
}

/* How many devices libibverbs lists. */
void devices_list(int count);

/* Writes a file of a device's port, whether the device is listed or not. */
void device_set(int device, const char *file, const char *text);

/* This also shows the tree to railmap, which takes RoCE GIDs from sysfs. */
void device_use_roce(int device);
