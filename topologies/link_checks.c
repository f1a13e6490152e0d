/*
 * A PCIe link is reported if it is below a floor, or carries under 30% of the fastest link of a
 * similar device. C2C GPUs, data-direct ports and links that carry their port's rate are exempt.
 */
#include "topologies/link_checks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "topologies/cpu_list.h"
#include "topologies/gpu_kinds.h"

/* No pair in a direct mesh of mixed widths has this many NVLinks. */
enum { SWITCHED_LINKS = 6, BOARD_GPUS = 8, GPU_BITS = 64 };

/* PCIe 3 x4 is below the first, which holds for any device. PCIe 3 x16 is above the second. */
static const double least_bytes_per_s = 4.5e9, least_recent_bytes_per_s = 12e9;

static void correct(struct rm_host *host, double *value, double least, double most,
                    const char *what, const char *unit)
{
    double stated = *value;

    if (!(stated > 0 && (stated < least || stated > most)))
        return;
    for (int step = 0; step < 3 && *value > most; step++)
        *value /= 1000;
    if (stated < least)
        *value *= 1000;
    if (*value < least || *value > most)
        *value = NAN;
    rm_warn_with(&host->warnings, RM_ID_TOPOLOGY_INCONSISTENT,
                 "Check its unit: NCCL's XML takes Mb/s for ports and GT/s for links.",
                 "The topology gives %s of %.10g %s, which no device has. It is taken as %s.", what,
                 stated, unit,
                 isnan(*value) ? "unknown" : rm_names_keepf(&host->strings, "%g %s", *value, unit));
}

static void correct_slot(struct rm_host *host, struct rm_slot *slot)
{
    correct(host, &slot->gt_per_s, 2.5, 128, "a PCIe speed", "GT/s");
    correct(host, &slot->max_gt_per_s, 2.5, 128, "a PCIe speed", "GT/s");
}

void rm_correct_units(struct rm_host *host)
{
    for (size_t i = 0; i < host->gpu_count; i++)
        correct_slot(host, &host->gpus[i].slot);
    for (size_t i = 0; i < host->bridge_count; i++)
        correct_slot(host, &host->bridges[i].slot);
    for (size_t i = 0; i < host->nic_count; i++) {
        correct_slot(host, &host->nics[i].slot);
        if (!host->nics[i].software)
            correct(host, &host->nics[i].gbps, 1, 3200, "a port rate", "Gb/s");
    }
}

struct gpu_links {
    int widest, total, peers;
};

static void warn_of_gpus(uint64_t gpus, const char *where, const char *fault,
                         struct rm_findings *warnings)
{
    char *names = rm_gpu_list_text(gpus);

    if (gpus)
        rm_warn_with(warnings, RM_ID_NVLINK,
                     "Run `nvidia-smi nvlink --status` (or `amd-smi xgmi`), and check the fabric "
                     "manager or the bridges.",
                     "%s%s %s %s.", where, names, gpus & (gpus - 1) ? "have" : "has", fault);
    free(names);
}

/*
 * Bridged pairs, a display GPU and the part of a mesh that a container sees all have unequal links
 * and are healthy, so each rule needs a pattern that only a switch or a whole board gives.
 */
