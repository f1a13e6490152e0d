/* The steps of a flow at one host. Each end has its own thread, so none waits for another. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "probes/engine/agent/agent_internal.h"
#include "probes/engine/cores.h"

struct task {
    struct rm_agent *agent;
    const json_t *item;
    const struct rm_deadlines *deadlines;
    struct rm_end_slot *slot; /* NULL if there is nothing to do */
    void (*perform)(struct task *task);
    hwloc_const_bitmap_t *cores;
    double margin_s;

    pthread_t thread;
    bool started;
    struct rm_result result;
    struct rm_flow_failure failure;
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
    struct task *task = argument;

    /* Queues are allocated on the NUMA node of the thread that creates them. */
    rm_thread_bind(rm_cores_of_node(task->agent->host, task->slot->request.cpu_numa));
    task->perform(task);
    return NULL;
}

static struct task *make_tasks(struct rm_agent *agent, const json_t *items,
                               const struct rm_deadlines *deadlines)
{
    struct task *tasks = rm_alloc(json_array_size(items), sizeof(*tasks));

    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);

        tasks[i] = (struct task){ .agent = agent,
                                  .item = item,
                                  .deadlines = deadlines,
                                  .slot = find_slot(agent, item),
                                  .result = rm_result_blank() };
    }
    return tasks;
}

static void start(struct task *task, void (*perform)(struct task *task))
{
    int cause;

    task->perform = perform;
    if (!task->slot)
        rm_flow_failure_set(&task->failure, RM_FLOW_UNAVAILABLE,
                            "the request is malformed. Run the same railmap build on every host.");
    else if ((cause = pthread_create(&task->thread, NULL, perform_on_node, task)))
        rm_flow_failure_set(&task->failure, RM_FLOW_UNAVAILABLE,
                            "start a thread: %s. Raise the limit on processes.", strerror(cause));
    else
        task->started = true;
}

/* Frees the tasks, and returns their results. */
static json_t *perform_all(struct task *tasks, size_t count, void (*perform)(struct task *task))
{
    json_t *results = json_array();

    for (size_t i = 0; i < count; i++)
        start(&tasks[i], perform);
    for (size_t i = 0; i < count; i++) {
        if (tasks[i].started)
            pthread_join(tasks[i].thread, NULL);

        json_t *result = rm_result_to_json(tasks[i].result, &tasks[i].failure);

        if (tasks[i].connection_info)
            json_object_set_new(result, "connection_info", tasks[i].connection_info);
        json_array_append_new(results, result);
        free(tasks[i].cores);
    }
    free(tasks);
    return results;
}

static bool open_slot(struct task *task)
{
    const struct rm_host *host = task->agent->host;
    struct rm_end_slot *slot = task->slot;
    const struct rm_end_request *request = &slot->request;
    int cores = rm_cores_count(host, request->cpu_numa);

    if (cores == 0 && request->posts)
        return rm_flow_fail(&task->failure, UNAVAILABLE,
                            "this job step has no core on NUMA node %d. Ask the scheduler for the "
                            "whole host.",
                            request->cpu_numa);
    slot->endpoint = rm_endpoint_create(task->agent->engine, &host->nics[request->nic], request,
                                        RM_MAX(RM_MIN(request->threads, cores), 1), &task->failure);
    return slot->endpoint;
}

static void prepare(struct task *task)
{
    struct rm_end_slot *slot = task->slot;
    struct rm_memory_location location;

    if (rm_memory_location_find(task->agent->host, slot->request.memory, &location,
                                &task->failure.err) &&
        (slot->endpoint || open_slot(task)))
        task->connection_info = rm_endpoint_prepare(slot->endpoint, &slot->request, &location,
                                                    task->deadlines, &task->result, &task->failure);
    slot->threads = task->result.threads;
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
    struct task *tasks = make_tasks(agent, items, deadlines);
    struct rm_end_slot *slots = rm_alloc(count, sizeof(*slots));

    for (size_t i = 0; i < count; i++) {
        struct rm_end_slot *kept = tasks[i].slot;

        tasks[i].slot = NULL;
        if (!read_request(agent, tasks[i].item, &slots[i].request))
            continue;
        tasks[i].slot = &slots[i];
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
    return perform_all(tasks, count, prepare);
}

static void connect_end(struct task *task)
{
    rm_endpoint_connect(task->slot->endpoint, json_object_get(task->item, "peer"), task->deadlines,
                        &task->failure);
}

json_t *rm_agent_connect(struct rm_agent *agent, const json_t *request,
                         const struct rm_deadlines *deadlines)
{
    const json_t *items = json_object_get(request, "items");

    return perform_all(make_tasks(agent, items, deadlines), json_array_size(items), connect_end);
}

static void run_end(struct task *task)
{
    rm_endpoint_run(task->slot->endpoint, json_object_get(task->item, "peer"), task->cores,
                    task->margin_s, task->deadlines, &task->result, &task->failure);
}

json_t *rm_agent_run(struct rm_agent *agent, const json_t *request,
                     const struct rm_deadlines *deadlines)
{
    const json_t *items = json_object_get(request, "items");
    struct task *tasks = make_tasks(agent, items, deadlines);
    int *uses = rm_alloc(agent->host->core_count, sizeof(*uses));

    for (size_t i = 0; i < json_array_size(items); i++) {
        const struct rm_end_slot *slot = tasks[i].slot;

        if (!slot || slot->threads <= 0) {
            tasks[i].slot = NULL;
            continue;
        }
        tasks[i].margin_s = json_number_value(json_object_get(tasks[i].item, "margin_s"));
        tasks[i].cores = rm_alloc(slot->threads, sizeof(*tasks[i].cores));
        for (int thread = 0; thread < slot->threads; thread++)
            tasks[i].cores[thread] = rm_cores_take(agent->host, slot->request.cpu_numa, uses);
    }
    free(uses);
    return perform_all(tasks, json_array_size(items), run_end);
}

/* A failed flow is closed at once, to stop the NIC from retransmitting its requests. */
static void finish_end(struct task *task)
{
    if (json_is_true(json_object_get(task->item, "close")))
        close_slot(task->slot);
    else
        rm_endpoint_verify(task->slot->endpoint, &task->failure);
}

json_t *rm_agent_finish(struct rm_agent *agent, const json_t *request,
                        const struct rm_deadlines *deadlines)
{
    const json_t *items = json_object_get(request, "items");

    return perform_all(make_tasks(agent, items, deadlines), json_array_size(items), finish_end);
}
