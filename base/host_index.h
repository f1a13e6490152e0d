/*
 * The one rule for when two names are of one host. Letter case and a trailing dot do not count.
 * n1, n1.lab and n1.lab.example.org are one host, unless the shorter name is in a second domain
 * too. An address has no domain, so it equals only itself.
 */
#pragma once

#include "base/names.h"

/* Numbered hosts by any of their names. Starts zeroed. */
struct rm_host_index {
    struct rm_names keys; /* each name in lower case, and each shorter form of it */
    struct rm_host_key *entries;
};

/* A host may be added under several names. */
void rm_host_index_add(struct rm_host_index *index, const char *name, int host);

/* -1 if the name fits no host, or several. */
int rm_host_index_find(const struct rm_host_index *index, const char *name);

void rm_host_index_clear(struct rm_host_index *index);

/* The length of a name without its domain. */
size_t rm_host_short_length(const char *name);

/*
 * For each of `some`, the number of the same host in `others`, or -1. The names within each list
 * are of different hosts, so no number comes twice. The caller frees the array.
 */
int *rm_hosts_match(const struct rm_names *some, const struct rm_names *others);

/* For each name, the number of its host's shortest name in the list. The caller frees the array. */
int *rm_hosts_merge(const struct rm_names *names);
