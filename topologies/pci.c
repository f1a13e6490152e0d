#include "topologies/pci.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

enum {
    AMD = 0x1002,
    NVIDIA = 0x10de,
    MELLANOX = 0x15b3,
    CRAY = 0x17db,
    AMAZON = 0x1d0f,
    HABANA = 0x1da3,
    INTEL = 0x8086,
};

static const struct {
    const char *id, *model;
} models[] = {
    { "15b3:1003", "ConnectX-3" },    { "15b3:1007", "ConnectX-3 Pro" },
    { "15b3:1013", "ConnectX-4" },    { "15b3:1014", "ConnectX-4" },
    { "15b3:1015", "ConnectX-4 Lx" }, { "15b3:1016", "ConnectX-4 Lx" },
    { "15b3:1017", "ConnectX-5" },    { "15b3:1018", "ConnectX-5" },
    { "15b3:1019", "ConnectX-5 Ex" }, { "15b3:101a", "ConnectX-5 Ex" },
    { "15b3:101b", "ConnectX-6" },    { "15b3:101c", "ConnectX-6" },
    { "15b3:101d", "ConnectX-6 Dx" }, { "15b3:101f", "ConnectX-6 Lx" },
    { "15b3:1021", "ConnectX-7" },    { "15b3:1023", "ConnectX-8" },
    { "15b3:a2d6", "BlueField-2" },   { "15b3:a2dc", "BlueField-3" },
    { "1d0f:efa0", "EFA" },           { "1d0f:efa1", "EFA" },
    { "1d0f:efa2", "EFA" },           { "1d0f:efa3", "EFA" },
    { "17db:0501", "Slingshot 11" },  { "10de:1db1", "NVIDIA V100" },
    { "10de:1db5", "NVIDIA V100" },   { "10de:1db8", "NVIDIA V100" },
    { "10de:1eb8", "NVIDIA T4" },     { "10de:20b0", "NVIDIA A100" },
    { "10de:20b2", "NVIDIA A100" },   { "10de:20b5", "NVIDIA A100 PCIe" },
    { "10de:2330", "NVIDIA H100" },   { "10de:2331", "NVIDIA H100 PCIe" },
    { "10de:2335", "NVIDIA H200" },   { "10de:2342", "NVIDIA GH200" },
    { "10de:2901", "NVIDIA B200" },   { "10de:2941", "NVIDIA GB200" },
    { "10de:2348", "NVIDIA GH200" },  { "10de:31c2", "NVIDIA GB300" },
    { "1002:7408", "AMD MI250X" },    { "1002:740c", "AMD MI250" },
    { "1002:74a1", "AMD MI300X" },    { "1002:74b5", "AMD MI300X" },
};

/* Reads hexadecimal digits that `end` follows, and steps past both. */
static bool read_part(const char **text, size_t most_digits, char end, unsigned long *value)
{
    size_t digits = strspn(*text, "0123456789abcdefABCDEF");

    if (!digits || digits > most_digits || (*text)[digits] != end)
        return false;
    *value = strtoul(*text, NULL, 16);
    *text += digits + 1;
    return true;
}

bool rm_pci_parse(const char *text, struct rm_pci_address *address)
{
    unsigned long domain = 0, bus, device, function;

    if (!text || (strchr(text, ':') != strrchr(text, ':') && !read_part(&text, 8, ':', &domain)))
        return false;
    if (!read_part(&text, 2, ':', &bus) || !read_part(&text, 2, '.', &device) ||
        !read_part(&text, 1, '\0', &function))
        return false;
    snprintf(address->text, sizeof(address->text), "%04x:%02x:%02x.%x", (unsigned)domain,
             (unsigned char)bus, (unsigned char)device, (unsigned char)function);
    return true;
}

int rm_pci_order(const char *a, const char *b)
{
    if (!a || !b)
        return !a - !b;
    return strlen(a) != strlen(b) ? (int)strlen(a) - (int)strlen(b) : strcmp(a, b);
}

bool rm_pci_is_gpu(unsigned class_code, unsigned vendor)
{
    bool display = class_code >> 8 == 0x03, accelerator = class_code >> 8 == 0x12;

    /* BMCs and Intel desktop CPUs have VGA devices too, which must not count as GPUs. */
    if (vendor == INTEL)
        return class_code == 0x0380;
    if (vendor == AMD || vendor == HABANA)
        return display || accelerator;
    return display && (vendor == NVIDIA || vendor == 0);
}

bool rm_pci_is_rdma(unsigned class_code, unsigned vendor, unsigned device)
{
    if (class_code == 0x0207 || class_code == 0x0208 || class_code == 0x0c06)
        return true;
    return class_code >> 8 == 0x02 &&
           (vendor == MELLANOX || vendor == CRAY || (vendor == AMAZON && device >> 4 == 0xefa));
}

const char *rm_pci_model(const char *pci_id)
{
    for (size_t i = 0; i < RM_COUNT(models); i++)
        if (rm_text_equal(pci_id, models[i].id))
            return models[i].model;
    return NULL;
}
