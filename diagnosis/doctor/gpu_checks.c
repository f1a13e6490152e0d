/* What a host with GPUs needs, above all for GPUDirect RDMA. */
#include "base/text.h"
#include "diagnosis/doctor/doctor_internal.h"

static bool has_hardware_rail(const struct rm_doctor_context *context)
{
    for (size_t i = 0; i < context->host->nic_count; i++)
        if (context->host->nics[i].role == RM_ROLE_FABRIC && !context->host->nics[i].software)
            return true;
    return false;
}

static void check_visible(struct rm_doctor_context *context)
{
    const struct rm_host *host = context->host;
    size_t visible = 0;

    for (size_t i = 0; i < host->gpu_count; i++)
        visible += !host->gpus[i].hidden;
    if (rm_findings_have(&host->warnings, RM_ID_GPU_VISIBILITY_UNKNOWN))
        rm_check_unknown(context, "The UUIDs in CUDA_VISIBLE_DEVICES could not be looked up.");
    else if (!context->facts->gpu_driver && !host->gpus[0].uuid &&
             context->facts->gpu_dmabuf == RM_UNSEEN)
        rm_check_unknown(context, "No driver is seen for the %zu GPU%s on the PCI bus.",
                         host->gpu_count, rm_plural(host->gpu_count));
    else
        rm_check_say(context, visible ? RM_SEVERITY_PASS : RM_SEVERITY_WARN,
                     "This process can use %zu of %zu GPU%s.", visible, host->gpu_count,
                     rm_plural(host->gpu_count));
}

static void check_order(struct rm_doctor_context *context)
{
    if (rm_findings_have(&context->host->warnings, RM_ID_GPU_ORDER_UNKNOWN))
        rm_check_warn(context,
                      "The GPUs differ, so CUDA may number them differently from nvidia-smi.");
    else if (rm_text_equal(rm_check_setting(context, "CUDA_DEVICE_ORDER"), "PCI_BUS_ID"))
        rm_check_pass(context, "CUDA numbers the GPUs in PCI order.");
    else
        rm_check_pass(context, "The GPUs are identical, so CUDA numbers them in PCI order.");
}

static void check_mig(struct rm_doctor_context *context)
{
    const struct rm_host *host = context->host;

    for (size_t i = 0; i < host->gpu_count; i++) {
        const struct rm_gpu *gpu = &host->gpus[i];

        if (gpu->hidden || (gpu->slot.pci_id && !rm_text_starts(gpu->slot.pci_id, "10de:")))
            continue;
        context->subject = rm_names_keepf(&context->doctor->checks.strings, "GPU%zu", i);
        if (gpu->mig) {
            rm_check_warn(context, "MIG is on, and its slices have no NVLink to other GPUs.");
        } else if (gpu->mig_known) {
            rm_check_pass(context, "MIG is off.");
        } else {
            rm_check_unknown(context, "NVML does not answer, so MIG cannot be seen.");
            rm_check_remedy(context,
                            "Install the driver's libnvidia-ml.so.1; give a container --gpus all.");
        }
    }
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
    else if (gpu == RM_NO || nic == RM_NO)
        rm_check_fail(context,
                      "No peer-memory module is loaded and the %s driver lacks dma-buf, so GPU "
                      "traffic is staged through host memory.",
                      gpu == RM_NO ? "GPU" : "RDMA");
    else
        rm_check_unknown(context,
                         "No peer-memory module is loaded, and dma-buf could not be tried.");
}

/* In a VM, reports the setting as unknown, because only the hypervisor can see or change it. */
static bool leaves_it_to_hypervisor(struct rm_doctor_context *context, const char *what)
{
    if (!context->facts->virtual_machine)
        return false;
    rm_check_unknown(context, "The hypervisor sets %s, and does not show it.", what);
    rm_check_remedy(context, "Measure GPUDirect with `railmap-probe bandwidth`.");
    return true;
}

static void check_acs(struct rm_doctor_context *context)
{
    if (!context->rails)
        return;
    if (context->facts->acs == RM_YES) {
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
    if (iommu == RM_IOMMU_TRANSLATING)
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

const struct rm_check_row rm_gpu_checks[] = {
    { RM_ID_GPU_VISIBLE, check_visible },
    { RM_ID_GPU_ORDER, check_order },
    { RM_ID_MIG, check_mig },
    { RM_ID_GPUDIRECT, check_gpudirect },
    { RM_ID_ACS, check_acs },
    { RM_ID_IOMMU, check_iommu },
    { 0 },
};
