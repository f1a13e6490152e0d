/* What tells one card from another of its kind. It stays out of snapshots, which hosts share. */
#pragma once

#include <jansson.h>

#include "topologies/host.h"

/*
 * A new object, by each rail's label and each GPU's PCI address, with those of "guid", "serial",
 * "part" and "board" that could be read. A card's serial and part come from VPD, which is slow.
 */
json_t *rm_identities_read(const struct rm_host *host, bool with_vpd);
