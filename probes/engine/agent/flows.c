/* The steps of a flow at one host. Each end has its own thread, so none waits for another. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "probes/engine/agent/agent_internal.h"
#include "probes/engine/cores.h"

/* One item of a request, and the thread that serves it. */
struct job {
    struct rm_agent *agent;
    const json_t *item;
    struct rm_end_slot *slot; /* NULL if there is nothing to do */
    void (*perform)(struct job *job);
    hwloc_const_bitmap_t *cores;
    double margin_s;

    pthread_t thread;
    bool started;
    struct rm_task task;
    json_t *connection_info;
};

static struct rm_end_slot *find_slot(const struct rm_agent *agent, const json_t *item)
{
    int64_t end = rm_json_get_count(item, "end");

    for (size_t i = 0; i < agent->slot_count; i++) {
        if (agent->slots[i].request.end == end && agent->slots[i].endpoint)
            return &agent->slots[i];
    }
    return NULL;
}

static void close_slot(struct rm_end_slot *slot)
{
    rm_endpoint_destroy(slot->endpoint);
    slot->endpoint = NULL;
}

static void *perform_on_node(void *argument)
{
    struct job *job = argument;

    /* Queues are allocated on the NUMA node of the thread that creates them. */
    rm_thread_bind(rm_cores_of_node(job->agent->host, job->slot->request.cpu_numa));
    job->perform(job);
    return NULL;
}

static struct job *make_jobs(struct rm_agent *agent, const json_t *items,
                             const struct rm_deadlines *deadlines)
{
    struct job *jobs = rm_alloc(json_array_size(items), sizeof(*jobs));

    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);

        jobs[i] = (struct job){ .agent = agent,
                                .item = item,
                                .slot = find_slot(agent, item),
                                .task = rm_task_begin(deadlines) };
    }
    return jobs;
}

static void start(struct job *job, void (*perform)(struct job *job))
{
    int cause;

    job->perform = perform;
    if (!job->slot)
        rm_failure_set(&job->task.failure, RM_FLOW_UNAVAILABLE,
                       "the request is malformed. Run the same railmap build on every host.");
    else if ((cause = pthread_create(&job->thread, NULL, perform_on_node, job)))
        rm_failure_set(&job->task.failure, RM_FLOW_UNAVAILABLE,
                       "start a thread: %s. Raise the limit on processes.", strerror(cause));
    else
        job->started = true;
}

/* Frees the jobs, and returns their results. */
static json_t *perform_all(struct job *jobs, size_t count, void (*perform)(struct job *job))
{
    json_t *results = json_array();

    for (size_t i = 0; i < count; i++)
        start(&jobs[i], perform);
    for (size_t i = 0; i < count; i++) {
        if (jobs[i].started)
            pthread_join(jobs[i].thread, NULL);

        json_t *result = rm_task_to_json(&jobs[i].task);

        if (jobs[i].connection_info)
            json_object_set_new(result, "connection_info", jobs[i].connection_info);
        json_array_append_new(results, result);
        free(jobs[i].cores);
    }
    free(jobs);
    return results;
}

static bool open_slot(struct job *job)
{
    const struct rm_host *host = job->agent->host;
    struct rm_end_slot *slot = job->slot;
    const struct rm_end_request *request = &slot->request;
    int cores = rm_cores_count(host, request->cpu_numa);

    if (cores == 0 && request->posts)
        return rm_flow_fail(&job->task.failure, UNAVAILABLE,
                            "this job step has no core on NUMA node %d. Ask the scheduler for the "
                            "whole host.",
                            request->cpu_numa);
    slot->endpoint =
        rm_endpoint_create(job->agent->engine, &host->nics[request->nic], request,
                           RM_MAX(RM_MIN(request->threads, cores), 1), &job->task.failure);
    if (!slot->endpoint || !rm_endpoint_is_direct(slot->endpoint))
        return slot->endpoint;
    job->task.result.posting = RM_POSTING_DIRECT;
    return rm_agent_test_direct(job->agent, request, &job->task);
}

