/* UCX's settings and the launcher's, checked against this host. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/doctor/doctor_internal.h"

/* From this rate on, UCX gives an InfiniBand port two paths, each of which is a lane. */
enum { NDR_GBPS = 400 };

/* Whether a comma-separated list has the word. A leading ^ is skipped. */
static bool lists(const char *list, const char *word)
{
    for (list += *list == '^'; *list; list += *list == ',') {
        size_t length = strcspn(list, ",");

        if (length == strlen(word) && strncasecmp(list, word, length) == 0)
            return true;
        list += length;
    }
    return false;
}

static bool ucx_selects(const char *list, const struct rm_nic *nic)
{
    if (!list || lists(list, "all"))
        return true;

    char *entry = rm_format("%s:%d", nic->name, nic->port);
    bool selected = lists(list, entry) != (*list == '^');

    free(entry);
    return selected;
}

static bool has_interface(const struct rm_facts *facts, const char *name)
{
    for (size_t i = 0; i < facts->interface_count; i++)
        if (rm_text_equal(facts->interfaces[i].name, name))
            return true;
    return false;
}

static void check_device_entry(struct rm_doctor_context *context, const char *entry)
{
    int found = rm_host_find_nic(context->host, entry);
    const struct rm_nic *nic = found < 0 ? NULL : &context->host->nics[found];

    if (!nic && !has_interface(context->facts, entry))
        rm_check_fail(context, "This host has no %.100s.", entry);
    else if (nic && !strchr(entry, ':'))
        rm_check_fail(context, "%.100s has no port number: write %s:%d.", entry, nic->name,
                      nic->port);
    else if (nic && nic->role != RM_ROLE_FABRIC)
        rm_check_warn(context, "%.100s is not a rail (%s).", entry, nic->role_reason);
    else if (nic && !rm_nic_is_usable(nic))
        rm_check_fail(context, "%.100s is not active.", entry);
}

static size_t count_selected(const struct rm_doctor_context *context, size_t *lanes)
{
    const char *list = rm_check_setting(context, "UCX_NET_DEVICES");
    size_t ports = 0;

    *lanes = 0;
    for (size_t i = 0; i < context->host->nic_count; i++) {
        const struct rm_nic *nic = &context->host->nics[i];

        if (rm_nic_is_usable(nic) && ucx_selects(list, nic)) {
            ports++;
            *lanes += nic->layer == RM_LAYER_INFINIBAND && nic->gbps >= NDR_GBPS ? 2 : 1;
        }
    }
    return ports;
}

static void check_devices(struct rm_doctor_context *context)
{
    char *list = rm_strdup(context->value), *rest = *list == '^' ? NULL : list;
    size_t lines = context->doctor->checks.count, lanes, ports = count_selected(context, &lanes);

    for (char *entry; (entry = strsep(&rest, ","));)
        if (*entry && strcasecmp(entry, "all") != 0)
            check_device_entry(context, entry);
    free(list);
    if (context->doctor->checks.count > lines)
        return;
    if (!ports && context->usable_rails)
        rm_check_warn(context, "It selects no rail, so UCX will use TCP.");
    else
        rm_check_pass(context, "It selects %zu active rail%s.", ports, rm_plural(ports));
}

static void check_rendezvous_rails(struct rm_doctor_context *context)
{
    size_t lanes, ports = count_selected(context, &lanes);
    int64_t wanted;

    if (!rm_parse_int(context->value, &wanted) || wanted < 1)
        rm_check_warn(context, "\"%.100s\" is not a number of lanes.", context->value);
    else if (!ports)
        return; /* UCX_NET_DEVICES or the rails are at fault, and have their own lines */
    else if ((size_t)wanted > RM_MAX(lanes, 2))
        rm_check_warn(context, "It asks for %s lanes, and the selected ports offer %zu.",
                      context->value, lanes);
    else if (lanes > ports && (size_t)wanted == ports)
        rm_check_warn(context,
                      "It counts lanes, not adapters, and an NDR port offers two. With %s, UCX may "
                      "use only half of the %zu selected lanes.",
                      context->value, lanes);
    else
        rm_check_pass(context, "Up to %s lanes, of the %zu that the selected ports offer.",
                      context->value, lanes);
}

/* Whether UCX_TLS leaves any of these transports or aliases in use. */
static bool keeps_any(const char *list, const char *const *names)
{
    bool listed = false;

    for (; *names; names++)
        listed |= lists(list, *names);
    return lists(list, "all") || listed != (*list == '^');
}

