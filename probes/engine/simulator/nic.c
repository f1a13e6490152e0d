/*
 * A NIC modelled on the ConnectX-7 figures of Baydamirli and others (arXiv:2610.01380,
 * section 4.3.3). Its rate falls with the QP count along a Weibull curve. The fitter does not try
 * that shape, so a rehearsal does not overstate how well it fits.
 */
#include <math.h>

#include "probes/engine/simulator/simulator_internal.h"

static const double peak_msgs_per_s = 242e6, two_way_share = 0.63, qp_msgs_per_s = 25e6;
static const double fall_scale_qps = 2400, fall_shape = 4, fall_floor = 0.22;
static const double gpu_fall_scale_qps = 2750; /* keeps 0.82 at 1,984 QPs and 0.42 at 2,976 */
static const double burst_that_halves_the_loss = 300;

/* These give 6.6 M msg/s for a thread that posts singly, and 28.6 M in chains of 16. */
static const double post_ns = 27.2, doorbell_ns = 124.3, far_thread_cost = 1.3;
static const double gpu_chain_ns = 6000.0 / 128; /* a block posts a round of 128 chains */

static const double packet_bytes = 4096, header_bytes = 49;
static const double unstated_gbps = 100, software_bytes_per_s = 25e6, software_msgs_per_s = 1e4;
static const double pcie_efficiency = 0.87;

double rm_sim_link_bytes_per_s(const struct rm_nic *nic)
{
    if (nic->software)
        return software_bytes_per_s;
    return (nic->gbps > 0 ? nic->gbps : unstated_gbps) * 1e9 / 8;
}

double rm_sim_wire_overhead(int64_t size_bytes)
{
    double size = (double)size_bytes;

    return 1 + ceil(size / packet_bytes) * header_bytes / size;
}

double rm_sim_posting_msgs_per_s(const struct rm_load *load, int threads, bool far)
{
    double each_ns = (post_ns + doorbell_ns / fmax(load->burst, 1)) * (far ? far_thread_cost : 1);

    if (load->poster == RM_POSTER_GPU)
        each_ns = gpu_chain_ns / fmax(load->burst, 1);
    return fmin(threads * 1e9 / each_ns, load->qps * qp_msgs_per_s);
}

double rm_sim_nic_msgs_per_s(const struct rm_nic *nic, bool both_ways, bool gpu_posts,
                             int active_qps, int burst)
{
    if (nic->software)
        return software_msgs_per_s;
    if (!both_ways)
        return peak_msgs_per_s;

    double scale_qps = gpu_posts ? gpu_fall_scale_qps : fall_scale_qps;
    double kept = fall_floor + (1 - fall_floor) * exp(-pow(active_qps / scale_qps, fall_shape));
    double stall = (1 / kept - 1) / (1 + (burst - 1) / burst_that_halves_the_loss);

    return peak_msgs_per_s * two_way_share / (1 + stall);
}

double rm_simulator_knee_qps(double kept)
{
    double exponent = -log((kept - fall_floor) / (1 - fall_floor));

    return fall_scale_qps * pow(exponent, 1 / fall_shape);
}

double rm_sim_pcie_bytes_per_s(const struct rm_slot *slot)
{
    double bytes_per_s = rm_slot_bytes_per_s(slot);

    return bytes_per_s > 0 ? bytes_per_s * pcie_efficiency : INFINITY;
}
