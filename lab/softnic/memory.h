/* Memory regions, and copies to and from them. */
#pragma once

#include "lab/softnic/fabric.h"

/*
 * Registers memory that this process has mapped at `start`, and that requests name by `iova`.
 * `domain` is a PD's handle. The key is also the region's handle. Returns 0 or an errno.
 */
int softnic_register(uint32_t domain, void *start, uint64_t bytes, uint64_t iova, unsigned access,
                     uint32_t *key);
int softnic_deregister(uint32_t key);

/* Where a range lies in its owner's address space. NULL if the key does not allow this access. */
char *softnic_translate(struct softnic_owner owner, uint32_t key, uint64_t iova, uint64_t bytes,
                        unsigned access);

/* Copies between this process and the responder's. False if that memory no longer exists. */
bool softnic_copy(char *local, pid_t process, char *remote, size_t bytes, bool reads);
