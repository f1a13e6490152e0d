/* Small reads of /sys, /proc and /dev, under a root that tests can move. */
#pragma once

#include "base/names.h"

/* The folder to read as /: $RAILMAP_SYSROOT, else "". */
const char *rm_sysfs_root(void);

/* A path or a value. Returned by value, and empty if it could not be read. */
struct rm_sysfs_text {
    char text[4096];
};

RM_PRINTF(1) struct rm_sysfs_text rm_sysfs_path(const char *format, ...);

/* The start of FOLDER/NAME, without white space at its end. */
struct rm_sysfs_text rm_sysfs_read(const char *folder, const char *name);

/* The number that the file starts with, decimal or 0x; NaN if there is none. */
double rm_sysfs_number(const char *folder, const char *name);

/* The same as a whole number from 0; -1 if there is none. */
int rm_sysfs_int(const char *folder, const char *name);

/* A read-only field of a PCI device's VPD, such as "V3". It needs root, and is slow to read. */
struct rm_sysfs_text rm_sysfs_vpd(const char *device, const char *keyword);

bool rm_sysfs_has(const char *folder, const char *name);

/* Where FOLDER/NAME leads, with every link followed. */
struct rm_sysfs_text rm_sysfs_resolve(const char *folder, const char *name);

/* Adds the entries of FOLDER/NAME, in natural order. False if it cannot be listed. */
bool rm_sysfs_list(const char *folder, const char *name, struct rm_names *entries);

/* A PCIe link's width, or -1 for the 0 or 255 that virtual devices report. */
int rm_sysfs_lanes(const char *folder, const char *name);
