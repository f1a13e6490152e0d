#include "findings/kinds.h"

#include "base/text.h"

/* Text that several rows share. */
#define LINK "%h: sudo mlxlink -d %n --show_module --show_counters --show_eye"
#define STATE "%h: rdma link show"
#define DOCTOR "%h: railmap doctor"
#define SWITCHES "sudo ibdiagnet --get_phy_info"
#define THIRD_HOST "mpirun -H %s,A_GOOD_HOST railmap-probe pairs --all-pairs"
#define AGAIN "mpirun -H %s railmap-probe pairs --soak 2m"

#define ONE_OF_TWO "One of them is at fault, or the path between them; nothing else tested either."
#define ROUTE                                                                                      \
    "A bad cable between switches on their route, congestion, or a port that dropped once."
#define BISECT                                                                                     \
    "Run `railmap doctor` inside the job, and `mpirun railmap-probe campaign` on its hosts."
#define SMALLER "Give more hosts, or choose smaller degrees."
#define MEASURE                                                                                    \
    "Measure this cluster with `mpirun railmap-probe campaign`, and pass its fitted.json to "      \
    "--model."

const char *const rm_severity_names[] = { "pass", "unknown", "warn", "fail", NULL };

const struct rm_finding_kind rm_finding_kinds[RM_ID_COUNT] = {
#define KIND(constant, name, level, ...) { name, RM_SEVERITY_##level, __VA_ARGS__ },
    [RM_ID_NONE] = { "" },
#include "findings/kinds.def"
};

enum rm_finding_id rm_finding_id_named(const char *id)
{
    for (enum rm_finding_id kind = RM_ID_NONE; kind < RM_ID_COUNT; kind++)
        if (rm_text_equal(rm_finding_kinds[kind].id, id))
            return kind;
    return RM_ID_NONE;
}
