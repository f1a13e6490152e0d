/* Which GPUs this process can use, and how CUDA numbers them. */
#include "base/text.h"
#include "diagnosis/doctor/doctor_internal.h"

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
        rm_check_unknown(context, "No driver was found for the %zu GPU%s on the PCI bus.",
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

const struct rm_check_row rm_gpu_checks[] = {
    { RM_ID_GPU_VISIBLE, check_visible },
    { RM_ID_GPU_ORDER, check_order },
    { 0 },
};
