#include "lab/softnic/memory.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "lab/softnic/softnic.h"

int softnic_register(uint32_t domain, void *start, uint64_t bytes, uint64_t iova, unsigned access,
                     uint32_t *key)
{
    if (access & IBV_ACCESS_REMOTE_WRITE && !(access & IBV_ACCESS_LOCAL_WRITE))
        return EINVAL;
    if (softnic.lockable && bytes > softnic.lockable)
        return ENOMEM;

    struct softnic_region *region = softnic_fabric_add_region();

    if (!region)
        return ENOMEM;

    /* Shared pages get a second mapping, so they stay in reach whatever becomes of the first. */
    void *alias = mremap(start, 0, bytes, MREMAP_MAYMOVE);

    region->is_alias = alias != MAP_FAILED;
    region->start = region->is_alias ? alias : start;
    region->owner = (struct softnic_owner){ getpid(), domain };
    region->access = access;
    region->iova = iova;
    region->bytes = bytes;
    *key = region->key;
    return 0;
}

int softnic_deregister(uint32_t key)
{
    struct softnic_region *region = softnic_fabric_region(key);

    if (!region)
        return EINVAL;
    if (region->is_alias)
        munmap(region->start, region->bytes);
    region->key = 0;
    return 0;
}

char *softnic_translate(struct softnic_owner owner, uint32_t key, uint64_t iova, uint64_t bytes,
                        unsigned access)
{
    const struct softnic_region *region = softnic_fabric_region(key);

    if (!region || region->owner.process != owner.process || region->owner.domain != owner.domain ||
        access & ~region->access || bytes > region->bytes ||
        iova - region->iova > region->bytes - bytes)
        return NULL;
    return region->start + (iova - region->iova);
}

static bool move(char *local, pid_t process, char *remote, size_t bytes, bool reads)
{
    struct iovec here = { local, bytes }, there = { remote, bytes };
    ssize_t moved = (reads ? process_vm_readv : process_vm_writev)(process, &here, 1, &there, 1, 0);

    /* qemu-user lacks those calls. */
    if (moved < 0 && errno == ENOSYS && process == getpid())
        return memcpy(reads ? local : remote, reads ? remote : local, bytes);
    if (moved < 0 && errno != ESRCH && errno != EFAULT)
        softnic_die("this system does not let processes copy to each other");
    return moved == (ssize_t)bytes;
}

bool softnic_copy(char *local, pid_t process, char *remote, size_t bytes, bool reads)
{
    if (softnic.no_copy)
        return true;
    if (!softnic.corrupt || !bytes)
        return move(local, process, remote, bytes, reads);

    size_t last = bytes - 1;
    char wrong = reads ? 0 : local[last];

    if (!move(local, process, remote, last, reads) ||
        (reads && !move(&wrong, process, remote + last, 1, true)))
        return false;
    wrong ^= 1;
    if (reads)
        local[last] = wrong;
    return reads || move(&wrong, process, remote + last, 1, false);
}
