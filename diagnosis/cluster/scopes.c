/* Which tests pass through each port, host, rail and switch. */

#include "base/alloc.h"
#include "diagnosis/cluster/cluster_internal.h"
#include "topologies/fabric.h"

int rm_scope_member(const struct rm_cluster_context *context, enum rm_scope scope,
                    const struct rm_test *test, int end)
{
    int port = test->ends[end], other = test->ends[!end];
    int leaf = context->ports[port].leaf, other_leaf = context->ports[other].leaf;
    bool climbs = leaf >= 0 && other_leaf >= 0 && leaf != other_leaf;

    switch (scope) {
    case RM_SCOPE_PORT:
        return port;
    case RM_SCOPE_SENDER:
        return end == 0 ? port : -1;
    case RM_SCOPE_RECEIVER:
        return end == 1 ? port : -1;
    case RM_SCOPE_HOST:
        return rm_host_of(context, port);
    case RM_SCOPE_RAIL:
        return rm_rail_of(context, port);
    case RM_SCOPE_LEAF:
        return leaf;
    case RM_SCOPE_RAIL_SPINE:
        return climbs ? rm_rail_of(context, port) : -1;
    case RM_SCOPE_UPLINK:
        return climbs ? leaf : -1;
    case RM_SCOPE_SPINE:
        return climbs ? 0 : -1;
    default:
        return rm_rail_of(context, port) != rm_rail_of(context, other) ? 0 : -1;
    }
}

static size_t member_count(const struct rm_cluster_context *context, enum rm_scope scope)
{
    if (scope <= RM_SCOPE_RECEIVER)
        return context->port_count;
    if (scope == RM_SCOPE_HOST)
        return context->hosts.count;
    if (scope == RM_SCOPE_RAIL || scope == RM_SCOPE_RAIL_SPINE)
        return context->rails.count;
    if (scope == RM_SCOPE_LEAF || scope == RM_SCOPE_UPLINK)
        return context->fabric ? context->fabric->switch_count : 0;
    return 1;
}

/* Increments the slot of each test's members. With `items`, stores the test at that slot first. */
static void visit(const struct rm_cluster_context *context, enum rm_scope scope, int *slots,
                  int *items)
{
    for (size_t i = 0; i < context->test_count; i++) {
        int members[] = { rm_scope_member(context, scope, &context->tests[i], 0),
                          rm_scope_member(context, scope, &context->tests[i], 1) };

        for (int end = 0; end < 1 + (members[0] != members[1]); end++) {
            if (members[end] < 0)
                continue;
            if (items)
                items[slots[members[end]]] = (int)i;
            slots[members[end]]++;
        }
    }
}

void rm_scopes_index(struct rm_cluster_context *context)
{
    for (enum rm_scope scope = 0; scope < RM_SCOPE_COUNT; scope++) {
        struct rm_test_index *index = &context->by[scope];

        /* A counting sort. The offsets of 2 and 1 leave starts[i] at member i's first test. */
        index->count = member_count(context, scope);
        index->starts = rm_alloc(index->count + 2, sizeof(int));
        visit(context, scope, index->starts + 2, NULL);
        for (size_t i = 2; i < index->count + 2; i++)
            index->starts[i] += index->starts[i - 1];
        index->items = rm_alloc((size_t)index->starts[index->count + 1], sizeof(int));
        visit(context, scope, index->starts + 1, index->items);
    }
}
