/*
 * The NIC's time. With the knob `virtual_clock`, a thread that has rung a doorbell leaves real time
 * for good: its CLOCK_MONOTONIC advances only as it polls. A paced transfer then gives the same
 * rate under any load, and takes only as long as its copies. Such a thread must not wait for a
 * time.
 */
#pragma once

/* The latest time at which a thread of some group came to a barrier. All leave it at that time. */
struct softnic_meeting {
    _Atomic double latest_s;
};

double softnic_now_s(void);

/* The calling thread rang a doorbell, as one of this group. */
void softnic_clock_join(struct softnic_meeting *meeting);

/* The calling thread polled a CQ. */
void softnic_clock_tick(void);
