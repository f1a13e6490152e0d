#include "topologies/live/identities.h"

#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "topologies/live/sysfs.h"

/* The kernel polls a card for every four bytes of its VPD. No read starts after this long. */
static const double vpd_budget_s = 2;

/* Firmware fills a field that it lacks with zeroes, spaces or "N/A". */
static void add(json_t *all, const char *device, const char *key, const char *text)
{
    if (!device || !text || !text[strspn(text, "0x ")] || rm_text_equal(text, "N/A"))
        return;
    if (!json_object_get(all, device))
        json_object_set_new(all, device, json_object());
    json_object_set_new(json_object_get(all, device), key, rm_json_string(text));
}

static struct rm_sysfs_text folder_of(const struct rm_nic *nic)
{
    return rm_sysfs_path("%s/sys/class/infiniband/%s", rm_sysfs_root(), nic->name);
}

/* An InfiniBand port's GUID ends its first GID. A RoCE port's GIDs follow its addresses instead. */
static struct rm_sysfs_text read_guid(const struct rm_nic *nic)
{
    bool in_gid = nic->layer == RM_LAYER_INFINIBAND;
    struct rm_sysfs_text file = rm_sysfs_path("ports/%d/gids/0", nic->port);
    struct rm_sysfs_text text =
        rm_sysfs_read(folder_of(nic).text, in_gid ? file.text : "node_guid");
    size_t length = strlen(text.text), wanted = strlen("0002:c903:00a1:b2c3");
    char group[4][5];

    if (length < wanted ||
        sscanf(text.text + length - wanted, "%4[0-9a-f]:%4[0-9a-f]:%4[0-9a-f]:%4[0-9a-f]", group[0],
               group[1], group[2], group[3]) != 4)
        return (struct rm_sysfs_text){ "" };
    return rm_sysfs_path("0x%s%s%s%s", group[0], group[1], group[2], group[3]);
}

/* Only root may read VPD. A virtual function has none, so its physical function's is read. */
static void add_vpd(json_t *all, const struct rm_host *host, const char *key, const char *keyword,
                    double until_s)
{
    for (size_t i = 0; i < host->nic_count && rm_now_s() < until_s; i++) {
        const struct rm_nic *nic = &host->nics[i];
        struct rm_sysfs_text device =
            rm_sysfs_path("%s/device%s", folder_of(nic).text, nic->physfn ? "/physfn" : "");

        if (nic->role != RM_ROLE_FABRIC)
            continue;

        struct rm_sysfs_text field = rm_sysfs_vpd(device.text, keyword);

        add(all, rm_host_nic_label(host, i), key, rm_text_trim(field.text));
    }
}

json_t *rm_identities_read(const struct rm_host *host, bool with_vpd)
{
    double until_s = with_vpd ? rm_now_s() + vpd_budget_s : 0;
    json_t *all = json_object();

    for (size_t i = 0; i < host->nic_count; i++) {
        const struct rm_nic *nic = &host->nics[i];
        const char *label = nic->role == RM_ROLE_FABRIC ? rm_host_nic_label(host, i) : NULL;

        add(all, label, "guid", read_guid(nic).text);
        add(all, label, "board", rm_sysfs_read(folder_of(nic).text, "board_id").text);
    }
    add_vpd(all, host, "serial", "SN", until_s);
    add_vpd(all, host, "part", "PN", until_s);
    for (size_t i = 0; i < host->gpu_count; i++) {
        add(all, host->gpus[i].slot.pci, "guid", host->gpus[i].uuid);
        add(all, host->gpus[i].slot.pci, "serial", host->gpus[i].serial);
    }
    return all;
}
