/* Requests to stop: from a signal, or from another host that got one. Safe from any thread. */
#pragma once

/*
 * From here on SIGTERM, SIGINT and SIGHUP are requests, a second Ctrl-C ends the process, and a
 * closed pipe or a file size limit makes a write fail instead of killing it.
 */
void rm_stop_catch_signals(void);

/* Only the first request counts. */
void rm_stop_request(int signal_number);

/* The signal that requested the stop, or 0. */
int rm_stop_requested(void);

/* "Ctrl-C", "SIGTERM" or "SIGHUP". */
const char *rm_stop_cause(void);

void rm_sleep_s(double seconds);
