/* Host lists as Slurm writes them: node[001-004,007],login1. */
#pragma once

#include "base/names.h"

enum { RM_MAX_HOSTS = 1 << 18 };

/* Adds each host once, in order. Commas or white space separate the entries. */
bool rm_hostlist_expand(const char *text, struct rm_names *hosts, struct rm_error *err);

/* The short form of a list, in the same order. The caller frees it. */
char *rm_hostlist_fold(const char *const *hosts, size_t count);
