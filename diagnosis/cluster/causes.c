/*
 * Finds the fewest steady faults that explain the slow transfers. A transfer runs at the rate of
 * the slowest part of its path, so one fast transfer clears its whole path. Of the parts that
 * remain, the one that explains the most transfers is blamed first. Redundant causes are dropped.
 */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "diagnosis/cluster/cluster_internal.h"

enum { MOST_PASSES = 3 };

static const struct {
    double may_clear; /* the share of its transfers that may still be fast */
    bool by_load;     /* its rate depends on how many transfers share it */
} traits[RM_SCOPE_COUNT] = {
    [RM_SCOPE_RAIL] = { 0.05 },         [RM_SCOPE_LEAF] = { 0.05 },
    [RM_SCOPE_UPLINK] = { 0.15, true }, [RM_SCOPE_RAIL_SPINE] = { 0.15, true },
    [RM_SCOPE_SPINE] = { 0.15, true },  [RM_SCOPE_BETWEEN_RAILS] = { 0.05, true },
};

struct candidate {
    struct rm_cause cause;
    int explained; /* 0 if it does not fit the results */
    int cleared;
    bool known_fault;
};

/* A binary heap, with the best candidate first. */
struct queue {
    struct candidate *items;
    size_t count;
};

static bool is_better(const struct candidate *a, const struct candidate *b)
{
    if (a->explained != b->explained)
        return a->explained > b->explained;
    if (a->cleared != b->cleared)
        return a->cleared < b->cleared;
    if (a->known_fault != b->known_fault)
        return a->known_fault;
    return a->cause.scope != b->cause.scope ? a->cause.scope < b->cause.scope
                                            : a->cause.index < b->cause.index;
}

static void push(struct queue *queue, struct candidate candidate)
{
    size_t at = queue->count;

    RM_APPEND(queue->items, queue->count)->explained = 0;
    for (; at && is_better(&candidate, &queue->items[(at - 1) / 2]); at = (at - 1) / 2)
        queue->items[at] = queue->items[(at - 1) / 2];
    queue->items[at] = candidate;
}

static struct candidate pop(struct queue *queue)
{
    struct candidate best = queue->items[0], last = queue->items[--queue->count];
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < queue->count; at = child) {
        child +=
            child + 1 < queue->count && is_better(&queue->items[child + 1], &queue->items[child]);
        if (!is_better(&queue->items[child], &last))
            break;
        queue->items[at] = queue->items[child];
    }
    queue->items[at] = last;
    return best;
}

/* The cause's share of the usual rate. Its slowest transfers may have a second fault: skip them. */
static double level_of(const struct rm_cluster_context *context, const struct rm_cause *cause)
{
    struct rm_values low = { 0 }, upper = { 0 };
    const struct rm_test *test;

    RM_EACH_TEST (test, context, cause->scope, cause->index)
        if (rm_is_low(test, context->low_drop))
            rm_values_add(&low, test->share);
    if (!low.count)
        return NAN;

    double top = rm_quantile(low.items, low.count,
                             low.count > 1 ? ceil(0.75 * (low.count - 1)) / (low.count - 1) : 0);

    for (size_t i = 0; i < low.count; i++)
        if (traits[cause->scope].by_load || low.items[i] >= top * (1 - 2 * context->low_drop))
            rm_values_add(&upper, low.items[i]);
    rm_values_clear(&low);
    return rm_values_take_median(&upper);
}

static bool clears(const struct rm_cluster_context *context, const struct rm_cause *cause,
                   const struct rm_test *test)
{
    bool low = rm_is_low(test, context->low_drop);

    /* A transfer that another fault slows still clears the link if it beats the link's level. */
    if (traits[cause->scope].by_load)
        return !low && !test->light &&
               (test->cause == -1 || (test->expected > 0 && test->share > cause->level));
    if (low)
        return test->share > 2 * cause->level;
    return test->share > cause->level * (1 + fmax(4 * context->deviation, context->low_drop));
}

static bool explains(const struct rm_cluster_context *context, const struct rm_cause *cause,
                     const struct rm_test *test)
{
    return traits[cause->scope].by_load ||
           test->share >= cause->level * (1 - 1.5 * context->low_drop);
}

/* Whether some host other than `ignored` takes part in all of the cause's slow transfers. */
static bool depends_on_one_host(const struct rm_cluster_context *context,
                                const struct rm_cause *cause, int ignored)
{
    int common[] = { -1, -1 };
    bool first = true;
    const struct rm_test *test;

    RM_EACH_TEST (test, context, cause->scope, cause->index) {
        int hosts[] = { rm_host_of(context, test->ends[0]), rm_host_of(context, test->ends[1]) };

        if (!rm_is_low(test, context->low_drop))
            continue;
        for (int end = 0; end < 2; end++)
            if (first)
                common[end] = hosts[end] == ignored ? -1 : hosts[end];
            else if (common[end] != hosts[0] && common[end] != hosts[1])
                common[end] = -1;
        first = false;
    }
    return common[0] >= 0 || common[1] >= 0;
}