void rm_check_nvlinks(const struct rm_host *host, const char *where, struct rm_findings *warnings)
{
    struct gpu_links links[GPU_BITS] = { 0 }, best = { 0 };
    int count = (int)RM_MIN(host->gpu_count, GPU_BITS), narrowest = UINT8_MAX;
    int linked = 0, whole = 0, least_peers = count;
    uint64_t off = 0, narrow = 0, short_of = 0;

    for (int gpu = 0; gpu < count; gpu++) {
        for (int other = 0; other < count; other++) {
            int width = host->gpus[gpu].nvlinks[other];

            links[gpu].widest = RM_MAX(links[gpu].widest, width);
            links[gpu].total += width;
            links[gpu].peers += width > 0;
            narrowest = width ? RM_MIN(narrowest, width) : narrowest;
        }
        best = links[gpu].total > best.total ? links[gpu] : best;
        linked += links[gpu].peers > 0;
        least_peers = links[gpu].peers ? RM_MIN(least_peers, links[gpu].peers) : least_peers;
    }
    for (int gpu = 0; gpu < count; gpu++) {
        const struct rm_gpu *device = &host->gpus[gpu];
        uint64_t bit = (uint64_t)(!device->mig && !device->hidden) << gpu;

        whole += links[gpu].total == best.total;
        off |= links[gpu].peers ? 0 : bit;
        narrow |= links[gpu].peers && links[gpu].widest < best.widest ? bit : 0;
        short_of |= links[gpu].peers && links[gpu].total < best.total ? bit : 0;
    }

    bool all_to_all = least_peers == linked - 1 && 2 * narrowest > best.widest;
    const struct rm_gpu_kind *kind = count ? rm_gpu_kind_of(host->gpus[0].model) : NULL;
    bool is_board = count % BOARD_GPUS == 0 && best.peers > 1;

    if ((least_peers == linked - 1 && linked >= (best.widest > SWITCHED_LINKS ? 3 : 5)) ||
        (linked == count - 1 && (is_board || (count == 4 && all_to_all && best.widest >= 4))))
        warn_of_gpus(off, where, "no NVLink or XGMI link to the other GPUs, which are linked",
                     warnings);
    if (!linked && count >= 4 && host->nvlinks_known && kind && kind->usual_nvlink > 0)
        warn_of_gpus(off, where, "no NVLink, though boards of this model have it", warnings);
    if (narrow && best.widest >= SWITCHED_LINKS)
        warn_of_gpus(narrow, where,
                     rm_names_keepf(&warnings->strings,
                                    "fewer NVLinks than the %d of the other GPUs", best.widest),
                     warnings);
    else if (all_to_all || (is_board && !off && 2 * whole > count))
        warn_of_gpus(short_of, where, "fewer NVLink or XGMI links than the other GPUs", warnings);
}

/* A PCIe link that data crosses. Links with the same `kind` should be alike. */
struct link {
    const struct rm_slot *slot;
    const char *name, *kind;
    double bytes_per_s, least_bytes_per_s;
};

static double least_for(const char *model)
{
    static const char *const recent[] = { "A100",       "H100",        "H200", "H800", "B200",
                                          "sm_90",      "sm_100",      "MI2",  "MI3",  "ConnectX-7",
                                          "ConnectX-8", "BlueField-3", NULL };

    for (const char *const *name = recent; model && *name; name++)
        if (strstr(model, *name))
            return least_recent_bytes_per_s;
    return least_bytes_per_s;
}

/* A Grace reaches its GPU by C2C, and a POWER9 by NVLink beside two lanes of PCIe. */
static bool uses_pcie(const struct rm_gpu *gpu)
{
    const char *model = rm_or_empty(gpu->model);

    return !rm_gpu_has_c2c(gpu) && !((strstr(model, "V100") || strstr(model, "sm_70")) &&
                                     (gpu->slot.lanes == 2 || gpu->slot.max_lanes == 2));
}

struct below {
    int gpus, rails, bridges;
};

static struct link bridge_link(struct rm_host *host, const struct rm_slot *slot, struct below below)
{
    struct link link = {
        slot, rm_names_keepf(&host->strings, "switch %s", slot->pci ? slot->pci : "(no address)"),
        rm_names_keepf(&host->strings, "%d %d %d", below.gpus, below.rails, below.bridges),
        rm_slot_bytes_per_s(slot), least_bytes_per_s
    };
    struct rm_slot busy = *slot;

    /* The switch inside an AMD GPU slows down with it, and hwloc records only that speed. */
    busy.gt_per_s = busy.stated_bytes_per_s = NAN;
    if (!below.rails && below.gpus == 1)
        link.bytes_per_s = rm_slot_bytes_per_s(&busy);
    else if (!below.rails && isnan(rm_slot_bytes_per_s(&busy)))
        link.least_bytes_per_s /= 2; /* a POWER9 has four lanes above two GPUs */
    return link;
}

