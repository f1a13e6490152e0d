/* The kernel's uverbs commands. */
#pragma once

#include <rdma/ib_user_verbs.h>

/* Commands run one at a time. Another way in, such as ioctl(), takes the same lock. */
void softnic_lock(void);
void softnic_unlock(void);

/* Runs a command of the write() interface, with the lock held. Returns 0 or an errno. */
int softnic_command(int device, const struct ib_uverbs_cmd_hdr *header);
