/* The user's choices of how ports are set up and requests are posted. */
#pragma once

#include "base/options.h"

enum { RM_MAX_SERVICE_LEVEL = 15, RM_MAX_TRAFFIC_CLASS = 255 };

enum rm_connect { RM_CONNECT_MPI, RM_CONNECT_RDMACM };
enum rm_post { RM_POST_DIRECT, RM_POST_CALLS, RM_POST_LIST };
enum rm_gpu_access { RM_GPU_AUTO, RM_GPU_DMABUF, RM_GPU_PEERMEM, RM_GPU_STAGED };

/* Fill it with rm_options_preset or rm_options_parse: some defaults are not zero. */
struct rm_engine_options {
    enum rm_connect connect;
    int port;                         /* 0 for every port */
    int gid_index;                    /* -1 to choose */
    const char *pkey;                 /* its value, such as "0x8001"; NULL to choose */
    int mtu;                          /* an enum ibv_mtu; 0 for the smaller of the two ports' */
    int service_level, traffic_class; /* -1 to use NCCL's setting */
    enum rm_gpu_access gpu_access;
    enum rm_post post;
    double stall_timeout_s;
    bool no_verify;
};

extern const struct rm_option rm_engine_option_table[];

/* The longest wait for a peer. The kernel repeats a lost rdmacm message only after 4 to 6 s. */
static inline double rm_engine_patience_s(const struct rm_engine_options *options)
{
    return options->stall_timeout_s * (options->connect == RM_CONNECT_RDMACM ? 3 : 1);
}

/* Takes an unset service level and traffic class from this host's NCCL settings, if it has them. */
void rm_engine_options_follow_nccl(struct rm_engine_options *options);
