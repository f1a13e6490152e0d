#include "campaign/guard.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/units.h"

struct guard {
    struct rm_testbed testbed; /* shares the inner one's hosts */
    struct rm_testbed *inner;
    const struct rm_control *control;
    bool *was_silent;
};

static struct rm_testbed *enter(struct rm_testbed *testbed)
{
    struct guard *guard = (struct guard *)testbed;

    for (size_t i = 0; i < testbed->host_count; i++)
        guard->was_silent[i] = testbed->hosts[i].silent;
    return guard->inner;
}

static bool leave(struct rm_testbed *testbed, bool succeeded, struct rm_error *err)
{
    const struct guard *guard = (struct guard *)testbed;

    if (!rm_control_interrupted(guard->control))
        return succeeded;
    for (size_t i = 0; i < testbed->host_count; i++)
        testbed->hosts[i].silent = guard->was_silent[i];
    return rm_fail(err, "it was stopped");
}

static bool run(struct rm_testbed *testbed, struct rm_flow *flows, size_t count,
                struct rm_error *err)
{
    struct rm_testbed *inner = enter(testbed);

    return leave(testbed, inner->ops->run(inner, flows, count, err), err);
}

static bool release(struct rm_testbed *testbed, struct rm_error *err)
{
    struct rm_testbed *inner = enter(testbed);

    return leave(testbed, inner->ops->release(inner, err), err);
}

static bool run_copies(struct rm_testbed *testbed, struct rm_copy *copies, size_t count,
                       struct rm_error *err)
{
    struct rm_testbed *inner = enter(testbed);

    return leave(testbed, inner->ops->copy(inner, copies, count, err), err);
}

static bool read_counters(struct rm_testbed *testbed, struct rm_counters **by_host,
                          struct rm_error *err)
{
    struct rm_testbed *inner = enter(testbed);

    return leave(testbed, inner->ops->count(inner, by_host, err), err);
}

static double clock_s(const struct rm_testbed *testbed)
{
    return rm_now_s() - rm_control_started_s(((const struct guard *)testbed)->control);
}

static void destroy(struct rm_testbed *testbed)
{
    struct guard *guard = (struct guard *)testbed;

    guard->inner->ops->destroy(guard->inner);
    free(guard->was_silent);
    free(guard);
}

static const struct rm_testbed_ops guard_ops = {
    .run = run,
    .release = release,
    .copy = run_copies,
    .count = read_counters,
    .clock_s = clock_s,
    .destroy = destroy,
};

struct rm_testbed *rm_guard_testbed(struct rm_testbed *inner, const struct rm_control *control)
{
    struct guard *guard = rm_alloc(1, sizeof(*guard));

    *guard = (struct guard){ *inner, inner, control, rm_alloc(inner->host_count, sizeof(bool)) };
    guard->testbed.ops = &guard_ops;
    return &guard->testbed;
}
