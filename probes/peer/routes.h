/* What the peer probe measures, and what it concludes from that. */
#pragma once

#include "probes/engine/session.h"

/* One direction between two memories of a host. At least one of them is a GPU's. */
struct rm_route {
    size_t host;
    struct rm_place from, to;
    enum rm_path path;
    int kind;      /* equal for routes that should be equally fast, on any host */
    bool detailed; /* its host is one of the few that also get latencies and far memory */

    double bytes_per_s, latency_ns; /* the best seen; NaN before that */
    bool through_host;              /* two GPUs without peer access */
    bool failed;
    enum { RM_ROUTE_SOUND, RM_ROUTE_SLOW, RM_ROUTE_ONE_WAY_SLOW } judgement;
    double expected_bytes_per_s; /* that it was judged against */
};

/* A host's routes stand together. */
struct rm_routes {
    struct rm_route *items;
    size_t count, kind_count;
};

bool rm_route_joins_gpus(const struct rm_route *route);

/* Sets each route's judgement. */
void rm_routes_judge(struct rm_routes *routes);

/* Notes the findings, and a summary. */
bool rm_routes_conclude(struct rm_session *session, const struct rm_routes *routes,
                        struct rm_error *err);
