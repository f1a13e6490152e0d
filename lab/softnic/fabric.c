#include "lab/softnic/fabric.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "lab/softnic/softnic.h"

enum { MAX_ENDS = 4 * SOFTNIC_MAX_QPS, MAX_REGIONS = 1 << 16 };
enum { FIRST_NUMBER = 0x100, NUMBERS = 1 << 24 };
enum { FULL_MEMBER = 0x8000, PARTITION = 0x7fff };

static struct {
    atomic_uint qp_numbers, keys;
    struct softnic_end ends[MAX_ENDS];
    struct softnic_region regions[MAX_REGIONS];
} * fabric;

static void attach(void)
{
    if (fabric)
        return;

    const char *path = getenv("SOFTNIC_FABRIC");
    int file = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : memfd_create("softnic", 0);

    fabric = mmap(NULL, sizeof(*fabric), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (fabric == MAP_FAILED || ftruncate(file, sizeof(*fabric)) != 0)
        softnic_die("cannot map the file $SOFTNIC_FABRIC");
    close(file);

    /* Peers copy to and from this process, which Yama allows only if it agrees. */
    if (path)
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

/* An entry starts with its number, which also gives its place. Numbers are not soon used again. */
static void *claim(atomic_uint *counter, void *table, size_t count, size_t entry_bytes)
{
    for (size_t tries = 0; tries < count; tries++) {
        uint32_t number = FIRST_NUMBER + (*counter)++ % (NUMBERS - FIRST_NUMBER), none = 0;
        _Atomic uint32_t *entry = (void *)((char *)table + number % count * entry_bytes);

        if (atomic_compare_exchange_strong(entry, &none, number)) {
            memset((void *)(entry + 1), 0, entry_bytes - sizeof(*entry));
            return (void *)entry;
        }
    }
    return NULL;
}

struct softnic_end *softnic_fabric_add_end(void)
{
    attach();
    return claim(&fabric->qp_numbers, fabric->ends, MAX_ENDS, sizeof(*fabric->ends));
}

struct softnic_region *softnic_fabric_add_region(void)
{
    attach();
    return claim(&fabric->keys, fabric->regions, MAX_REGIONS, sizeof(*fabric->regions));
}

struct softnic_region *softnic_fabric_region(uint32_t key)
{
    struct softnic_region *region = &fabric->regions[key % MAX_REGIONS];

    return key && region->key == key ? region : NULL;
}

static bool is_delivered(const struct softnic_end *from, const struct softnic_end *to)
{
    if (from->dead || from->ethernet != to->ethernet || from->peer_number != to->number)
        return false;
    if (from->has_grh ? memcmp(&from->peer.gid, &to->own.gid, sizeof(to->own.gid)) != 0
                      : to->needs_grh)
        return false;
    if (from->ethernet)
        return true;
    if (!(from->pkey & PARTITION) || (from->pkey ^ to->pkey) & PARTITION ||
        !((from->pkey | to->pkey) & FULL_MEMBER))
        return false;

    /* A router joins subnets whose prefixes differ. Nothing joins two that share a prefix. */
    if (from->own.gid.global.subnet_prefix != to->own.gid.global.subnet_prefix)
        return from->has_grh;
    return from->sm_lid == to->sm_lid && from->peer.lid == to->own.lid;
}

struct softnic_end *softnic_fabric_responder(const struct softnic_end *requester)
{
    struct softnic_end *end = &fabric->ends[requester->peer_number % MAX_ENDS];
    enum ibv_qp_state state = end->state;

    if ((state != IBV_QPS_RTR && state != IBV_QPS_RTS) || requester->own.psn != end->peer.psn)
        return NULL;
    return is_delivered(requester, end) && is_delivered(end, requester) ? end : NULL;
}
