/* What the rails need to reach GPU memory: GPUDirect RDMA, data-direct and IBGDA. */
#include <string.h>

#include "base/text.h"
#include "diagnosis/doctor/doctor_internal.h"

static bool has_hardware_rail(const struct rm_doctor_context *context)
{
    for (size_t i = 0; i < context->host->nic_count; i++)
        if (context->host->nics[i].role == RM_ROLE_FABRIC && !context->host->nics[i].software)
            return true;
    return false;
}

/* RM_NO if any rail lacks dma-buf, else RM_UNSEEN if any was not tried, else RM_YES. */
static enum rm_tristate rails_take_dmabuf(const struct rm_doctor_context *context)
{
    enum rm_tristate all = RM_YES;

    for (size_t i = 0; i < context->host->nic_count && all != RM_NO; i++)
        if (context->host->nics[i].role == RM_ROLE_FABRIC &&
            context->facts->ports[i].dmabuf != RM_YES)
            all = context->facts->ports[i].dmabuf;
    return all;
}

static bool lacks_gpudirect(const struct rm_doctor_context *context)
{
    return !context->facts->peermem &&
           (context->facts->gpu_dmabuf == RM_NO || rails_take_dmabuf(context) == RM_NO);
}

static void check_gpudirect(struct rm_doctor_context *context)
{
    enum rm_tristate gpu = context->facts->gpu_dmabuf, nic = rails_take_dmabuf(context);

    if (!context->rails)
        return;
    if (!has_hardware_rail(context))
        rm_check_warn(context, "Software RDMA cannot reach GPU memory.");
    else if (context->facts->peermem)
        rm_check_pass(context, "The peer-memory module is loaded.");
    else if (gpu == RM_YES && nic == RM_YES)
        rm_check_pass(context, "The GPU driver and the rails share memory by dma-buf.");
    else if (lacks_gpudirect(context))
        rm_check_fail(context,
                      "No peer-memory module is loaded and the %s driver lacks dma-buf, so GPU "
                      "traffic is staged through host memory.",
                      gpu == RM_NO ? "GPU" : "RDMA");
    else
        rm_check_unknown(context,
                         "No peer-memory module is loaded, and dma-buf could not be tested.");
}

/* In a VM, reports the setting as unknown, because only the hypervisor can see or change it. */
static bool leaves_it_to_hypervisor(struct rm_doctor_context *context, const char *what)
{
    if (!context->facts->virtual_machine)
        return false;
    rm_check_unknown(context, "The hypervisor controls %s, which a VM cannot check.", what);
    rm_check_remedy(context, "Measure GPUDirect with `railmap-probe bandwidth`.");
    return true;
}

static bool has_data_direct(const struct rm_host *host)
{
    for (size_t i = 0; i < host->nic_count; i++)
        if (host->nics[i].role == RM_ROLE_FABRIC && host->nics[i].data_direct)
            return true;
    return false;
}

/* Without data-direct, a Grace GPU's traffic passes through the CPU by design. */
static void check_acs(struct rm_doctor_context *context)
{
    bool data_direct = has_data_direct(context->host);

    if (!context->rails || (!data_direct && rm_gpu_has_c2c(&context->host->gpus[0])))
        return;
    if (data_direct && !context->facts->virtual_machine) {
        rm_check_unknown(context, "Data-direct needs special ACS settings, which are not checked.");
        rm_check_remedy(context, "Run rdma-core's `rdma_topo check` as root.");
    } else if (context->facts->acs == RM_YES && !data_direct) {
        rm_check_warn(
            context,
            "ACS on the switch port %s sends traffic between GPUs and NICs through the CPU.",
            context->facts->acs_bridge);
    } else if (leaves_it_to_hypervisor(context, "ACS")) {
        return;
    } else if (context->facts->acs == RM_NO) {
        rm_check_pass(context, "No switch port redirects traffic between GPUs and NICs.");
    } else {
        rm_check_unknown(context, "Only root can read the switches' ACS settings.");
        rm_check_remedy(context, "Run `sudo railmap doctor` once on the host.");
    }
}

static void check_iommu(struct rm_doctor_context *context)
{
    enum rm_iommu iommu = context->facts->iommu;

    if (!context->rails)
        return;
    if (iommu == RM_IOMMU_TRANSLATING &&
        (has_data_direct(context->host) || rm_gpu_has_c2c(&context->host->gpus[0])))
        rm_check_pass(context, "The IOMMU translates addresses, as Grace and data-direct expect.");
    else if (iommu == RM_IOMMU_TRANSLATING)
        rm_check_warn(
            context,
            "The IOMMU translates the devices' addresses, which can slow or stop GPUDirect.");
    else if (leaves_it_to_hypervisor(context, "the IOMMU"))
        return;
    else if (iommu == RM_IOMMU_UNSEEN)
        rm_check_unknown(context, "The IOMMU's mode could not be read.");
    else
        rm_check_pass(context, "The IOMMU is %s.",
                      iommu == RM_IOMMU_OFF ? "off" : "in passthrough mode");
}

