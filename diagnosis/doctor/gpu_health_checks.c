/* What NVML reports of each GPU that this process can use. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "diagnosis/doctor/doctor_internal.h"

enum { BOARD_GPUS = 8, BRIDGED_LINKS = 12, EXPORT_MODEL_LINKS = 8 };

static void say_unanswered(struct rm_doctor_context *context, const char *what)
{
    rm_check_unknown(context, "NVML does not answer, so %s cannot be checked.", what);
    rm_check_remedy(context,
                    "Install the driver's libnvidia-ml.so.1; give a container --gpus all.");
}

static void check_lost(struct rm_doctor_context *context)
{
    if (context->health->lost)
        rm_check_fail(context, "The driver has lost this GPU, or needs it to be reset.");
}

static void check_mig(struct rm_doctor_context *context)
{
    if (context->gpu->mig)
        rm_check_warn(context, "MIG is on, and its slices have no NVLink to other GPUs.");
    else if (context->gpu->mig_known)
        rm_check_pass(context, "MIG is off.");
    else
        say_unanswered(context, "MIG");
}

static bool is_named(const struct rm_gpu *gpu, const char *const *words)
{
    for (; gpu->model && *words; words++)
        if (strcasestr(gpu->model, *words))
            return true;
    return false;
}

/* A card's links need a bridge, which is optional, and an H100 card uses only 12 of its 18. */
static bool is_card(const struct rm_gpu *gpu)
{
    return is_named(gpu, (const char *const[]){ "PCIe", "NVL", "RTX", "Quadro", "TITAN", "A30",
                                                "A40", "Active", NULL });
}

static bool is_module(const struct rm_gpu *gpu)
{
    return is_named(gpu,
                    (const char *const[]){ "SXM", "HBM", "H20", "H800", "B200", "B300", NULL });
}

/* What the GPUs of one model have, apart from those that MIG has taken off NVLink. */
struct peers {
    int most_links;
    bool switched, any_mig;
};

static struct peers survey_peers(const struct rm_doctor_context *context)
{
    struct peers peers = { 0 };

    for (size_t i = 0; i < context->host->gpu_count; i++) {
        const struct rm_gpu *gpu = &context->host->gpus[i];

        peers.any_mig |= gpu->mig;
        if (gpu->mig || !rm_text_equal(gpu->model, context->gpu->model))
            continue;
        peers.most_links = RM_MAX(peers.most_links, context->facts->gpus[i].links_up);
        peers.switched |= context->facts->gpus[i].switched;
    }
    return peers;
}

/* Without an NVSwitch to show what the design is, a link may be down because it leads nowhere. */
static void judge_direct_links(struct rm_doctor_context *context, struct peers peers, int all)
{
    int up = context->health->links_up;
    size_t gpus = context->host->gpu_count;
    /* A VM with part of a board has no links to the rest. */
    bool whole = !context->facts->virtual_machine || gpus >= BOARD_GPUS;
    enum rm_severity status = whole && !peers.any_mig ? RM_SEVERITY_FAIL : RM_SEVERITY_UNKNOWN;

    if (!up && (gpus == 1 || is_card(context->gpu)))
        rm_check_pass(context, "No NVLink joins it to another GPU, and it needs none.");
    else if (up < peers.most_links)
        rm_check_say(context, status, "%d NVLinks are up, but another GPU has %d.", up,
                     peers.most_links);
    else if (up == all || (is_card(context->gpu) && up == BRIDGED_LINKS))
        rm_check_pass(context, "%d NVLinks are up.", up);
    else if (is_card(context->gpu))
        rm_check_warn(context, "Only %d NVLinks are up: a bridge is missing or badly seated.", up);
    else
        rm_check_say(context, is_module(context->gpu) ? status : RM_SEVERITY_UNKNOWN,
                     "%d of its %d NVLinks are down.", all - up, all);
}

static void check_nvlinks(struct rm_doctor_context *context)
{
    const struct rm_gpu_health *health = context->health;
    struct peers peers = survey_peers(context);
    int up = health->links_up, all = RM_MAX(up + health->links_down, peers.most_links);

    if (context->gpu->mig || (health->links_known && !all))
        return;

    /* The A800 and H800 are sold with some of their links off. */
    if (up == EXPORT_MODEL_LINKS && is_named(context->gpu, (const char *const[]){ "800", NULL }))
        all = up;
    if (!health->links_known)
        say_unanswered(context, "NVLinks");
    else if (!peers.switched)
        judge_direct_links(context, peers, all);
    else if (up < all)
        rm_check_fail(context, "%d of its %d NVLinks are down.", all - up, all);
    else
        rm_check_pass(context, "%d NVLinks are up.", up);
}

static void check_ecc(struct rm_doctor_context *context)
{
    const struct rm_gpu_health *health = context->health;

    if (health->remap_failed == RM_YES) {
        rm_check_fail(context, "A bad row of its memory could not be remapped.");
        rm_check_remedy(context, "Replace the GPU.");
    } else if (health->uncorrected_errors > 0) {
        rm_check_fail(context,
                      "Its memory has had %.0f uncorrected error%s since the driver loaded.",
                      health->uncorrected_errors, health->uncorrected_errors > 1 ? "s" : "");
    } else if (health->remap_pending) {
        rm_check_fail(context, "A bad row of its memory will not be remapped until a reset.");
    } else if (!health->answers) {
        say_unanswered(context, "memory errors");
    } else if (health->uncorrected_errors != 0 || health->remap_failed == RM_UNSEEN) {
        rm_check_unknown(context, "NVML does not report its %s.",
                         health->uncorrected_errors != 0 ? "memory errors" : "remapped rows");
        rm_check_remedy(context, "If the GPU has ECC, turn it on with `nvidia-smi -e 1`.");
    } else {
        rm_check_pass(context, "Its memory has had no uncorrected error since the driver loaded.");
    }
}

static void check_throttle(struct rm_doctor_context *context)
{
    static const char *const causes[] = {
        [RM_THROTTLE_HARDWARE] = "heat or a surge in its power draw",
        [RM_THROTTLE_HARDWARE_HEAT] = "heat",
        [RM_THROTTLE_POWER_BRAKE] = "the power supply's brake signal",
    };
    enum rm_throttle throttle = context->health->throttle;

    if (throttle == RM_THROTTLE_UNSEEN)
        say_unanswered(context, "throttling");
    else if (throttle == RM_THROTTLE_NONE)
        rm_check_pass(context, "It is not throttled by heat or a power fault.");
    else if (throttle == RM_THROTTLE_HEAT)
        rm_check_warn(context, "The driver has lowered its clocks because of heat.");
    else
        rm_check_fail(context, "The hardware has cut its clocks by half or more, because of %s.",
                      causes[throttle]);
}

const struct rm_check_row rm_gpu_health_checks[] = {
    { RM_ID_GPU_LOST, check_lost },         { RM_ID_MIG, check_mig },
    { RM_ID_NVLINK, check_nvlinks },        { RM_ID_GPU_ECC, check_ecc },
    { RM_ID_GPU_THROTTLE, check_throttle }, { 0 },
};