static void check_transports(struct rm_doctor_context *context)
{
    static const char *const dc[] = { "dc", "dc_x", "dc_mlx5", "ib", NULL };
    static const char *const gpu[] = { "cuda", "cuda_copy", "rocm", "rocm_copy", NULL };
    static const char *const rdma[] = { "rc",  "rc_x", "rc_v", "rc_mlx5", "rc_verbs",
                                        "ud",  "ud_x", "ud_v", "ud_mlx5", "ud_verbs",
                                        "srd", "ib",   NULL };
    const char *list = context->value;
    bool has_rdma =
        *list == '^' ? !lists(list, "ib") : keeps_any(list, rdma) || keeps_any(list, dc);
    size_t lines = context->doctor->checks.count;
    bool has_dc = false;

    for (size_t i = 0; i < context->host->nic_count; i++)
        has_dc |= context->host->nics[i].role == RM_ROLE_FABRIC &&
                  rm_check_is_mlx5(&context->host->nics[i]);
    if (!has_rdma && context->rails)
        rm_check_warn(context, "It leaves out every RDMA transport.");
    else if (has_rdma && has_dc && !keeps_any(list, dc))
        rm_check_warn(context, "It leaves out DC, so a large job opens QPs for every peer.");
    if (context->host->gpu_count && !keeps_any(list, gpu))
        rm_check_warn(context, "It leaves out the transports for GPU memory (cuda, rocm).");
    if (context->doctor->checks.count == lines)
        rm_check_pass(context, "It keeps the transports that this host needs.");
}

static void check_switches(struct rm_doctor_context *context)
{
    rm_check_warn(context,
                  "--switches counts leaf switches, not hops, and is dropped after its timeout.");
}

/* The usable rail that is nearest to the GPU, or `nic` if none is known to be nearer. */
static size_t nearest_rail(const struct rm_host *host, size_t gpu, size_t nic)
{
    for (size_t i = 0; i < host->nic_count; i++) {
        enum rm_path path = rm_host_path(host, gpu, i);

        if (rm_nic_is_usable(&host->nics[i]) && path && path < rm_host_path(host, gpu, nic))
            nic = i;
    }
    return nic;
}

/* srun does not set Open MPI's local size, so a wrapper that uses it gives all ranks one rail. */
static void check_local_rank(struct rm_doctor_context *context)
{
    const struct rm_host *host = context->host;
    const char *device = rm_check_setting(context, "UCX_NET_DEVICES");
    int nic = device ? rm_host_find_nic(host, device) : -1, gpu = -1;
    int64_t rank;

    if (nic < 0 || rm_check_setting(context, "OMPI_COMM_WORLD_LOCAL_SIZE") ||
        rm_check_setting(context, "LOCAL_RANK") || !rm_parse_int(context->value, &rank) ||
        rank < 0 || rank >= RM_MAX_GPUS)
        return;
    if ((gpu = rm_host_cuda_gpu(host, (int)rank)) < 0 && rm_host_cuda_gpu(host, 1) < 0)
        gpu = rm_host_cuda_gpu(host, 0);

    size_t nearest = gpu < 0 ? (size_t)nic : nearest_rail(host, (size_t)gpu, (size_t)nic);

    if (nearest != (size_t)nic)
        rm_check_warn(
            context,
            "Task %s was given %s, though %s is nearer to its GPU. srun does not set "
            "OMPI_COMM_WORLD_LOCAL_SIZE, so a wrapper that uses it picks one rail for all.",
            context->value, device, rm_host_nic_label(host, nearest));
}

const struct rm_check_row rm_launch_checks[] = {
    { RM_ID_UCX_NET_DEVICES, check_devices, "UCX_NET_DEVICES" },
    { RM_ID_UCX_MAX_RNDV_RAILS, check_rendezvous_rails, "UCX_MAX_RNDV_RAILS" },
    { RM_ID_UCX_TLS, check_transports, "UCX_TLS" },
    { RM_ID_SLURM_SWITCHES, check_switches, "SBATCH_REQ_SWITCH" },
    { RM_ID_SLURM_SWITCHES, check_switches, "SALLOC_REQ_SWITCH" },
    { RM_ID_SLURM_SWITCHES, check_switches, "SLURM_REQ_SWITCH" },
    { RM_ID_SLURM_LOCAL_RANK, check_local_rank, "SLURM_LOCALID" },
    { 0 },
};
