#include "topologies/facts.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/capability.h>
#include <math.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "topologies/live/discovery.h"
#include "topologies/nccl_conf.h"
#include "topologies/pci.h"

/* PCI Express's configuration space, and its Access Control Services capability. */
enum {
    CONFIG_BYTES = 4096,
    PLAIN_CONFIG_BYTES = 256,
    ACS_CAPABILITY = 0x000d,
    ACS_CONTROL_OFFSET = 6,
    ACS_REDIRECTS = 1 << 2 | 1 << 3, /* requests, completions */
};

static const char *keep_text(struct rm_facts *facts, const char *text)
{
    return *text ? rm_names_keep(&facts->strings, text) : NULL;
}

static void gather_versions(struct rm_facts *facts, const char *root)
{
    struct utsname system;

    if (uname(&system) == 0)
        facts->kernel = keep_text(facts, system.release);
    facts->gpu_driver = keep_text(facts, rm_sysfs_read(root, "sys/module/nvidia/version").text);
    if (!facts->gpu_driver)
        facts->gpu_driver = keep_text(facts, rm_sysfs_read(root, "sys/module/amdgpu/version").text);
    facts->rdma_driver = keep_text(facts, rm_sysfs_read(root, "sys/module/mlx5_core/version").text);
    if (!facts->rdma_driver)
        facts->rdma_driver = keep_text(facts, rm_sysfs_read(root, "sys/module/efa/version").text);
    if (!facts->rdma_driver)
        facts->rdma_driver =
            keep_text(facts, rm_sysfs_read(root, "sys/module/bnxt_re/version").text);
}

static unsigned word_at(const unsigned char *config, size_t at)
{
    return config[at] | (unsigned)config[at + 1] << 8;
}

/* Without root the kernel gives only the first 64 bytes, and the capability lies past them. */
static enum rm_tristate bridge_redirects(const char *folder)
{
    unsigned char config[CONFIG_BYTES + 8] = { 0 };
    int file = open(rm_sysfs_path("%s/config", folder).text, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, config, CONFIG_BYTES);
    size_t at = PLAIN_CONFIG_BYTES;

    if (file >= 0)
        close(file);
    if (length < PLAIN_CONFIG_BYTES)
        return RM_UNSEEN;
    for (int steps = 0; at >= PLAIN_CONFIG_BYTES && steps < CONFIG_BYTES / 8; steps++) {
        if (word_at(config, at) == ACS_CAPABILITY)
            return word_at(config, at + ACS_CONTROL_OFFSET) & ACS_REDIRECTS ? RM_YES : RM_NO;
        at = word_at(config, at + 2) >> 4;
    }
    return RM_NO;
}

/* Checks the bridges above a device for ACS, except root ports, which lead to the CPU anyway. */
static void gather_acs(struct rm_facts *facts, const char *device)
{
    struct rm_sysfs_text folder = rm_sysfs_resolve(device, "..");

    while (facts->acs != RM_YES && *folder.text && rm_sysfs_has(folder.text, "../class")) {
        enum rm_tristate redirects = bridge_redirects(folder.text);

        if (redirects != RM_NO)
            facts->acs = redirects;
        if (redirects == RM_YES)
            facts->acs_bridge = keep_text(facts, basename(folder.text));
        folder = rm_sysfs_resolve(folder.text, "..");
    }
}

static enum rm_iommu read_iommu(const char *device)
{
    struct rm_sysfs_text type = rm_sysfs_read(device, "iommu_group/type");

    if (!rm_sysfs_has(device, "iommu_group"))
        return RM_IOMMU_OFF;
    if (strcmp(type.text, "identity") == 0)
        return RM_IOMMU_PASSTHROUGH;
    return rm_text_starts(type.text, "DMA") ? RM_IOMMU_TRANSLATING : RM_IOMMU_UNSEEN;
}

static void gather_routes(struct rm_facts *facts, const struct rm_host *host, const char *root)
{
    facts->acs = RM_NO;
    for (size_t i = 0; i < host->gpu_count + host->nic_count; i++) {
        const struct rm_nic *nic = i < host->gpu_count ? NULL : &host->nics[i - host->gpu_count];
        const char *pci = nic ? rm_nic_gpu_slot(nic)->pci : host->gpus[i].slot.pci;

        if (!pci || (nic && nic->role != RM_ROLE_FABRIC))
            continue;

        struct rm_sysfs_text device = rm_sysfs_path("%s/sys/bus/pci/devices/%s", root, pci);
        enum rm_iommu iommu = read_iommu(device.text);

        facts->iommu = RM_MAX(facts->iommu, iommu);
        gather_acs(facts, device.text);
    }
}

static size_t count_bare_adapters(const char *root)
{
    struct rm_names devices = { 0 };
    size_t count = 0;

    rm_sysfs_list(root, "sys/bus/pci/devices", &devices);
    for (size_t i = 0; i < devices.count; i++) {
        struct rm_sysfs_text folder =
            rm_sysfs_path("%s/sys/bus/pci/devices/%s", root, devices.items[i]);

        count += rm_pci_is_rdma((unsigned)rm_sysfs_int(folder.text, "class") >> 8,
                                (unsigned)rm_sysfs_int(folder.text, "vendor"),
                                (unsigned)rm_sysfs_int(folder.text, "device")) &&
                 !rm_sysfs_has(folder.text, "infiniband") && !rm_sysfs_has(folder.text, "cxi");
    }
    rm_names_clear(&devices);
    return count;
}

/* Of NVIDIA's two kernel drivers, only the open one exports dma-bufs. */
static enum rm_tristate gpu_exports_dmabuf(const char *root)
{
    struct rm_sysfs_text version = rm_sysfs_read(root, "proc/driver/nvidia/version");

