#include "tests/unit/unit.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/hostlist.h"
#include "base/random.h"

static void lists_expand_in_order_without_repeats(void **state)
{
    static const char *const cases[][2] = {
        { "n[08-10,3],login", "n08 n09 n10 n3 login" },
        { "r[1-2]n[1-2]-ib", "r1n1-ib r1n2-ib r2n1-ib r2n2-ib" },
        { "a b\nc,,a", "a b c" },
    };

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_names hosts = { 0 };
        struct rm_buffer joined = { 0 };

        assert_true(rm_hostlist_expand(cases[i][0], &hosts, NULL));
        for (size_t j = 0; j < hosts.count; j++)
            rm_buffer_join(&joined, " ", hosts.items[j]);
        assert_string_equal(joined.text, cases[i][1]);
        rm_buffer_clear(&joined);
        rm_names_clear(&hosts);
    }
}

static void malformed_and_huge_lists_are_refused(void **state)
{
    static const char *const cases[][2] = {
        { "n[1-2", "brackets" },  { "n1]", "brackets" },         { "n[5-2]", "must ascend" },
        { "n[]", "must ascend" }, { "n[0-999999999]", "limit" },
    };

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_names hosts = { 0 };
        struct rm_error err = { 0 };

        assert_false(rm_hostlist_expand(cases[i][0], &hosts, &err));
        assert_contains(err.text, cases[i][1]);
        rm_names_clear(&hosts);
    }
}

static void neighbours_fold_into_ranges(void **state)
{
    const char *const hosts[] = { "n008", "n009", "n010", "n012", "login" };
    char *list = rm_hostlist_fold(hosts, RM_COUNT(hosts));

    assert_string_equal(list, "n[008-010,012],login");
    free(list);
}

static void a_folded_list_expands_to_what_it_was(void **state)
{
    struct rm_random random = { 7 };

    for (int round = 0; round < 300; round++) {
        struct rm_names hosts = { 0 }, again = { 0 };
        size_t number = rm_random_below(&random, 110);

        for (int i = 0; i < 12; i++) {
            number += rm_random_below(&random, 3);
            rm_names_keepf(&hosts, "%s%0*zu", rm_random_below(&random, 5) ? "n" : "gpu-",
                           rm_random_below(&random, 4) ? 1 : 3, number);
        }

        char *list = rm_hostlist_fold((const char *const *)hosts.items, hosts.count);

        assert_true(rm_hostlist_expand(list, &again, NULL));
        assert_int_equal(again.count, hosts.count);
        for (size_t i = 0; i < hosts.count; i++)
            assert_string_equal(again.items[i], hosts.items[i]);
        free(list);
        rm_names_clear(&hosts);
        rm_names_clear(&again);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_expand_in_order_without_repeats),
        cmocka_unit_test(malformed_and_huge_lists_are_refused),
        cmocka_unit_test(neighbours_fold_into_ranges),
        cmocka_unit_test(a_folded_list_expands_to_what_it_was),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