static bool has_low_test(const struct rm_cluster_context *context, int port)
{
    const struct rm_test *test;

    RM_EACH_TEST (test, context, RM_SCOPE_PORT, port)
        if (rm_is_low(test, context->low_drop))
            return true;
    return false;
}

static bool all_ports_are_low(const struct rm_cluster_context *context, int host)
{
    int rails = (int)context->rails.count, low = 0;

    for (int port = host * rails; port < (host + 1) * rails; port++) {
        if (has_low_test(context, port))
            low++;
        else if (context->by[RM_SCOPE_PORT].starts[port + 1] >
                 context->by[RM_SCOPE_PORT].starts[port])
            return false;
    }
    return low >= 2;
}

/* A path above the leaves or between rails is blamed only if a transfer that avoids it is fast. */
static bool has_fast_bypass(const struct rm_cluster_context *context, const struct rm_cause *cause)
{
    enum rm_scope wider = cause->scope == RM_SCOPE_UPLINK ? RM_SCOPE_LEAF : RM_SCOPE_RAIL;
    bool whole = cause->scope == RM_SCOPE_SPINE || cause->scope == RM_SCOPE_BETWEEN_RAILS;
    int last = whole ? (int)context->rails.count - 1 : cause->index;
    const struct rm_test *test;

    for (int member = whole ? 0 : cause->index; member <= last; member++)
        RM_EACH_TEST (test, context, wider, member)
            if (rm_scope_member(context, cause->scope, test, 0) < 0 &&
                test->share >= test->expected * (1 - context->low_drop) && test->expected > 0)
                return true;
    return false;
}

/* A cause wider than a port is accepted only if no single port or host explains as much. */
static bool is_distinct(const struct rm_cluster_context *context, const struct rm_cause *cause)
{
    if (cause->scope == RM_SCOPE_PORT)
        return true;
    if (cause->scope == RM_SCOPE_HOST)
        return all_ports_are_low(context, cause->index);
    if (cause->scope <= RM_SCOPE_RECEIVER)
        return !depends_on_one_host(context, cause, rm_host_of(context, cause->index));
    return !depends_on_one_host(context, cause, -1) &&
           (!traits[cause->scope].by_load || has_fast_bypass(context, cause));
}

static bool has_known_fault(const struct rm_cluster_context *context, enum rm_scope scope,
                            int index)
{
    size_t rails = context->rails.count;

    for (size_t rail = 0; scope == RM_SCOPE_HOST && rail < rails; rail++)
        if (context->ports[(size_t)index * rails + rail].known_fault)
            return true;
    return scope <= RM_SCOPE_RECEIVER && context->ports[index].known_fault;
}

static struct candidate score(const struct rm_cluster_context *context, enum rm_scope scope,
                              int index)
{
    struct candidate candidate = { .cause = { scope, index, .alternative = -1 } };
    const struct rm_cause *cause = &candidate.cause;
    const struct rm_test *test;
    double loss = 0, informative = 0;

    if (isnan(candidate.cause.level = level_of(context, cause)))
        return candidate;
    RM_EACH_TEST (test, context, scope, index) {
        bool low = rm_is_low(test, context->low_drop);

        if (clears(context, cause, test)) {
            candidate.cleared++;
        } else if (low ? explains(context, cause, test)
                       : test->expected * (1 - context->low_drop) > cause->level &&
                             !traits[scope].by_load && !test->cross) {
            candidate.explained += low;
            loss += 1 - test->share / test->expected;
            informative++;
        }
    }

    double needed = fmax(context->least_drop,
                         fmin(RM_SURE_DEVIATIONS * context->deviation / sqrt(informative), 0.9));

    if (candidate.cleared > traits[scope].may_clear * (informative + candidate.cleared) ||
        !(loss / informative >= needed) || !is_distinct(context, cause))
        candidate.explained = 0;
    candidate.known_fault = has_known_fault(context, scope, index);
    return candidate;
}

int rm_cause_add(struct rm_cluster_context *context, struct rm_cause cause)
{
    int number = (int)context->cause_count, rails = (int)context->rails.count;

    *RM_APPEND(context->causes, context->cause_count) = cause;
    if (cause.scope <= RM_SCOPE_RECEIVER)
        context->ports[cause.index].cause = number;
    for (int rail = 0; cause.scope == RM_SCOPE_HOST && rail < rails; rail++)
        if (context->ports[cause.index * rails + rail].cause < 0)
            context->ports[cause.index * rails + rail].cause = number;
    return number;
}

