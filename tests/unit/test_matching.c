#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "tests/unit/unit.h"
#include "topologies/builder.h"
#include "topologies/matching.h"

/* Words of NAME,ADDRESS[,PHYSFN]. A name that starts with '-' is no rail. */
static struct rm_host *host_of(const char *ports)
{
    struct rm_host *host = rm_host_create("test");
    char *copy = rm_strdup(ports), *rest = copy;

    for (char *word; (word = strsep(&rest, " "));) {
        const char *name = strsep(&word, ",");
        struct rm_nic *nic = rm_host_add_nic(host, name + (*name == '-'), 1);

        nic->role = *name == '-' ? RM_ROLE_OTHER : RM_ROLE_FABRIC;
        nic->slot.pci = rm_names_keep(&host->strings, strsep(&word, ","));
        nic->physfn = rm_names_keep(&host->strings, word);
    }
    free(copy);
    return host;
}

static void ports_match_by_the_strongest_evidence(void **state)
{
    /* `want` has, for each port of the first host, its match's index or '-'. */
    static const struct {
        const char *one, *other, *want;
    } cases[] = {
        /* Names swapped; a card lost, so that names shift; a card lost on each; buses shifted. */
        { "a,0:10:00.0 b,0:20:00.0", "b,0:10:00.0 a,0:20:00.0", "01" },
        { "a,0:10:00.0 b,0:20:00.0 c,0:30:00.0", "a,0:20:00.0 b,0:30:00.0", "-01" },
        { "a,0:10:00.0 b,0:20:00.0", "a,0:10:00.0 c,0:30:00.0", "0-" },
        { "a,0:10:00.0 b,0:11:00.0", "a,0:11:00.0 b,0:12:00.0", "01" },
        /* A storage NIC does not stand in for a lost rail. */
        { "a,0:10:00.0 -s,0:11:00.0", "s,0:11:00.0", "-0" },
        /* Virtual functions: with crossed names; of partly other cards; with no physfn. */
        { "a,0:10:00.2,0:10:00.0 b,0:20:00.2,0:20:00.0",
          "b,0:10:01.3,0:10:00.0 a,0:20:00.4,0:20:00.0", "01" },
        { "a,0:10:00.2,0:10:00.0 b,0:20:00.2,0:20:00.0",
          "c,0:20:00.3,0:20:00.0 d,0:30:00.3,0:30:00.0", "10" },
        { "a,0:10:00.2 b,0:20:00.2", "a,0:10:00.2 c,0:20:00.5", "01" },
        /* Made-up domains: with the same names; where the front end took the first name; a loss. */
        { "a,1:00:02.0 b,2:00:02.0", "b,3:00:02.0 a,4:00:02.0", "10" },
        { "a,1:00:02.0 b,2:00:02.0 -c,3:00:02.0", "c,4:00:02.0 b,5:00:02.0 -a,6:00:02.0", "10-" },
        { "a,1:00:02.0 b,2:00:02.0", "b,3:00:02.0", "-0" },
    };

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_host *one = host_of(cases[i].one), *other = host_of(cases[i].other);
        char got[8] = "";

        for (size_t nic = 0; nic < one->nic_count; nic++) {
            int match = rm_host_matching_nic(one, nic, other);

            got[nic] = "-0123"[match + 1];
            if (match >= 0)
                assert_int_equal(rm_host_matching_nic(other, (size_t)match, one), nic);
        }
        assert_string_equal(got, cases[i].want);
        rm_host_destroy(one);
        rm_host_destroy(other);
    }
}

static void functions_of_other_cards_match_only_in_one_subnet_and_on_whole_hosts(void **state)
{
    struct rm_host *one = host_of("a,0:10:00.2,0:10:00.0 b,0:20:00.2,0:20:00.0");
    struct rm_host *other = host_of("c,0:20:00.3,0:20:00.0 d,0:30:00.3,0:30:00.0");

    one->nics[0].subnet = "first";
    other->nics[1].subnet = "second";
    assert_int_equal(rm_host_matching_nic(one, 0, other), -1);
    other->nics[1].subnet = "first";
    assert_int_equal(rm_host_matching_nic(one, 0, other), 1);
    for (int gpu = 0; gpu < 3; gpu++)
        rm_host_add_gpu(one, NULL);
    assert_int_equal(rm_host_matching_nic(one, 0, other), -1);
    rm_host_destroy(one);
    rm_host_destroy(other);
}

static void a_renamed_host_has_no_name_twice(void **state)
{
    struct rm_host *one = host_of("a,0:10:00.0 b,0:20:00.0"), *other = host_of("a,0:20:00.0");
    struct rm_host *renamed = rm_host_named_like(one, other);

    assert_string_equal(renamed->nics[0].name, "a@0:10:00.0");
    assert_string_equal(renamed->nics[1].name, "a");
    assert_null(rm_host_named_like(renamed, other));
    rm_host_destroy(renamed);
    rm_host_destroy(one);
    rm_host_destroy(other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ports_match_by_the_strongest_evidence),
        cmocka_unit_test(functions_of_other_cards_match_only_in_one_subnet_and_on_whole_hosts),
        cmocka_unit_test(a_renamed_host_has_no_name_twice),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
