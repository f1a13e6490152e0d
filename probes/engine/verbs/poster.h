/* One thread's posting loop. Its cost per message does not depend on the QP count. */
#pragma once

#include "probes/engine/verbs/posting.h"

/* The longest time between two clock reads of a thread that runs all the while. */
double rm_poster_longest_gap_s(const struct rm_endpoint *endpoint);

/* Sets up thread number `thread`, one of `active` that share the request's QPs and window. */
bool rm_poster_init(struct rm_poster *poster, const struct rm_peer *peer, int thread, int active);

/* Call it after a failed rm_poster_init too. */
void rm_poster_clear(struct rm_poster *poster);

/* Posts for `duration_s`, and until it has posted `min_chains`; then drains. */
bool rm_poster_run(struct rm_poster *poster, double duration_s, int64_t min_chains,
                   struct rm_traffic_phase *phase);
