#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "tests/unit/jobs.h"
#include "tests/unit/unit.h"

#define FOLDER FIXTURES "/fabric/"

static struct rm_fabric *load(const char *path)
{
    struct rm_error err = { 0 };
    struct rm_fabric *fabric = rm_fabric_load(path, &err);

    assert_string_equal(err.text, "");
    return fabric;
}

static int zone_of(const struct rm_fabric *fabric, int number, int level)
{
    char *name = rm_format("gpu%02d", number + 1);
    int host = rm_fabric_find_host(fabric, name);

    free(name);
    assert_true(host >= 0);
    return rm_fabric_zone(fabric, host, level);
}

/* Each two hosts share a leaf group, each four a pod, and all are joined. Destroys the fabric. */
static void check_shape(struct rm_fabric *fabric, int hosts)
{
    for (int a = 0; a < hosts; a++)
        for (int b = 0; b < a; b++)
            for (int level = 0; level < 3; level++)
                assert_int_equal(zone_of(fabric, a, level) == zone_of(fabric, b, level),
                                 a >> (level + 1) == b >> (level + 1));
    rm_fabric_destroy(fabric);
}

static void every_format_gives_the_same_zones_and_keeps_them_when_written(void **state)
{
    static const struct {
        const char *path;
        int hosts;
    } files[] = { { FOLDER "tree.conf", 8 },
                  { FOLDER "block.conf", 8 },
                  { FOLDER "topology.yaml", 8 },
                  { FOLDER "nodes.json", 8 },
                  { FOLDER "ibnetdiscover.txt", 4 } };

    for (size_t i = 0; i < RM_COUNT(files); i++) {
        struct rm_fabric *fabric = load(files[i].path);
        json_t *document = rm_fabric_to_json(fabric);
        char *conf = rm_fabric_slurm_conf(fabric);

        check_shape(fabric, files[i].hosts);
        check_shape(rm_fabric_from_json(document, NULL), files[i].hosts);
        check_shape(unit_fabric(conf), files[i].hosts);
        json_decref(document);
        free(conf);
    }
}

static void ibnetdiscover_gives_each_rail_its_leaf_and_each_leaf_its_uplinks(void **state)
{
    struct rm_fabric *fabric = load(FOLDER "ibnetdiscover.txt");
    const struct rm_switch *leaf = &fabric->switches[rm_fabric_leaf(fabric, "gpu02", "mlx5_1")];

    assert_string_equal(leaf->name, "leaf0r1");
    assert_near(leaf->uplink_gbps, 400, 0);
    assert_string_equal(fabric->switches[rm_fabric_leaf(fabric, "gpu03.site.org", "mlx5_0")].name,
                        "leaf1r0");
    assert_int_equal(rm_fabric_leaf(fabric, "gpu03", "mlx5_7"), -1);
    /* A management host does not make a leaf of the spine. */
    assert_int_equal(fabric->switches[rm_fabric_leaf(fabric, "manager", "mlx5_0")].level, 1);
    assert_true(rm_findings_have(&fabric->warnings, RM_ID_FABRIC_UNNAMED_PORTS));
    rm_fabric_destroy(fabric);
}

static void a_host_with_swapped_rails_is_a_group_of_its_own(void **state)
{
    struct rm_fabric *fabric = rm_fabric_create("test", "test");
    int leaves[] = { rm_fabric_add_switch(fabric, "a"), rm_fabric_add_switch(fabric, "b") };
    static const char *const hosts[] = { "gpu01", "gpu02", "gpu03" };

    for (int i = 0; i < 3; i++) {
        rm_fabric_attach(fabric, hosts[i],
                         (struct rm_fabric_port){ "mlx5_0", leaves[i == 0], 400, -1 });
        rm_fabric_attach(fabric, hosts[i],
                         (struct rm_fabric_port){ "mlx5_1", leaves[i != 0], 400, -1 });
    }
    assert_true(rm_fabric_finish(fabric, NULL));
    assert_int_equal(zone_of(fabric, 2, 0), zone_of(fabric, 1, 0));
    assert_int_equal(fabric->switches[leaves[0]].zone, zone_of(fabric, 1, 0));
    assert_int_not_equal(zone_of(fabric, 0, 0), zone_of(fabric, 2, 0));
    assert_contains(fabric->warnings.items[0].message, "gpu01");
    rm_fabric_destroy(fabric);
}

