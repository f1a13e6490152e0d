/* Random noise and dips in simulated results. */
#include <math.h>

#include "probes/engine/simulator/simulator_internal.h"

/* A transfer that fills its link is steadier: it has this share of the deviation. */
static const double full_link_share = 0.4;
static const double least_dip = 0.05, most_dip = 0.5;

bool rm_sim_happens(struct rm_sim_cluster *cluster, double share)
{
    return share > 0 && rm_random_uniform(&cluster->random) < share;
}

double rm_sim_noisy(struct rm_sim_cluster *cluster, double rate, double ceiling)
{
    double room = log(ceiling / rate);
    double deviation = fmin(cluster->noise, fmax(room / 2, full_link_share * cluster->noise));
    double change = deviation * rm_random_normal(&cluster->random);

    /* Reflecting at the ceiling, unlike clipping, leaves no two results equal. */
    return rate * exp(fmin(change, 2 * room - change));
}

double rm_sim_left_by_dip(struct rm_sim_cluster *cluster)
{
    if (!rm_sim_happens(cluster, cluster->dips))
        return 1;
    return 1 - least_dip - (most_dip - least_dip) * rm_random_uniform(&cluster->random);
}
