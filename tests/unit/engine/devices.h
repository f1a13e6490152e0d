/* The software NIC's devices soft0 and soft1, in a sysfs tree that only libibverbs sees. */
#pragma once

#include "lab/softnic/softnic.h"

enum { EVERY_LEVEL = 0xffff };

/*
 * Back to one listed device and nothing counted. Both are healthy InfiniBand, and the LID and the
 * end of the GID are the device's number plus one. A request that gets no answer fails at once.
 */
void devices_reset(void);

/* How many devices libibverbs lists. */
void devices_list(int count);

/* Writes a file of a device's port, whether the device is listed or not. */
void device_set(int device, const char *file, const char *text);

/* This also shows the tree to railmap, which takes RoCE GIDs from sysfs. */
void device_use_roce(int device);
