/* NCCL and RCCL topology XML, from a vendor or a dump: system > cpu > pci... > gpu or nic. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "topologies/builder.h"
#include "topologies/consistency.h"
#include "topologies/cpu_list.h"
#include "topologies/pci.h"
#include "topologies/readers/readers.h"
#include "topologies/readers/xml.h"

enum { NVSWITCH_CLASS = 0x0680, MAX_LINKS = 255 };

struct reader {
    struct rm_host *host;
    const struct rm_host *live;
    const struct rm_xml *xml;
    struct rm_error *err;
    const struct rm_element *gpu_elements[RM_MAX_GPUS]; /* NULL in a vendor's file */
};

static struct rm_nic *add_nic(struct reader *r, const struct rm_element *at, const char *name,
                              const struct rm_slot *slot, unsigned class_code)
{
    struct rm_nic *nic = rm_host_add_nic(r->host, name, 1);

    if (!nic) {
        rm_xml_too_many(r->xml, at, r->err, RM_MAX_NICS, "ports");
        return NULL;
    }
    nic->slot = *slot;
    nic->named = !rm_text_equal(name, slot->pci);
    nic->model = rm_pci_model(slot->pci_id);
    nic->layer = rm_pci_link_layer(class_code);
    return nic;
}

/* Recovers the verbs port number, to which NCCL adds the count of the card's earlier ports. */
static int verbs_port(const struct rm_host *host, const struct rm_element *net, int position)
{
    const struct rm_nic *nic = &host->nics[host->nic_count - 1];

    if (position > 0 && strcmp(nic[-1].name, nic->name) == 0)
        return nic[-1].port + 1;
    if (rm_text_starts(nic->name, "mlx5_"))
        return 1;
    return RM_MIN(RM_MAX(rm_element_int(net, "port") - position, 1), UINT8_MAX);
}

static bool read_nets(struct reader *r, const struct rm_element *element,
                      const struct rm_slot *slot, unsigned class_code)
{
    int position = 0;

    for (const struct rm_element *net = NULL; (net = rm_element_next(element, net));) {
        const char *name = *rm_element_get(net, "name") ? rm_element_get(net, "name") : slot->pci;
        int gdr = rm_element_int(net, "gdr");

        /* A '+' joins the ports that NCCL has merged, and each of them is listed by itself too. */
        if (!rm_element_is(net, "net") || !name || strchr(name, '+'))
            continue;

        /* Port 0 marks an interface of the TCP transport. */
        if (rm_element_int(net, "port") == 0 && gdr != 1) {
            if (slot->pci && !r->host->socket_interface)
                r->host->socket_interface = rm_names_keep(&r->host->strings, name);
            continue;
        }

        struct rm_nic *nic = add_nic(r, net, name, slot, class_code);

        if (!nic)
            return false;
        nic->port = verbs_port(r->host, net, position++);
        nic->gbps = rm_element_real(net, "speed") / 1000;
        nic->gpudirect = gdr < 0 ? RM_UNSEEN : gdr ? RM_YES : RM_NO;
    }
    return true;
}

/*
 * NCCL lists a data-direct port as NAME_dma, at its DMA function's address. The port's own address
 * is in the file only under NCCL_IB_DATA_DIRECT=2, which lists the port twice.
 */
static void read_data_direct(struct rm_host *host)
{
    for (size_t i = host->nic_count; i--;) {
        struct rm_nic *nic = &host->nics[i];

        if (!rm_text_ends(nic->name, "_dma"))
            continue;

        const char *name = rm_names_keepf(&host->strings, "%.*s",
                                          (int)(strlen(nic->name) - strlen("_dma")), nic->name);
        int listed = rm_host_find_nic(host, name);
        struct rm_nic *port = listed < 0 ? nic : &host->nics[listed];

        port->name = name;
        port->data_direct = true;
        port->dma = nic->slot;
        nic->slot.pci_id = NULL;
        if (port != nic)
            rm_host_remove_nic(host, i);
    }
}

static bool read_gpu(struct reader *r, const struct rm_element *pci, const struct rm_slot *slot)
{
    const struct rm_element *element = rm_element_child(pci, "gpu");
    struct rm_gpu *gpu = rm_host_add_gpu(r->host, NULL);

    if (!gpu)
        return rm_xml_too_many(r->xml, pci, r->err, RM_MAX_GPUS, "GPUs");
    gpu->slot = *slot;
    gpu->model = rm_pci_model(slot->pci_id);
    gpu->c2c = element && rm_element_child(element, "c2c");
    r->gpu_elements[r->host->gpu_count - 1] = element;

    /* In RCCL's files, which have "gcn", "sm" counts compute units. */
    if (!gpu->model && element && *rm_element_get(element, "gcn"))
        gpu->model = rm_names_keepf(&r->host->strings, "AMD %.20s", rm_element_get(element, "gcn"));
    if (!gpu->model && element && rm_element_int(element, "sm") > 0)
        gpu->model = rm_names_keepf(&r->host->strings, "sm_%d", rm_element_int(element, "sm"));
    return true;
}

