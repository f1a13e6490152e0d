#include "tests/unit/unit.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/host_index.h"
#include "base/hostlist.h"
#include "results/run.h"
#include "topologies/fabric.h"

static struct rm_names list(const char *text)
{
    struct rm_names names = { 0 };

    assert_true(rm_hostlist_expand(text, &names, NULL));
    return names;
}

static void two_lists_match_where_only_one_host_fits(void **state)
{
    static const struct {
        const char *some, *others;
        int want[3];
    } cases[] = {
        { "n1,N2.Example.org.,n3.lab", "n3.lab.example.org,n2,n1.example.org", { 2, 1, 0 } },
        { "n1,n10", "n1.,n100", { 0, -1 } },
        { "n1.a", "n1.b", { -1 } },
        { "n1.a", "n1.ab", { -1 } },
        { "n1", "n1.a,n1.b", { -1 } },
        { "n1.a,n1.b", "n1", { -1, -1 } },
        { "n1.b", "n1,n1.a", { -1 } },
        { "n1.b", "n1.a.org,n1.b.org", { 1 } },
        { "n1,n1.a", "n1", { 0, -1 } },
        { "n1,N1", "N1,n1", { 1, 0 } },
        { "n1.a", "N1,n1", { -1 } },
        { "10.0.0.1,10.0.0.2,10", "10.0.0.2,10.0,10.0.0.3", { -1, 0, -1 } },
        { "FE80::1,.", "fe80::1,..", { 0, -1 } },
    };

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_names some = list(cases[i].some), others = list(cases[i].others);
        int *matches = rm_hosts_match(&some, &others);

        assert_memory_equal(matches, cases[i].want, some.count * sizeof(int));
        free(matches);
        rm_names_clear(&some);
        rm_names_clear(&others);
    }
}

static void one_list_merges_alike_in_any_order(void **state)
{
    static const struct {
        const char *name, *want;
    } cases[] = {
        { "a.lab.org", "a" }, { "a", "a" },     { "A.lab.", "a" }, { "b", "b" }, { "b.x", "b.x" },
        { "b.x.org", "b.x" }, { "b.y", "b.y" }, { "1.2", "1.2" },  { "1", "1" },
    };

    for (size_t start = 0; start < RM_COUNT(cases); start++) {
        struct rm_names names = { 0 };

        for (size_t i = 0; i < RM_COUNT(cases); i++)
            rm_names_add(&names, cases[(start + 2 * i) % RM_COUNT(cases)].name);

        int *merged = rm_hosts_merge(&names);

        for (size_t i = 0; i < RM_COUNT(cases); i++)
            assert_string_equal(names.items[merged[rm_names_find(&names, cases[i].name)]],
                                cases[i].want);
        free(merged);
        rm_names_clear(&names);
    }
}

/* Each host has a record, a note, and a sample to the next. Leaf N holds host N of `wired`. */
static struct rm_run *run_of(const char *hosts, const char *wired)
{
    struct rm_run *run = rm_run_create(NULL, RM_ORIGIN_MEASURED, NULL, NULL);
    struct rm_names names = list(hosts), leaves = list(wired);
    struct rm_fabric *fabric = rm_fabric_create("test", "slurm-tree");

    for (size_t i = 0; i < names.count; i++) {
        struct rm_sample sample = rm_sample_blank();
        struct rm_note note = rm_note_blank(RM_NOTE_SKIP, "none");

        sample.host = note.finding.host = names.items[i];
        sample.peers = &(struct rm_port_name){ names.items[(i + 1) % names.count], "mlx5_0" };
        sample.peer_count = 1;
        assert_true(rm_run_add_host(run, names.items[i], NULL, NULL, NULL) &&
                    rm_run_add_sample(run, &sample, NULL) && rm_run_add_note(run, &note, NULL));
    }
    for (size_t i = 0; i < leaves.count; i++)
        rm_fabric_attach(
            fabric, leaves.items[i],
            (struct rm_fabric_port){ .leaf = rm_fabric_add_switch(fabric, leaves.items[i]) });
    if (leaves.count)
        json_array_append_new(run->others, rm_fabric_to_json(fabric));
    rm_fabric_destroy(fabric);
    rm_names_clear(&names);
    rm_names_clear(&leaves);
    return run;
}

static void each_run_takes_the_names_of_earlier_ones(void **state)
{
    static const struct {
        const char *hosts, *wired, *want;
    } runs[] = {
        { "a,b.org,c,d,e,f", "", "a,b.org,c,d,e,f" },
        { "B,a.org,g", "a.org,b.org,g.org", "b.org,a,g" },
        { "a.net,a.org", "", "a.net,a.org" }, /* a is in two domains now */
        { "c.org,c", "", "c.org,c" },         /* two records are two hosts */
        { "d.x,d.y", "", "d.x,d.y" },
        { "e.x,g", "e.x,e.y,g", "e.x,g" }, /* the fabric has e in two domains */
        { "f.x", "", "f" },
        { "f.y", "", "f.y" }, /* f has been shown to be f.x */
    };
    struct rm_names known = { 0 };

    for (size_t i = 0; i < RM_COUNT(runs); i++) {
        struct rm_run *run = run_of(runs[i].hosts, runs[i].wired);
        struct rm_names want = list(runs[i].want);

        rm_run_adopt_names(run, &known);
        for (size_t host = 0; host < want.count; host++) {
            assert_ptr_equal(rm_run_host(run, want.items[host]), &run->hosts[host]);
            assert_string_equal(run->hosts[host].name, want.items[host]);
            assert_string_equal(run->samples[host].host, want.items[host]);
            assert_string_equal(run->samples[host].peers->host,
                                want.items[(host + 1) % want.count]);
            assert_string_equal(run->notes[host].finding.host, want.items[host]);
            assert_true(rm_names_find(&known, want.items[host]) >= 0);
        }
        rm_names_clear(&want);
        rm_run_destroy(run);
    }
    rm_names_clear(&known);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_lists_match_where_only_one_host_fits),
        cmocka_unit_test(one_list_merges_alike_in_any_order),
        cmocka_unit_test(each_run_takes_the_names_of_earlier_ones),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
