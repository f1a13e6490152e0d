#include "tests/unit/engine/devices.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "tests/unit/unit.h"
#include "topologies/live/sysfs.h"

enum { DEVICES = 2 };

/* libibverbs reads $SYSFS_PATH once, so all of a program's tests use the same folder. */
static void *root;

static void put(const char *folder, const char *file, const char *text)
{
    struct rm_sysfs_text path = rm_sysfs_path("%s/sys/class/%s/%s", (char *)root, folder, file);
    struct rm_sysfs_text parent = path;

    assert_true(rm_folder_create(dirname(parent.text), NULL));

    FILE *stream = rm_allocated(fopen(path.text, "w"));

    fprintf(stream, "%s\n", text);
    fclose(stream);
}

void device_set(int device, const char *file, const char *text)
{
    put(rm_sysfs_path("infiniband/soft%d/ports/1", device).text, file, text);
}

void devices_list(int count)
{
    for (int i = 0; i < DEVICES; i++) {
        char *folder = rm_format("%s/sys/class/infiniband_verbs/uverbs%d", (char *)root, i);
        const char *verbs = strstr(folder, "infiniband_verbs");

        put(verbs, "ibdev", rm_sysfs_path("soft%d", i).text);
        put(verbs, "dev", "1:3");
        put(verbs, "abi_version", "1");
        if (i < count)
            free(folder);
        else
            unit_remove_folder(&(void *){ folder });
    }
}

void device_use_roce(int device)
{
    struct rm_sysfs_text cpus = rm_sysfs_path("%s/sys/devices", (char *)root);

    device_set(device, "link_layer", "Ethernet");
    device_set(device, "gid_attrs/types/0", "RoCE v2");
    device_set(device, "gid_attrs/ndevs/0", "lo");
    assert_true(rm_file_exists(cpus.text) || symlink("/sys/devices", cpus.text) == 0);
    setenv("RAILMAP_SYSROOT", root, 1);
}

static void remove_root(void)
{
    unit_remove_folder(&root);
}

void devices_write(void)
{
    static const char *const files[][2] = {
        { "state", "4: ACTIVE" }, { "link_layer", "InfiniBand" }, { "sm_lid", "1" },
        { "mtu", "4096" },        { "grh_required", "0" },        { "pkeys/0", "0xffff" },
        { "pkeys/1", "0x0000" },  { "pkeys/2", "0x0000" },        { "pkeys/3", "0x0000" },
    };

    if (!root) {
        assert_int_equal(unit_make_folder(&root), 0);
        setenv("SYSFS_PATH", rm_sysfs_path("%s/sys", (char *)root).text, 1);
        atexit(remove_root);
    }
    put("infiniband_verbs", "abi_version", "6");
    for (int i = 0; i < DEVICES; i++) {
        struct rm_sysfs_text device = rm_sysfs_path("infiniband/soft%d", i);

        put(device.text, "node_type", "1: CA");
        put(device.text, "device/modalias", "pci:v000015B3d00001021sv0sd0bc02sc07i00");
        device_set(i, "lid", rm_sysfs_path("%d", i + 1).text);
        device_set(i, "gids/0",
                   rm_sysfs_path("fe80:0000:0000:0000:0000:0000:0000:%04x", i + 1).text);
        for (size_t j = 0; j < RM_COUNT(files); j++)
            device_set(i, files[j][0], files[j][1]);
    }
    devices_list(1);
}
