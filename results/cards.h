/* Which card a port of a run was, so that a vendor can find it and a replacement is seen as new. */
#pragma once

#include "results/run.h"

/*
 * The keys of a host's details.identities[PORT], where a GPU's PCI address may stand for the port.
 * Unknown is NULL. The run owns the text.
 */
struct rm_card {
    const char *guid; /* the port's, or the GPU's UUID */
    const char *serial, *part;
    const char *board; /* the kernel's board_id, which on mlx5 is the firmware's PSID */
};

struct rm_card rm_run_card(const struct rm_run *run, struct rm_port_name port);

/* Whether the two are known to be different cards. */
bool rm_cards_differ(struct rm_card one, struct rm_card other);
