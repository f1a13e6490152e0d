/* Carries requests from the coordinator to each host's agent, and their answers back. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

struct rm_transport {
    size_t host_count;
    const char *const *host_names; /* host 0 is the coordinator's own */

    /*
     * Delivers requests[i] to host i, unless it is NULL; the hosts work at the same time. Returns
     * when all have answered, or after `timeout_s`, which leaves out the pauses of either end. The
     * caller releases each answers[i], which is NULL for a host that was not asked or did not
     * answer in time. A late answer is dropped.
     */
    void (*exchange)(struct rm_transport *transport, json_t *const *requests, json_t **answers,
                     double timeout_s);

    /* Stays set once an exchange has been cut short on purpose. No host is at fault. */
    bool interrupted;

    /* How long the coordinator, and each host, had not run when the last exchange ended. */
    double own_paused_s, *paused_s;
};