/* NCCL copies a link's maximum from sysfs, so the negotiated values stay unknown. */
static bool read_slot(struct reader *r, const struct rm_element *pci, struct rm_slot *slot)
{
    int vendor = rm_element_int(pci, "vendor"), device = rm_element_int(pci, "device");
    int lanes = rm_element_int(pci, "link_width");
    struct rm_pci_address address;

    if (!rm_pci_parse(rm_element_get(pci, "busid"), &address))
        return rm_xml_reject(r->xml, pci, r->err,
                             "busid=\"%.40s\" is not a PCI address such as 0000:1b:00.0",
                             rm_element_get(pci, "busid"));
    slot->pci = rm_names_keep(&r->host->strings, address.text);
    if (vendor > 0 && vendor < 0xffff && device >= 0)
        slot->pci_id = rm_names_keepf(&r->host->strings, "%04x:%04x", vendor, device);
    slot->max_lanes = lanes > 0 && lanes <= 32 ? lanes : -1;
    slot->max_gt_per_s = rm_element_real(pci, "link_speed");
    return true;
}

static bool read_children(struct reader *r, const struct rm_element *parent, int numa, int bridge);

static bool read_switch(struct reader *r, const struct rm_element *pci, const struct rm_slot *slot)
{
    struct rm_bridge *bridge = rm_host_add_bridge(r->host, NULL, true);

    if (!bridge)
        return rm_xml_too_many(r->xml, pci, r->err, RM_MAX_BRIDGES, "switches");
    bridge->slot = *slot;
    return read_children(r, pci, slot->numa, (int)r->host->bridge_count - 1);
}

static bool read_classless(struct reader *r, const struct rm_element *pci,
                           const struct rm_slot *slot)
{
    if (!r->live)
        return rm_xml_reject(
            r->xml, pci, r->err,
            "the device %s has no class, so the file cannot say which devices are "
            "GPUs: on the host, set NCCL_TOPO_FILE to it and run `railmap show --json`",
            slot->pci);
    if (rm_host_find_gpu(r->live, slot->pci) >= 0)
        return read_gpu(r, pci, slot);
    return !rm_host_nic_at(r->live, slot->pci) || add_nic(r, pci, slot->pci, slot, 0);
}

static bool read_pci(struct reader *r, const struct rm_element *pci, int numa, int bridge)
{
    const struct rm_element *nic = rm_element_child(pci, "nic");
    int full_class = rm_element_int(pci, "class"), vendor = rm_element_int(pci, "vendor");
    unsigned class_code = full_class < 0 ? 0 : (unsigned)full_class >> 8;
    struct rm_slot slot = rm_slot_unknown();

    slot.numa = numa;
    slot.bridge = bridge;
    if (!read_slot(r, pci, &slot))
        return false;
    if (rm_element_child(pci, "pci"))
        return read_switch(r, pci, &slot);

    /* In a sandbox, NCCL may list a NIC under the host bridge. That PCI ID is not the NIC's. */
    if (nic && class_code >> 8 == 0x06)
        slot.pci_id = NULL;
    if (nic && rm_element_child(nic, "net"))
        return read_nets(r, nic, &slot, class_code);
    if (rm_element_child(pci, "gpu") || (class_code >> 8 == 0x12 && vendor <= 0) ||
        rm_pci_is_gpu(class_code, slot.pci_id ? (unsigned)vendor : 0))
        return read_gpu(r, pci, &slot);
    if (nic || class_code >> 8 == 0x02 || rm_pci_is_rdma(class_code, 0, 0))
        return add_nic(r, pci, slot.pci, &slot, class_code);
    return full_class >= 0 || read_classless(r, pci, &slot);
}

static bool read_children(struct reader *r, const struct rm_element *parent, int numa, int bridge)
{
    struct rm_slot nowhere = rm_slot_unknown();

    nowhere.numa = numa;
    nowhere.bridge = bridge;
    for (const struct rm_element *child = NULL; (child = rm_element_next(parent, child));) {
        if (rm_element_is(child, "pci") && !read_pci(r, child, numa, bridge))
            return false;
        if (rm_element_is(child, "nic") && !read_nets(r, child, &nowhere, 0))
            return false;
    }
    return true;
}

