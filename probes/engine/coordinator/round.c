/* One exchange with the hosts, under a deadline that follows from the work. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "probes/engine/coordinator/coordinator_internal.h"

/* An agent gives up when its budget is spent, and then has this long to answer. */
static const double GRACE_S = 5, GRACE_PER_HOST_S = 0.002;

void rm_round_begin(struct rm_round *round, struct rm_coordinator *coordinator, const char *step)
{
    size_t count = coordinator->testbed.host_count;

    *round = (struct rm_round){ .coordinator = coordinator,
                                .step = step,
                                .requests = rm_alloc(count, sizeof(json_t *)),
                                .answers = rm_alloc(count, sizeof(json_t *)),
                                .work_s = rm_alloc(count, sizeof(double)) };
}

size_t rm_round_add(struct rm_round *round, size_t host, json_t *item, double work_s)
{
    if (round->coordinator->testbed.hosts[host].silent) {
        json_decref(item);
        return 0;
    }
    if (!round->requests[host]) {
        round->requests[host] = json_pack("{s:s, s:[]}", "do", round->step, "items");
        round->asked++;
    }

    json_t *items = json_object_get(round->requests[host], "items");
    size_t index = json_array_size(items);

    if (item)
        json_array_append_new(items, item);
    round->work_s[host] += work_s;
    return index;
}

void rm_round_exchange(struct rm_round *round, double base_s)
{
    struct rm_testbed *testbed = &round->coordinator->testbed;
    double budget_s = base_s;

    if (!round->asked)
        return;

    /* All hosts get the same budget, because each may have to wait for its slowest peer. */
    for (size_t host = 0; host < testbed->host_count; host++)
        budget_s = fmax(budget_s, base_s + round->work_s[host]);
    for (size_t host = 0; host < testbed->host_count; host++) {
        if (round->requests[host])
            json_object_set_new(round->requests[host], "budget_s", json_real(budget_s));
    }
    round->coordinator->transport->exchange(round->coordinator->transport, round->requests,
                                            round->answers,
                                            budget_s + GRACE_S + GRACE_PER_HOST_S * round->asked);
    for (size_t host = 0; host < testbed->host_count; host++) {
        if (round->requests[host] && !round->answers[host] &&
            !round->coordinator->transport->interrupted)
            testbed->hosts[host].silent = true;
    }
}

json_t *rm_round_item(const struct rm_round *round, size_t host, size_t index)
{
    return json_array_get(json_object_get(round->answers[host], "items"), index);
}

void rm_round_end(struct rm_round *round)
{
    for (size_t host = 0; host < round->coordinator->testbed.host_count; host++) {
        json_decref(round->requests[host]);
        json_decref(round->answers[host]);
    }
    free(round->requests);
    free(round->answers);
    free(round->work_s);
}

bool rm_coordinator_completed(const struct rm_coordinator *coordinator, struct rm_error *err)
{
    return !coordinator->transport->interrupted || rm_fail(err, "it was stopped");
}
