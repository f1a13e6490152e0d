#include "diagnosis/cluster/kinds.h"

#include <string.h>

#include "base/alloc.h"
#include "model/groups.h"

#define LINK "%h: sudo mlxlink -d %n --show_module --show_counters --show_eye"
#define STATE "%h: rdma link show"
#define DOCTOR "%h: railmap doctor"
#define SWITCHES "sudo ibdiagnet --get_phy_info"
#define THIRD_HOST "mpirun -H %s,A_GOOD_HOST railmap-probe pairs --all-pairs"
#define AGAIN "mpirun -H %s railmap-probe pairs --soak 2m"

#define ONE_OF_TWO "One of them is at fault, or the way between them; nothing else tested either."
#define ROUTE                                                                                      \
    "A bad cable between switches on their route, congestion, or a port that dropped once."

static const struct rm_finding_kind kinds[] = {
    { "missing-nic", RM_HEALTH_DEAD, 1,
      "The card fell off the PCIe bus, or its driver did not load.",
      "%h: lspci -d ::0207; sudo dmesg --level=err" },
    { "wrong-partition", RM_HEALTH_FAULTY, 2,
      "The subnet manager has not put this port into the job's partition.",
      "%h: grep -r . /sys/class/infiniband/%n/ports/1/pkeys" },
    { "wrong-subnet", RM_HEALTH_FAULTY, 2,
      "It is cabled to another fabric, or answers to another subnet manager.", "%h: ibstat %n" },
    { "swapped-cables", RM_HEALTH_FAULTY, 3, "Two cables are in each other's ports.",
      "sudo iblinkinfo" },
    { "data-corrupt", RM_HEALTH_FAULTY, 4, "Bad memory, or errors on the PCIe link.",
      "%h: sudo dmesg --level=err,warn" },
    { "port-down", RM_HEALTH_DEAD, 5, "A loose or broken cable, or a switch port that is off.",
      STATE },
    { "unusable-port", RM_HEALTH_DEAD, 5, "This job may not open the port, or it has no address.",
      DOCTOR },
    { "odd-pcie-link", RM_HEALTH_FAULTY, 6, "The card is badly seated, or its link trained down.",
      DOCTOR },
    { "odd-port-rate", RM_HEALTH_FAULTY, 7,
      "The link came up with fewer lanes or at a lower speed: the wrong cable, or a damaged one.",
      LINK },
    { "no-gpudirect", RM_HEALTH_FAULTY, 8,
      "Neither dma-buf nor nvidia-peermem works here, so GPU data is copied through the host.",
      DOCTOR },
    { "flapping-port", RM_HEALTH_FAULTY, 9, "A loose cable, or a transceiver that is failing.",
      LINK },
    { "dead-port", RM_HEALTH_DEAD, 20,
      "A broken cable or transceiver, a switch port that is off, or a missing route.", LINK },
    { "dead-host", RM_HEALTH_DEAD, 20, "The host is not cabled, or the fabric does not admit it.",
      DOCTOR },
    { "slow-port", RM_HEALTH_SLOW, 21,
      "A dirty or damaged cable or transceiver, or a PCIe link that trained down.", LINK },
    { "slow-host", RM_HEALTH_SLOW, 21,
      "A setting of the whole host (ACS, the IOMMU, power saving), or another job on it.", DOCTOR },

    { "port-errors", RM_HEALTH_FAULTY, 30, "A dirty or damaged cable or transceiver.", LINK },
    { "failed-loopback", RM_HEALTH_DEAD, 31, "The NIC itself, or its way to the memory.", DOCTOR },
    { "slow-loopback", RM_HEALTH_SLOW, 32,
      "No cable is involved: look at the NIC's and the GPU's PCIe links, and at ACS.", DOCTOR },
    { "odd-doctor", RM_HEALTH_FAULTY, 33, "The host is set up unlike the others.", DOCTOR },

    { "odd-firmware", RM_HEALTH_FAULTY, 0, "It missed an update, or the card was replaced.",
      "%h: ibv_devinfo" },
    { "odd-hardware", RM_HEALTH_FAULTY, 0, "A device is missing, or sits in another slot.",
      "%h: railmap show" },
    { "slow-host-to-gpu", RM_HEALTH_FAULTY, 0, "The GPU's PCIe link trained down.", DOCTOR },
    { "slow-gpu-to-gpu", RM_HEALTH_FAULTY, 0, "An NVLink is down.",
      "%h: nvidia-smi nvlink --status" },
    { RM_WRONG_MAP_ID, RM_HEALTH_FAULTY, 0, RM_WRONG_MAP_REMEDY, DOCTOR },

    { "unclear-port", .cause = ONE_OF_TWO, .command = THIRD_HOST },
    { "unclear-host", .cause = ONE_OF_TWO, .command = THIRD_HOST },
    { "failed-pair", .cause = ROUTE, .command = AGAIN },
    { "slow-pair", .cause = ROUTE, .command = AGAIN },
    { "slow-leaf", .cause = "The switch or its uplinks: heat, firmware, or congestion.",
      .command = SWITCHES },
    { "dead-leaf", .cause = "The switch is off, or is cut off.", .command = "sudo ibswitches" },
    { "slow-uplink", .cause = "Some of its cables to the spine are down or slow, or too few.",
      .command = "sudo iblinkinfo --switches-only" },
    { "dead-uplink", .cause = "Its cables to the spine are down, or routes are missing.",
      .command = "sudo iblinkinfo --switches-only" },
    { "slow-spine", .cause = "The spine is oversubscribed or partly down, or routes collide.",
      .command = SWITCHES },
    { "dead-spine", .cause = "The spine is down, or routes are missing.",
      .command = "sudo ibswitches" },
    { "slow-rail", .rank = 21,
      .cause = "That rail's switches, or a slot or setting that all hosts share.",
      .command = SWITCHES },
    { "dead-rail", .cause = "That rail's switches or subnet manager are down, or it is not cabled.",
      .command = "sudo sminfo -C %n" },
    { "uneven-rail",
      .cause = "Congestion, or a weak link between switches; --fabric would place it. Without "
               "adaptive routing, random pairs also collide on a sound fabric: check --sl.",
      .command = SWITCHES },
    { "split-rail", .cause = "The hosts are in different partitions or subnets.",
      .command = "ibstat %n" },
    { "slow-cluster", .rank = 21,
      .cause = "A setting that all hosts share (ACS, the IOMMU, the MTU), or a busy fabric.",
      .command = "railmap doctor" },
    { "loopback-below-mark", .rank = 32, .cause = "ACS, the IOMMU, or a slot that all hosts share.",
      .command = "railmap doctor" },
    { "copy-below-mark", .cause = "A setting or a slot that all hosts share.",
      .command = "railmap doctor" },

    { "silent-host", RM_HEALTH_UNTESTED, 0, "It hung, crashed, or lost its management network.",
      "%h: uptime; sudo dmesg --level=err", true },
    { "doubtful-pair", .cause = ROUTE, .command = AGAIN, .incomplete = true },
    { "doubtful-port", .cause = "A port that is a little slow, or results that are too noisy.",
      .command = "mpirun railmap-probe pairs --repeats 4", .incomplete = true },
    { "untested-ports", .cause = "Their results are missing, or they met only bad partners.",
      .command = "mpirun railmap-probe pairs", .incomplete = true },
    { "no-pair-test", .cause = "The pairs probe did not run.",
      .command = "mpirun railmap-probe pairs", .incomplete = true },
    { "failed-transfers", .command = "mpirun railmap-probe pairs --soak 2m", .incomplete = true },
    { "unfinished", .incomplete = true },
    { "unreadable-record", .incomplete = true },
};

const struct rm_finding_kind *rm_finding_kind(const char *id)
{
    static const struct rm_finding_kind plain = { "", RM_HEALTH_FAULTY, .command = DOCTOR };

    for (size_t i = 0; i < RM_COUNT(kinds); i++)
        if (strcmp(kinds[i].id, id) == 0)
            return &kinds[i];
    return &plain;
}