static void accept(struct rm_cluster_context *context, const struct rm_cause *cause)
{
    int number = rm_cause_add(context, *cause);
    struct rm_test *test;

    RM_EACH_TEST (test, context, cause->scope, cause->index) {
        bool by_load = traits[cause->scope].by_load;

        if (test->cross ||
            (by_load ? !rm_is_low(test, context->low_drop) : clears(context, cause, test)))
            continue;
        if (test->cause == -1 && explains(context, cause, test))
            test->cause = number;
        test->expected = by_load ? 0 : fmin(test->expected, cause->level);
    }
}

/* Accepting a cause changes the other candidates' scores, so each is scored again in its turn. */
static void take_causes(struct rm_cluster_context *context)
{
    struct queue queue = { 0 };

    for (enum rm_scope scope = 0; scope < RM_SCOPE_COUNT; scope++) {
        for (int index = 0; index < (int)context->by[scope].count; index++) {
            struct candidate candidate = score(context, scope, index);

            if (candidate.explained)
                push(&queue, candidate);
        }
    }
    while (queue.count) {
        struct candidate earlier = pop(&queue);
        struct candidate now = score(context, earlier.cause.scope, earlier.cause.index);

        if (now.explained >= earlier.explained)
            accept(context, &now.cause);
        else if (now.explained)
            push(&queue, now);
    }
    free(queue.items);
}

/* Another cause than `number`, at either end of the test, that explains the test; or -1. */
static int other_cause(const struct rm_cluster_context *context, const struct rm_test *test,
                       int number)
{
    for (int end = 0; end < 2; end++) {
        int other = context->ports[test->ends[end]].cause;
        const struct rm_cause *cause = other < 0 ? NULL : &context->causes[other];

        if (cause && other != number && !cause->dropped &&
            rm_scope_member(context, cause->scope, test, end) == cause->index &&
            explains(context, cause, test))
            return other;
    }
    return -1;
}

/* A healthy port looks bad if all of its partners are bad. Drops it once they are blamed. */
static void drop_if_redundant(struct rm_cluster_context *context, int number)
{
    struct rm_cause *cause = &context->causes[number];
    struct rm_test *test;

    if (cause->scope > RM_SCOPE_HOST)
        return;
    RM_EACH_TEST (test, context, cause->scope, cause->index)
        if (test->cause == number && other_cause(context, test, number) < 0)
            return;
    cause->dropped = true;
    RM_EACH_TEST (test, context, cause->scope, cause->index) {
        if (test->cause == number)
            test->cause = other_cause(context, test, number);
        for (int end = 0; end < 2; end++)
            if (context->ports[test->ends[end]].cause == number)
                context->ports[test->ends[end]].cause = -1;
    }
}

/* The far end that is common to all the tests that only this cause explains; or -1. */
static int sole_partner(const struct rm_cluster_context *context, int number)
{
    const struct rm_cause *cause = &context->causes[number];
    const struct rm_test *test;
    int partner = -1;

    RM_EACH_TEST (test, context, cause->scope, cause->index) {
        /* A result within the noise needs no explanation. */
        if (test->cause != number || test->share >= 1 - context->low_drop ||
            other_cause(context, test, number) >= 0)
            continue;

        int far = rm_scope_member(context, cause->scope, test,
                                  rm_scope_member(context, cause->scope, test, 0) == cause->index);

        if (far < 0 || far == cause->index || (partner >= 0 && far != partner))
            return -1;
        partner = far;
    }
    return partner;
}

void rm_cause_find_alternative(struct rm_cluster_context *context, int number)
{
    struct rm_cause *cause = &context->causes[number], alternative = *cause;
    const struct rm_test *test;

    if (cause->dropped || has_known_fault(context, cause->scope, cause->index) ||
        (alternative.index = sole_partner(context, number)) < 0)
        return;
    RM_EACH_TEST (test, context, alternative.scope, alternative.index)
        if (test->cause != number && !cause->erratic && clears(context, &alternative, test))
            return;
    cause->alternative = alternative.index;
}

void rm_find_steady_causes(struct rm_cluster_context *context)
{
    for (size_t pass = 0, known = SIZE_MAX; pass < MOST_PASSES && known != context->cause_count;
         pass++) {
        known = context->cause_count;
        take_causes(context);
    }
    for (int number = 0; number < (int)context->cause_count; number++)
        drop_if_redundant(context, number);
    for (int number = 0; number < (int)context->cause_count; number++)
        rm_cause_find_alternative(context, number);
}
