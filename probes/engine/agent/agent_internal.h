/* What the station's files share. */
#pragma once

#include "probes/engine/verbs/engine.h"

/* An end of a flow that this host holds. */
struct rm_berth {
    struct rm_order order;
    struct rm_endpoint *endpoint; /* NULL once it has failed */
    int threads;
};

struct rm_station {
    struct rm_station_options options;
    int pkey;
    struct rm_host *host; /* NULL if it could not be read, because of `host_error` */
    struct rm_error host_error;
    json_t *details;
    struct rm_engine *engine;
    struct rm_berth *berths;
    size_t berth_count;
    atomic_bool cancelled;
};

/* Each serves one kind of request, and returns a new array or object. */
typedef json_t *rm_station_step(struct rm_station *station, const json_t *request,
                                const struct rm_bounds *bounds);

rm_station_step rm_station_describe, rm_station_count, rm_station_copy;
rm_station_step rm_station_prepare, rm_station_connect, rm_station_run, rm_station_finish;