static void prepare(struct job *job)
{
    struct rm_end_slot *slot = job->slot;
    const struct rm_host *host = job->agent->host;
    const struct rm_nic *nic = &host->nics[slot->request.nic];
    struct rm_place memory = slot->request.memory;
    struct rm_place gpu = { RM_MEMORY_GPU, slot->request.poster_gpu };
    struct rm_memory_location location, poster = { 0 };

    if ((slot->request.poster != RM_POSTER_GPU ||
         rm_memory_location_find(host, gpu, &poster, &job->task.failure.err)) &&
        rm_memory_location_find(host, memory, &location, &job->task.failure.err) &&
        (slot->endpoint || open_slot(job))) {
        location.data_direct = rm_place_is_data_direct(host, memory, (size_t)slot->request.nic);
        job->connection_info =
            rm_endpoint_prepare(slot->endpoint, &slot->request, &location, poster.pci, &job->task);
    }
    if (nic->data_direct && !nic->dma.pci)
        job->task.result.message =
            "libmlx5 does not name the port's DMA function. Use rdma-core 54 "
            "or later, and Linux 6.12 or DOCA.";
    slot->threads = job->task.result.threads;
}

static bool read_request(const struct rm_agent *agent, const json_t *item,
                         struct rm_end_request *request)
{
    return rm_fields_read(item, request, rm_end_request_fields, NULL, NULL) && request->nic >= 0 &&
           (size_t)request->nic < agent->host->nic_count && request->size_bytes > 0 &&
           request->qps > 0 && request->open_qps >= request->qps && request->connected_qps >= 0 &&
           request->burst > 0 && request->threads > 0;
}

json_t *rm_agent_prepare(struct rm_agent *agent, const json_t *request,
                         const struct rm_deadlines *deadlines)
{
    const json_t *items = json_object_get(request, "items");
    size_t count = json_array_size(items);
    struct job *jobs = make_jobs(agent, items, deadlines);
    struct rm_end_slot *slots = rm_alloc(count, sizeof(*slots));

    for (size_t i = 0; i < count; i++) {
        struct rm_end_slot *kept = jobs[i].slot;

        jobs[i].slot = NULL;
        if (!read_request(agent, jobs[i].item, &slots[i].request))
            continue;
        jobs[i].slot = &slots[i];
        if (kept) {
            slots[i].endpoint = kept->endpoint;
            kept->endpoint = NULL;
        }
    }

    /* Ends that are not reused are closed first, to free their QPs and locked memory. */
    for (size_t i = 0; i < agent->slot_count; i++)
        close_slot(&agent->slots[i]);
    free(agent->slots);
    agent->slots = slots;
    agent->slot_count = count;
    return perform_all(jobs, count, prepare);
}

static void connect_end(struct job *job)
{
    rm_endpoint_connect(job->slot->endpoint, json_object_get(job->item, "peer"), &job->task);
}

json_t *rm_agent_connect(struct rm_agent *agent, const json_t *request,
                         const struct rm_deadlines *deadlines)
{
    const json_t *items = json_object_get(request, "items");

    return perform_all(make_jobs(agent, items, deadlines), json_array_size(items), connect_end);
}

static void run_end(struct job *job)
{
    rm_endpoint_run(job->slot->endpoint, json_object_get(job->item, "peer"), job->cores,
                    job->margin_s, &job->task);
}

json_t *rm_agent_run(struct rm_agent *agent, const json_t *request,
                     const struct rm_deadlines *deadlines)
{
    const json_t *items = json_object_get(request, "items");
    struct job *jobs = make_jobs(agent, items, deadlines);
    int *uses = rm_alloc(agent->host->core_count, sizeof(*uses));

    for (size_t i = 0; i < json_array_size(items); i++) {
        const struct rm_end_slot *slot = jobs[i].slot;

        if (!slot || slot->threads <= 0) {
            jobs[i].slot = NULL;
            continue;
        }
        jobs[i].margin_s = json_number_value(json_object_get(jobs[i].item, "margin_s"));
        jobs[i].cores = rm_alloc(slot->threads, sizeof(*jobs[i].cores));
        for (int thread = 0; thread < slot->threads; thread++)
            jobs[i].cores[thread] = rm_cores_take(agent->host, slot->request.cpu_numa, uses);
    }
    free(uses);
    return perform_all(jobs, json_array_size(items), run_end);
}

/* A failed flow is closed at once, to stop the NIC from retransmitting its requests. */
static void finish_end(struct job *job)
{
    if (json_is_true(json_object_get(job->item, "close")))
        close_slot(job->slot);
    else
        rm_endpoint_verify(job->slot->endpoint, &job->task.failure);
}

json_t *rm_agent_finish(struct rm_agent *agent, const json_t *request,
                        const struct rm_deadlines *deadlines)
{
    const json_t *items = json_object_get(request, "items");

    return perform_all(make_jobs(agent, items, deadlines), json_array_size(items), finish_end);
}
