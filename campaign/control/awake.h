/* A clock that stands still while this process does not run, for deadlines on other processes. */
#pragma once

/* Starts zeroed. It must be read several times a second: a longer gap is taken as a pause. */
struct rm_awake_clock {
    double read_s;   /* on rm_now_s's clock */
    double paused_s; /* the time that it has left out */
};

double rm_awake_s(struct rm_awake_clock *clock);
