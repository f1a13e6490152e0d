/*
 * Stands between the probes and the real testbed. When the crew stops waiting because it was told
 * to, the hosts that had yet to answer are not silent: the call fails instead.
 */
#pragma once

#include "campaign/control/control.h"
#include "probes/engine/testbed.h"

/* Takes over `inner`. Its clock starts with the launch. */
struct rm_testbed *rm_guard_testbed(struct rm_testbed *inner, const struct rm_control *control);
