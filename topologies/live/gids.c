#include "topologies/live/gids.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/text.h"
#include "topologies/live/sysfs.h"

/* An address vector holds the index in one byte. */
enum { MAX_GIDS = 256 };
enum { EXISTS = 1, IPV4 = 1, ROUTABLE = 2, ROCE_V2 = 4, BEST = EXISTS + IPV4 + ROUTABLE + ROCE_V2 };

struct rm_gid rm_gid_at(const struct rm_nic *nic, int64_t index)
{
    struct rm_sysfs_text port =
        rm_sysfs_path("%s/sys/class/infiniband/%s/ports/%d", rm_sysfs_root(), nic->name, nic->port);
    struct rm_gid gid = { rm_sysfs_has(port.text, "gids") ? RM_GID_NONE : RM_GID_UNSEEN, -1 };
    struct in6_addr address;

    if (index >= MAX_GIDS)
        return gid;

    struct rm_sysfs_text text = rm_sysfs_read(port.text, rm_sysfs_path("gids/%d", (int)index).text);
    bool infiniband = nic->layer == RM_LAYER_INFINIBAND;

    /* An empty entry is all zeroes, or the subnet's prefix and then zeroes. */
    if (inet_pton(AF_INET6, text.text, &address) != 1 || IN6_IS_ADDR_UNSPECIFIED(&address) ||
        ((infiniband || IN6_IS_ADDR_LINKLOCAL(&address)) &&
         rm_text_ends(text.text, ":0000:0000:0000:0000")))
        return gid;
    if (infiniband)
        return (struct rm_gid){ RM_GID_INFINIBAND, (int)index, BEST };

    bool v2 = strstr(
        rm_sysfs_read(port.text, rm_sysfs_path("gid_attrs/types/%d", (int)index).text).text, "v2");
    bool ipv4 = IN6_IS_ADDR_V4MAPPED(&address);
    bool routable = ipv4 ? address.s6_addr[12] != 169 || address.s6_addr[13] != 254
                         : !IN6_IS_ADDR_LINKLOCAL(&address);

    return (struct rm_gid){ v2 && routable ? RM_GID_ROUTABLE : RM_GID_LINK_LOCAL, (int)index,
                            EXISTS + IPV4 * ipv4 + ROUTABLE * routable + ROCE_V2 * v2, v2 };
}

struct rm_gid rm_gid_choose(const struct rm_nic *nic)
{
    struct rm_gid best = rm_gid_at(nic, 0);

    for (int i = 1; i < MAX_GIDS && best.kind != RM_GID_UNSEEN && best.merit < BEST; i++) {
        struct rm_gid gid = rm_gid_at(nic, i);

        if (gid.merit > best.merit)
            best = gid;
    }
    return best;
}
