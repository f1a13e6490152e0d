/* A port's error and congestion counters: what each one means, and reading them from sysfs. */
#pragma once

#include <jansson.h>

#include "topologies/host.h"

enum rm_counter_meaning {
    RM_COUNTS_LINK_DOWNS,
    RM_COUNTS_LINK_ERRORS, /* damage on the port's own link */
    RM_COUNTS_LOSSES,      /* these also rise on the healthy partner of a bad port */
    RM_COUNTS_CONGESTION,  /* these rise on a healthy fabric */
};

struct rm_port_counter {
    const char *name;
    const char *folder; /* under the port's; NULL for a counter of its network interface */
    enum rm_counter_meaning meaning;
    double least;  /* the rise that is a fault: a healthy link may show an occasional error */
    double most;   /* the value at which it stops, or 0 */
    bool required; /* on its link layer, a fault could go unseen without it */
};

/* By the kernel's name, which may follow "INTERFACE/". NULL for any other counter. */
const struct rm_port_counter *rm_port_counter_named(const char *name);

/* In a reading, the key of a phrase that says why the link's errors may not show. */
#define RM_COUNTERS_GAP "gap"

/* Differs after each boot, which may restart the counters. The caller frees it; "" if unknown. */
char *rm_boot_id(void);

/*
 * An object of counts by name, which the caller releases. Where a port has several interfaces, as
 * a bond does, their counters are named "INTERFACE/NAME".
 */
json_t *rm_port_counters_read(const struct rm_nic *nic);