static void cabling_is_the_same_without_guids_and_port_numbers(void **state)
{
    static const char text[] = "Switch 40 \"S-0a\" # \"MF0;leaf:MQM9700/U1\"\n"
                               "[7] \"H-0b\"[1] # \"gpu01 mlx5_0\" lid 3 4xNDR\n";
    struct rm_fabric *now = unit_fabric(text), *older = unit_fabric(text);

    assert_int_equal(rm_fabric_port(now, "gpu01", "mlx5_0")->leaf_port, 7);
    older->switches[0].guid = NULL;
    older->hosts[0].ports[0].leaf_port = -1;
    assert_true(rm_fabric_same_cabling(older, now));
    older->hosts[0].ports[0].nic = "mlx5_1";
    assert_false(rm_fabric_same_cabling(older, now));
    rm_fabric_destroy(now);
    rm_fabric_destroy(older);
}

static void slurm_files_may_be_spelled_loosely(void **state)
{
    check_shape(unit_fabric("$ cat topology.conf\n\nswitchname = a  nodes = \"gpu01, gpu02\"\n"
                            "0: SWITCHNAME=b\tNODES=gpu[03-04]\nSwitchName=top Switches=a,b\n"),
                4);
    check_shape(unit_fabric("SwitchName=a Level=0 LinkSpeed=1 Nodes=gpu[01-02]\n"
                            "SwitchName=b Level=0 LinkSpeed=1 Nodes=gpu[03-04]\n"
                            "SwitchName=top Level=1 LinkSpeed=1 Nodes=gpu[01-04] Switches=a,b\n"),
                4);
}

static void check_refusal(const char *text, const char *cause)
{
    struct rm_input input = unit_input(text);
    struct rm_error err = { 0 };

    assert_null(rm_fabric_parse(&input, &err));
    assert_int_equal(err.status, RM_BAD_INPUT);
    assert_contains(err.text, cause);
    rm_input_clear(&input);
}

static void a_bad_file_is_refused_with_its_line_and_cause(void **state)
{
    static const char *const cases[][2] = {
        { "hello\n", "describes no fabric" },
        { "SwitchName=a Nodes=n[1-4\n", "test:1: host list" },
        { "SwitchName=a Nodes=n1\nSwitchName=a Nodes=n2\n", "test:2: a is defined twice" },
        { "SwitchName=a Nodez=n1\n", "test:1: 'Nodez' is not a key" },
        { "SwitchName=a Nodes=n1\nSwitchN", "test:2:" },
        { "SwitchName=top Switches=a,b\nSwitchName=a Nodes=n1\n", "b is named as a child" },
        { "SwitchName=a Nodes=n1 Switches=b\nSwitchName=b Switches=a\n", "loop" },
        { "SwitchName=a Nodes=n1\nBlockName=b Nodes=n2\n", "test:2: it mixes" },
        { "BlockName=a Nodes=n1\nBlockName=b Nodes=n1\n", "n1 is also in block a" },
        { "BlockName=a Nodes=n1\nBlockSizes=4,12\n", "power-of-two" },
        { "SwitchName=a Nodes=n$(id)\n", "not a valid host name" },
        { "SwitchName=a Nodes=n[1-999999999]\n", "limit" },
        { "- topology: t\n  flat: true\n", "none of its topologies" },
        { "- topology: t\n  tree: [\n", "not valid YAML" },
        { "{\"items\": [\n{\"metadata\": {\"name\": \"a\"}}]}", "none of its 1 nodes has a label" },
        { "{\"items\": [\n\n{\"metadata\": {\"name\"", "test:3: it is not valid JSON" },
        { "Switch 8 \"S-1\" # \"a\"\n[1] \"S-2\"[1] # \"b\" 4xNDR\n",
          "b has cables and no record" },
        { "Switch 8 \"S-1\" # \"a\"\n[1] \"H-2", "test:2: a port's line" },
        { "{\"format\": \"railmap-fabric\", \"version\": 2}", "upgrade railmap" },
    };
    struct rm_buffer deep = { 0 };

    for (size_t i = 0; i < RM_COUNT(cases); i++)
        check_refusal(cases[i][0], cases[i][1]);
    rm_buffer_add(&deep, "- topology: ");
    for (int i = 0; i < 100000; i++)
        rm_buffer_add(&deep, "[");
    check_refusal(deep.text, "limit of 32 levels");
    rm_buffer_clear(&deep);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_gives_the_same_zones_and_keeps_them_when_written),
        cmocka_unit_test(ibnetdiscover_gives_each_rail_its_leaf_and_each_leaf_its_uplinks),
        cmocka_unit_test(a_host_with_swapped_rails_is_a_group_of_its_own),
        cmocka_unit_test(cabling_is_the_same_without_guids_and_port_numbers),
        cmocka_unit_test(slurm_files_may_be_spelled_loosely),
        cmocka_unit_test(a_bad_file_is_refused_with_its_line_and_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