static size_t gather_links(struct rm_host *host, struct link *links)
{
    struct below *below = rm_alloc(host->bridge_count, sizeof(*below));
    size_t count = 0;

    for (size_t i = 0; i < host->gpu_count; i++) {
        const struct rm_gpu *gpu = &host->gpus[i];

        if (!uses_pcie(gpu))
            continue;
        links[count++] =
            (struct link){ &gpu->slot, rm_names_keepf(&host->strings, "GPU %zu", i),
                           rm_names_keepf(&host->strings, "GPU %s", rm_or_empty(gpu->model)),
                           rm_slot_bytes_per_s(&gpu->slot), least_for(gpu->model) };
        if (gpu->slot.bridge >= 0)
            below[gpu->slot.bridge].gpus++;
    }
    for (size_t i = 0; i < host->nic_count; i++) {
        const struct rm_nic *nic = &host->nics[i];
        double bytes_per_s = rm_slot_bytes_per_s(&nic->slot);

        if (nic->role != RM_ROLE_FABRIC || nic->data_direct || nic->software)
            continue;
        if (!(bytes_per_s >= nic->gbps * 1e9 / 8))
            links[count++] =
                (struct link){ &nic->slot, rm_host_nic_label(host, i),
                               rm_names_keepf(&host->strings, "NIC %s", rm_or_empty(nic->model)),
                               bytes_per_s, least_for(nic->model) };
        if (nic->slot.bridge >= 0)
            below[nic->slot.bridge].rails++;
    }
    for (size_t i = host->bridge_count; i--;) {
        const struct rm_slot *slot = &host->bridges[i].slot;

        if (below[i].gpus || below[i].rails)
            links[count++] = bridge_link(host, slot, below[i]);
        if (slot->bridge >= 0) {
            below[slot->bridge].gpus += below[i].gpus;
            below[slot->bridge].rails += below[i].rails;
            below[slot->bridge].bridges += below[i].bridges + 1;
        }
    }
    free(below);
    return count;
}

static int lanes_of(const struct rm_slot *slot)
{
    return slot->lanes > 0 ? slot->lanes : slot->max_lanes;
}

void rm_check_pcie_links(struct rm_host *host)
{
    struct link *links =
        rm_alloc(host->gpu_count + host->nic_count + host->bridge_count, sizeof(*links));
    size_t count = gather_links(host, links);
    bool *said = rm_alloc(count, sizeof(*said));

    for (size_t i = 0; i < count; i++) {
        const struct link *link = &links[i];
        double fastest = 0;
        size_t alike = 0;

        for (size_t k = 0; !said[i] && k < count; k++)
            if (links[k].kind == link->kind)
                fastest = fmax(fastest, links[k].bytes_per_s);
        if (said[i] || !(link->bytes_per_s < fmax(link->least_bytes_per_s, 0.3 * fastest)))
            continue;
        for (size_t k = i + 1; k < count; k++) {
            if (links[k].kind == link->kind && links[k].bytes_per_s == link->bytes_per_s) {
                said[k] = true;
                alike++;
            }
        }

        int lanes = lanes_of(link->slot);
        double speed = link->slot->gt_per_s > 0 ? link->slot->gt_per_s : link->slot->max_gt_per_s;

        rm_warn_with(
            &host->warnings, lanes > 0 && lanes < 8 ? RM_ID_PCIE_WIDTH : RM_ID_PCIE_SPEED,
            "Run `railmap doctor` on the host, and reseat the device if its link trained down. If "
            "the file is wrong, as it may be for a VM, correct it.",
            "The PCIe link of %.80s%s carries only %s%s, far less than such a device needs.",
            link->name, alike ? rm_names_keepf(&host->strings, " (and of %zu more)", alike) : "",
            rm_show_bandwidth(link->bytes_per_s).text,
            lanes > 0 && speed > 0
                ? rm_names_keepf(&host->strings, " (x%d at %g GT/s)", lanes, speed)
                : "");
    }
    free(said);
    free(links);
}
