/* Warnings in front of a job, which must start even if nobody reads them. */
#pragma once

#include "findings/finding.h"

/*
 * Prints to standard error, and drops what it does not take within a fraction of a second. Signal
 * dispositions, the signal mask and the descriptor's flags stay as they were.
 */
void rm_warnings_try_print(const struct rm_findings *warnings);

/* Between these, what libraries print to standard error is dropped. Give the second the result. */
int rm_warnings_mute(void);
void rm_warnings_unmute(int standard_error);
