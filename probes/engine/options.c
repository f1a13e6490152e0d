#include "probes/engine/options.h"

#include <stdlib.h>

#include "topologies/nccl_conf.h"

#define OPTION(name, kind, member) RM_OPTION(name, kind, struct rm_engine_options, member)

static const char *const connect_names[] = { "mpi", "rdmacm", NULL };
static const char *const mtu_names[] = { "auto", "256", "512", "1024", "2048", "4096", NULL };
static const char *const access_names[] = { "auto", "dmabuf", "peermem", "staged", NULL };
static const char *const post_names[] = { "direct", "calls", "list", NULL };

const struct rm_option rm_engine_option_table[] = {
    { OPTION("connect", CHOICE, connect), .choices = connect_names, .preset = "mpi",
      .help = "Exchange addresses over MPI, or connect through librdmacm, which needs an IP "
              "address on each port." },
    { OPTION("port", INT, port), .value = "N", .min = 1, .max = 255,
      .help = "Use only this port of each device." },
    { OPTION("gid-index", INT, gid_index), .value = "N", .preset = "-1", .min = -1, .max = 255,
      .help = "Use this GID, on InfiniBand too, where it adds a GRH. -1 prefers RoCE v2, then a "
              "routable address, then IPv4." },
    { OPTION("pkey", TEXT, pkey), .value = "KEY",
      .help = "Use this InfiniBand partition, such as 0x8001, instead of the first with full "
              "membership." },
    { OPTION("mtu", CHOICE, mtu), .choices = mtu_names, .preset = "auto",
      .help = "The path MTU; auto is the smaller of the two ports'." },
    { OPTION("sl", INT, service_level), .value = "N", .preset = "-1", .min = -1,
      .max = RM_MAX_SERVICE_LEVEL,
      .help = "The service level, which may select adaptive routing. -1 takes NCCL_IB_SL, or 0." },
    { OPTION("traffic-class", INT, traffic_class), .value = "N", .preset = "-1", .min = -1,
      .max = RM_MAX_TRAFFIC_CLASS,
      .help = "The traffic class on RoCE. -1 takes NCCL_IB_TC, or 0." },
    { OPTION("gpu-access", CHOICE, gpu_access), .choices = access_names, .preset = "auto",
      .help = "How the NIC reaches GPU memory; auto tries data-direct where the port has it, "
              "then dmabuf, peermem and staged." },
    { OPTION("post", CHOICE, post), .choices = post_names, .preset = "direct",
      .help =
          "How to post on mlx5. direct: msgrate and shard write the NIC's queues themselves, and "
          "other probes use calls. calls: ibv_wr_*. list: ibv_post_send, as on other devices." },
    { OPTION("stall-timeout", TIME, stall_timeout_s), .value = "TIME", .preset = "6s", .min = 0.01,
      .max = 3600,
      .help = "Call a path dead when nothing completes for this long. The NIC retransmits "
              "several times within it." },
    { OPTION("no-verify", FLAG, no_verify), .help = "Do not compare the delivered bytes." },
    { NULL },
};

static void follow(int *option, const struct rm_variables *nccl, const char *variable, long max)
{
    const char *text = rm_variables_get(nccl, variable);
    long value = text && *text ? strtol(text, NULL, 0) : -1;

    if (*option < 0 && value >= 0 && value <= max)
        *option = (int)value;
}

/* Jobs use NCCL's settings, and class 0 is often a lossy or throttled queue. */
void rm_engine_options_follow_nccl(struct rm_engine_options *options)
{
    struct rm_variables nccl = { 0 };

    rm_nccl_settings(&nccl);
    follow(&options->service_level, &nccl, "NCCL_IB_SL", RM_MAX_SERVICE_LEVEL);
    follow(&options->traffic_class, &nccl, "NCCL_IB_TC", RM_MAX_TRAFFIC_CLASS);
    rm_variables_clear(&nccl);
}
