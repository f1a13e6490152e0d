/* What `audit` and `observe` found, for a terminal. */
#pragma once

#include "findings/finding.h"

/* Each after an empty line, with its id and its remedy. */
void rm_faults_print(const struct rm_findings *findings, FILE *stream);
