#include "campaign/control/awake.h"

#include "base/units.h"

/* So much of every gap counts, so that a process that hardly runs still reaches its deadlines. */
static const double longest_gap_s = 0.5;

double rm_awake_s(struct rm_awake_clock *clock)
{
    double now_s = rm_now_s(), gap_s = now_s - clock->read_s;

    if (clock->read_s > 0 && gap_s > longest_gap_s)
        clock->paused_s += gap_s - longest_gap_s;
    clock->read_s = now_s;
    return now_s - clock->paused_s;
}
