/* The plain members of a host's parts, for copying them and for the snapshot. */
#pragma once

#include "base/fields.h"

extern const struct rm_field rm_host_fields[], rm_slot_fields[], rm_gpu_fields[], rm_nic_fields[];

/* Of an rm_nic: enough to find its match on another host. */
extern const struct rm_field rm_rail_fields[];