static void check_ibgda_doorbell(struct rm_doctor_context *context, bool asked)
{
    const char *handler = rm_or_empty(rm_check_setting(context, "NVSHMEM_IBGDA_NIC_HANDLER"));
    const struct rm_facts *facts = context->facts;

    if (asked && strcasecmp(handler, "cpu") == 0 && !facts->gdrcopy) {
        rm_check_fail(context, "NVSHMEM_IBGDA_NIC_HANDLER=cpu needs GDRCopy's /dev/gdrdrv.");
        rm_check_remedy(context, "Unset it, or install GDRCopy and give the job /dev/gdrdrv.");
    } else if (strcasecmp(handler, "cpu_host_memory") == 0) {
        rm_check_pass(context, "IBGDA is set to have a CPU thread ring the NIC's doorbell.");
    } else if (facts->peer_mapping == RM_YES) {
        rm_check_pass(context, "The driver lets a GPU ring the NIC's doorbell, as IBGDA does.");
    } else if (facts->gdrcopy) {
        rm_check_pass(context,
                      "With GDRCopy, IBGDA can have a CPU thread ring the NIC's doorbell.");
    } else if (facts->peer_mapping == RM_UNSEEN) {
        rm_check_unknown(context,
                         "The GPU driver's parameters, which IBGDA depends on, cannot be read.");
    } else {
        rm_check_say(context, asked ? RM_SEVERITY_WARN : RM_SEVERITY_UNKNOWN,
                     "Neither PeerMappingOverride nor GDRCopy is present. IBGDA fails before "
                     "NVSHMEM 3.4.5, and needs a CPU thread in later versions.");
    }
}

/* DeepEP sets NVSHMEM_IB_ENABLE_IBGDA itself, so an obstacle is told even if that is unset. */
static void check_ibgda(struct rm_doctor_context *context)
{
    const char *enable = rm_check_setting(context, "NVSHMEM_IB_ENABLE_IBGDA");
    const char *prefix = rm_check_setting(context, "NVSHMEM_HCA_PREFIX");
    bool asked = enable && !(*enable && strchr("0NnFf", *enable)), mlx5 = false, named = false;
    enum rm_severity obstacle = asked ? RM_SEVERITY_FAIL : RM_SEVERITY_UNKNOWN;

    if (!context->rails || !rm_check_is_nvidia(&context->host->gpus[0]))
        return;
    prefix = prefix ? prefix : "mlx5";
    for (size_t i = 0; i < context->host->nic_count; i++) {
        const struct rm_nic *nic = &context->host->nics[i];

        if (nic->role == RM_ROLE_FABRIC && rm_check_is_mlx5(nic)) {
            mlx5 = true;
            named |= strstr(nic->name, prefix) != NULL;
        }
    }
    if (!mlx5 && !asked) {
        rm_check_pass(context, "IBGDA is not enabled. It would need mlx5 NICs.");
    } else if (!mlx5) {
        rm_check_fail(context, "IBGDA cannot work: it needs mlx5 NICs, and no rail is one.");
        rm_check_remedy(context, "Unset NVSHMEM_IB_ENABLE_IBGDA.");
    } else if (lacks_gpudirect(context)) {
        rm_check_say(context, obstacle, "IBGDA cannot work without GPUDirect RDMA.");
        rm_check_remedy(context, rm_finding_kinds[RM_ID_GPUDIRECT].remedy);
    } else if (!named) {
        rm_check_say(
            context, obstacle,
            "IBGDA cannot work: NVSHMEM takes only devices with \"%.100s\" in their names.",
            prefix);
        rm_check_remedy(context,
                        "For NVSHMEM or DeepEP, set NVSHMEM_HCA_PREFIX to the start of the "
                        "rails' names.");
    } else {
        check_ibgda_doorbell(context, asked);
    }
}

const struct rm_check_row rm_gpudirect_checks[] = {
    { RM_ID_GPUDIRECT, check_gpudirect },
    { RM_ID_ACS, check_acs },
    { RM_ID_IOMMU, check_iommu },
    { RM_ID_IBGDA, check_ibgda },
    { 0 },
};