static void read_affinity(struct reader *r, const struct rm_element *cpu, struct rm_numa *numa)
{
    hwloc_bitmap_t cpus = rm_allocated(hwloc_bitmap_alloc());
    const char *affinity = rm_element_get(cpu, "affinity");

    if (rm_cpu_mask_parse(affinity, cpus))
        hwloc_bitmap_or(numa->cpus, numa->cpus, cpus);
    else
        rm_warn_with(
            &r->host->warnings, RM_ID_TOPOLOGY_INCONSISTENT,
            "Write it as 32-bit hexadecimal words, the highest first: CPUs 0-47 are "
            "0000ffff,ffffffff.",
            "%s gives NUMA node %d the affinity \"%.40s\", which is not a CPU mask, and NCCL "
            "misreads it.",
            r->xml->name, numa->id, affinity);
    hwloc_bitmap_free(cpus);
}

/* A dump has numaid="-1" where the kernel gave a device no node. */
static bool read_cpu(struct reader *r, const struct rm_element *cpu)
{
    int id = rm_element_int(cpu, "numaid");

    if (strcmp(rm_element_get(cpu, "numaid"), "-1") == 0) {
        if (!*rm_element_get(cpu, "affinity") || r->host->numa_count ||
            rm_element_next(r->xml->elements, cpu))
            return read_children(r, cpu, -1, -1);
        id = 0;
    }
    if (id < 0 || id >= RM_MAX_NUMA_NODES)
        return rm_xml_reject(r->xml, cpu, r->err, "numaid=\"%.40s\" is not a number from 0 to %d",
                             rm_element_get(cpu, "numaid"), RM_MAX_NUMA_NODES - 1);
    if (rm_host_numa(r->host, id))
        rm_warn_with(&r->host->warnings, RM_ID_TOPOLOGY_INCONSISTENT,
                     "Give each <cpu> its own numaid.", "%s describes NUMA node %d twice.",
                     r->xml->name, id);
    read_affinity(r, cpu, rm_host_add_numa(r->host, id));
    return read_children(r, cpu, id, -1);
}

/* A link leads to another GPU, to an NVSwitch, or to a CPU, which joins no two GPUs. */
static void read_links(struct reader *r)
{
    int to_switches[RM_MAX_GPUS] = { 0 };

    for (size_t gpu = 0; gpu < r->host->gpu_count; gpu++) {
        const struct rm_element *element = r->gpu_elements[gpu], *link = NULL;

        r->host->nvlinks_known |= element != NULL;
        while (element && (link = rm_element_next(element, link))) {
            int count = RM_MIN(rm_element_int(link, "count"), MAX_LINKS);
            int other = rm_host_find_gpu(r->host, rm_element_get(link, "target"));

            if (count <= 0 || !(rm_element_is(link, "nvlink") || rm_element_is(link, "xgmi")))
                continue;
            if (other >= 0)
                rm_host_set_nvlinks(r->host, gpu, (size_t)other, count);
            else if (rm_element_int(link, "tclass") / 256 == NVSWITCH_CLASS)
                to_switches[gpu] += count;
        }
    }
    rm_host_join_through_switches(r->host, to_switches);
}

/* Warns if CPU 0 is not on NUMA node 0, which suggests that the file's masks are swapped. */
static void check_first_cpu(struct reader *r)
{
    const struct rm_numa *zero = rm_host_numa(r->host, 0);

    if (!zero || hwloc_bitmap_first(zero->cpus) <= 0)
        return;
    for (size_t i = 0; i < r->host->numa_count; i++)
        if (hwloc_bitmap_isset(r->host->numas[i].cpus, 0))
            rm_warn_with(
                &r->host->warnings, RM_ID_TOPOLOGY_INCONSISTENT,
                "Compare the file's masks with `lscpu` on the host.",
                "%s puts CPU 0 on NUMA node %d and not on node 0: its CPU masks look flipped.",
                r->xml->name, r->host->numas[i].id);
}

bool rm_read_nccl_xml(struct rm_host *host, const struct rm_xml *xml, const struct rm_host *live,
                      struct rm_error *err)
{
    struct reader reader = { host, live, xml, err };
    const struct rm_element *root = xml->elements, *first = rm_element_child(root, "cpu");

    if (!rm_element_is(root, "system") || !first)
        return rm_xml_reject(xml, root, err,
                             "it is not an NCCL topology, which has <cpu> elements in a <system>");
    for (const struct rm_element *cpu = NULL; (cpu = rm_element_next(root, cpu));) {
        if (!rm_element_is(cpu, "cpu"))
            continue;
        if (strcmp(rm_element_get(cpu, "host_hash"), rm_element_get(first, "host_hash")) != 0) {
            /* Where NVLink spans hosts, a dump holds all of them. Only the first is read. */
            host->nvlink_domain_gpus = 0;
            continue;
        }
        if (!read_cpu(&reader, cpu))
            return false;
    }
    for (size_t i = 0; host->nvlink_domain_gpus >= 0 && i < xml->count; i++)
        host->nvlink_domain_gpus += rm_element_is(&xml->elements[i], "gpu");
    read_links(&reader);
    read_data_direct(host);
    if (!live)
        check_first_cpu(&reader);
    return true;
}
