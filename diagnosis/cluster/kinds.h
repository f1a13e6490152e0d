/* What each kind of finding means, and what to do about it. */
#pragma once

#include "diagnosis/cluster.h"

struct rm_finding_kind {
    const char *id;
    enum rm_health health; /* of the port that it blames */

    /*
     * Findings about one port are told as one, under the lowest rank, with the others as evidence.
     * A rank of 0 stands alone.
     */
    int rank;
    const char *cause;
    const char *command; /* %n is the NIC, %s the suspects' hosts; "%h: " runs it on the host */
    bool incomplete;     /* it leaves the verdict incomplete, and does not fail it */
};

enum {
    RM_RANK_MINOR = 30, /* from here on, it also joins a finding about its whole host */
};

/* Never NULL: an id that only a probe knows gets a plain fault. */
const struct rm_finding_kind *rm_finding_kind(const char *id);