    if (*version.text)
        return strstr(version.text, "Open Kernel Module") ? RM_YES : RM_NO;
    return rm_sysfs_has(root, "sys/module/amdgpu") ? RM_YES : RM_UNSEEN;
}

static enum rm_tristate overrides_peer_mapping(const char *root)
{
    static const char key[] = "PeerMappingOverride=";
    struct rm_sysfs_text parameters = rm_sysfs_read(root, "proc/driver/nvidia/params");
    const char *setting = strstr(parameters.text, key);

    if (!*parameters.text)
        return RM_UNSEEN;
    return setting && strtol(setting + strlen(key), NULL, 0) ? RM_YES : RM_NO;
}

/* CAP_IPC_LOCK counts only in the initial user namespace, which maps every ID to itself. */
static bool may_lock_anything(const char *root)
{
    struct rm_sysfs_text status = rm_sysfs_read(root, "proc/self/status");
    const char *effective = strstr(status.text, "CapEff:");

    return effective && strtoull(effective + strlen("CapEff:"), NULL, 16) >> CAP_IPC_LOCK & 1 &&
           rm_text_ends(rm_sysfs_read(root, "proc/self/uid_map").text, " 4294967295");
}

static void gather_topology_file(struct rm_facts *facts)
{
    const char *path = rm_variables_get(&facts->settings, "NCCL_TOPO_FILE");

    if (!path || !*path)
        return;

    char *text = rm_nccl_read_file(path);

    facts->topology_file_is_special = !text && errno == ESPIPE;
    facts->topology_file_fault = text ? NULL : keep_text(facts, strerror(errno));
    facts->topology_file = rm_names_keep(&facts->strings, text);
    free(text);
}

static void gather_limits(struct rm_facts *facts, const char *root)
{
    struct statvfs shm;
    struct rlimit limit;

    facts->memlock_bytes = NAN;
    facts->memlock_exempt = may_lock_anything(root);
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0)
        facts->memlock_bytes = limit.rlim_cur == RLIM_INFINITY ? INFINITY : (double)limit.rlim_cur;
    if (statvfs(rm_sysfs_path("%s/dev/shm", root).text, &shm) != 0)
        facts->shm_free_bytes = 0;
    else /* A tmpfs with no limit has no blocks. */
        facts->shm_free_bytes =
            shm.f_blocks ? (double)shm.f_bavail * (double)shm.f_frsize : INFINITY;
}

static void gather_interfaces(struct rm_facts *facts)
{
    struct rm_names names = { 0 };
    struct ifaddrs *all;

    if (getifaddrs(&all) != 0)
        return;
    for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
        size_t i = (size_t)rm_names_add(&names, one->ifa_name);
        int family = one->ifa_addr ? one->ifa_addr->sa_family : AF_UNSPEC;

        if (i == facts->interface_count)
            RM_APPEND(facts->interfaces, facts->interface_count)->name =
                keep_text(facts, one->ifa_name);
        facts->interfaces[i].up = one->ifa_flags & IFF_RUNNING;
        facts->interfaces[i].has_address |= family == AF_INET || family == AF_INET6;
    }
    freeifaddrs(all);
    rm_names_clear(&names);
}

struct rm_facts *rm_facts_gather(const struct rm_host *host)
{
    struct rm_facts *facts = rm_alloc(1, sizeof(*facts));
    const char *root = rm_sysfs_root();

    rm_nccl_settings(&facts->settings);
    facts->ports = rm_alloc(host->nic_count, sizeof(*facts->ports));
    facts->virtual_machine = rm_is_virtual_machine(root);
    facts->bare_adapters = count_bare_adapters(root);
    facts->peermem = rm_has_peermem(root);
    facts->gpu_dmabuf = gpu_exports_dmabuf(root);
    facts->peer_mapping = overrides_peer_mapping(root);
    facts->gdrcopy = access(rm_sysfs_path("%s/dev/gdrdrv", root).text, R_OK | W_OK) == 0;
    facts->gpus = rm_gather_gpu_health(host);
    gather_versions(facts, root);
    rm_gather_verbs_facts(facts, host);
    gather_routes(facts, host, root);
    gather_limits(facts, root);
    gather_interfaces(facts);
    gather_topology_file(facts);
    return facts;
}

void rm_facts_destroy(struct rm_facts *facts)
{
    if (!facts)
        return;
    free(facts->ports);
    free(facts->gpus);
    free(facts->interfaces);
    rm_variables_clear(&facts->settings);
    rm_names_clear(&facts->strings);
    free(facts);
}

static bool is_network_setting(const char *name)
{
    static const char *const prefixes[] = { "NCCL_", "RCCL_", "UCX_", "NVSHMEM_", "MLX5_", "FI_" };

    for (size_t i = 0; i < RM_COUNT(prefixes); i++)
        if (rm_text_starts(name, prefixes[i]))
            return true;
    return false;
}

json_t *rm_facts_to_json(const struct rm_facts *facts)
{
    json_t *versions = json_object(), *settings = json_object();

    if (facts->gpu_driver)
        json_object_set_new(versions, "gpu_driver", rm_json_string(facts->gpu_driver));
    if (facts->rdma_driver)
        json_object_set_new(versions, "rdma_driver", rm_json_string(facts->rdma_driver));
    for (size_t i = 0; i < facts->settings.count; i++) {
        const struct rm_variable *setting = &facts->settings.items[i];

        if (is_network_setting(setting->name))
            json_object_set_new(settings, setting->name, rm_json_string(setting->value));
    }
    return rm_allocated(json_pack("{s:o, s:o, s:o}", "kernel", rm_json_string(facts->kernel),
                                  "versions", versions, "settings", settings));
}
