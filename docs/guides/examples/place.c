/* Plans a job of 16 nodes with librailmap, and prints its first rank and its QP budget. */
#include <railmap/plan.h>
#include <stdio.h>

int main(void)
{
    struct railmap_error err;
    struct railmap_topology *host = NULL;
    struct railmap_model *model = NULL;
    struct railmap_job *job = NULL;
    struct railmap_plan *plan = NULL;

    if ((host = railmap_topology_load("azure-ndv5", &err)) &&
        (model = railmap_model_published(&err)) && (job = railmap_job_create(0, &err)) &&
        railmap_job_set(job, "nodes", "16", &err) == 0 &&
        (plan = railmap_plan_create(host, model, job, &err))) {
        printf("rank 0: GPU %d, %s, CPUs %s\n", railmap_plan_rank_gpu(plan, 0),
               railmap_topology_nic_name(host, railmap_plan_rank_nic(plan, 0, 0)),
               railmap_plan_rank_cpus(plan, 0));
        printf("%lld active QPs on a NIC: %s\n",
               (long long)railmap_plan_qps_per_nic(plan, RAILMAP_QPS_ACTIVE),
               railmap_plan_verdict(plan) == RAILMAP_VERDICT_OK ? "ok" : "not ok");
    } else {
        fprintf(stderr, "%s\n", err.message);
    }
    railmap_plan_destroy(plan);
    railmap_job_destroy(job);
    railmap_model_destroy(model);
    railmap_topology_destroy(host);
    return err.status;
}
