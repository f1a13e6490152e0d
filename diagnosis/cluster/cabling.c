/* Finds swapped cables, and rails that are not joined. */
#include <stdlib.h>

#include "base/alloc.h"
#include "diagnosis/cluster/cluster_internal.h"
#include "topologies/fabric.h"

enum { LEAST_PORTS_OF_A_RAIL_LEAF = 4 };

/* If a port is slow to its own rail and fast to exactly one other, returns that rail; else -1. */
static int reached_rail(const struct rm_cluster_context *context, int port, int *partner)
{
    int own = rm_rail_of(context, port), reached = -1, misses = 0;
    const struct rm_test *test;

    RM_EACH_TEST (test, &context->ports[port].tests) {
        int far = rm_other_end(test, port), rail = rm_rail_of(context, far);
        bool fast = !test->bad;

        if (rm_host_of(context, far) == rm_host_of(context, port))
            continue;
        if (fast && (rail == own || (reached >= 0 && rail != reached)))
            return -1;
        misses += rail == own;
        if (fast) {
            reached = rail;
            *partner = far;
        }
    }
    return misses ? reached : -1;
}

static void mark_explained(struct rm_cluster_context *context, int port)
{
    struct rm_test *test;

    RM_EACH_TEST (test, &context->ports[port].tests)
        test->explained |= test->slow;
}

static bool has_one_partner(const struct rm_cluster_context *context, int port, int host)
{
    const struct rm_test *test;

    RM_EACH_TEST (test, &context->ports[port].tests) {
        int far = rm_host_of(context, rm_other_end(test, port));

        if (far != host && far != rm_host_of(context, port))
            return false;
    }
    return true;
}

static void describe_swap(struct rm_cluster_context *context, int port, int twin, int partner)
{
    struct rm_port_name one = rm_context_port_name(context, port);
    struct rm_port_name other = rm_context_port_name(context, twin);
    const char *far = rm_context_port_name(context, partner).host;
    struct rm_finding *finding;
    int unused;

    if (reached_rail(context, partner, &unused) != rm_rail_of(context, port) ||
        !has_one_partner(context, port, rm_host_of(context, partner))) {
        finding =
            rm_cluster_report(context, RM_ID_SWAPPED_CABLES, one.host, one.nic,
                              "%s %s is cabled to the rail of %s.", one.host, one.nic, other.nic);
    } else if (port < twin && port < partner) {
        finding = rm_cluster_report(context, RM_ID_SWAPPED_CABLES, NULL, NULL,
                                    "The cables of %s and %s are swapped on %s or on %s: these "
                                    "results do not show which.",
                                    one.nic, other.nic, one.host, far);
        rm_finding_suspect(finding, one);
        rm_finding_suspect(finding, other);
        rm_finding_suspect(finding, (struct rm_port_name){ far, one.nic });
        rm_finding_suspect(finding, (struct rm_port_name){ far, other.nic });
    } else {
        return;
    }
    finding->evidence =
        RM_TEXT(context, "%s does not reach its own rail, but reaches %s %s at full rate.", one.nic,
                far, other.nic);
}

static void find_by_traffic(struct rm_cluster_context *context)
{
    for (int port = 0; port < (int)context->port_count; port++) {
        int partner = -1, unused, own = rm_rail_of(context, port);
        int rail = reached_rail(context, port, &partner), twin = port - own + rail;

        if (rail < 0 || reached_rail(context, twin, &unused) < 0)
            continue;
        describe_swap(context, port, twin, partner);
        mark_explained(context, port);
    }
}

struct leaf_vote {
    int rail, lead, ports, votes;
};

/* If a spine joins the rails, swapped cables still work, and only the fabric file shows them. */
static void find_by_fabric(struct rm_cluster_context *context)
{
    struct leaf_vote *leaves = rm_alloc(context->fabric->switch_count, sizeof(*leaves));

    /* Three passes: find a leaf's majority rail (Boyer-Moore), count it, report the rest. */
    for (int pass = 0; pass < 3; pass++) {
        for (int port = 0; port < (int)context->port_count; port++) {
            int own = context->ports[port].leaf, rail = rm_rail_of(context, port);
            int at = own < 0 ? -1 : context->leaves[own].index;
            struct leaf_vote *leaf = at < 0 ? NULL : &leaves[at];
            struct rm_port_name name = rm_context_port_name(context, port);

            if (leaf && pass == 0) {
                leaf->rail = leaf->lead ? leaf->rail : rail;
                leaf->lead += leaf->rail == rail ? 1 : -1;
                leaf->ports++;
            } else if (leaf && pass == 1) {
                leaf->votes += leaf->rail == rail;
            } else if (leaf && leaf->rail != rail && leaf->ports >= LEAST_PORTS_OF_A_RAIL_LEAF &&
                       leaf->votes * 4 >= leaf->ports * 3) {
                const char *rail_name = context->diagnosis->rails[leaf->rail];

                rm_cluster_report(context, RM_ID_SWAPPED_CABLES, name.host, name.nic,
                                  "%s %s is cabled to the rail of %s.", name.host, name.nic,
                                  rail_name)
                    ->evidence = RM_TEXT(context,
                                         "The fabric puts it on %s, where %d of %d "
                                         "ports are %s.",
                                         context->fabric->switches[at].name, leaf->votes,
                                         leaf->ports, rail_name);
            }
        }
    }
    free(leaves);
}

/* Rails that are not joined, or only by a narrow path, are a design and not a fault. */
static void find_separate_rails(struct rm_cluster_context *context)
{
    struct rm_test *test;

    RM_SELECT(&context->chosen, test, &context->tests, test->between_rails && test->witness);

    struct rm_evidence evidence = rm_evidence_of(context, &context->chosen);

    if (!evidence.slow || evidence.slow < (1 - RM_CALM_SHARE) * evidence.tests)
        return;
    rm_warn(&context->diagnosis->warnings, RM_ID_RAILS_APART,
            "The path from one rail to another %s.", rm_state_of(context, &evidence));
    RM_EACH_TEST (test, &context->tests)
        test->explained |= test->between_rails && test->slow;
}

void rm_find_bad_cabling(struct rm_cluster_context *context)
{
    find_by_traffic(context);
    find_separate_rails(context);
    if (context->fabric)
        find_by_fabric(context);
    rm_clear_ports(context);
}
