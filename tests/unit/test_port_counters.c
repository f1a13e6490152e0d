/* Which counters are read for a port, on small sysfs trees. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "tests/unit/unit.h"
#include "topologies/activity.h"
#include "topologies/live/sysfs.h"
#include "topologies/port_counters.h"

#define PORT "devices/pf0/infiniband/nic/ports/1/"
#define CARD                                                                                       \
    "class/infiniband/nic>devices/pf0/infiniband/nic "                                             \
    "devices/pf0/infiniband/nic/device>devices/pf0 " PORT "state=4 "
#define INTERFACE(parent, name, errors)                                                            \
    "class/net/" name ">devices/" parent "/net/" name " devices/" parent "/net/" name              \
    "/statistics/rx_crc_errors=" errors " class/net/" name "/carrier_down_count=2 "
#define PHYSICAL(card, name, errors)                                                               \
    INTERFACE(card, name, errors) "class/net/" name "/device>devices/" card " "
#define BOND                                                                                       \
    INTERFACE("virtual", "bond0", "99")                                                            \
    "class/net/bond0/bonding/mode=4 class/net/bond0/lower_eth0>class/net/eth0 "                    \
    "class/net/bond0/lower_eth1>class/net/eth1 class/net/eth0/master>class/net/bond0 "
#define ETH0 "'rx_crc_errors': 7, 'carrier_down_count': 2"
#define HIDDEN "'gap': 'the physical interface is not in this network namespace'"

/* Each word of the tree is FILE=TEXT or LINK>TARGET, under sys/. */
static void plant(const char *root, const char *tree)
{
    char *words = rm_strdup(tree), *rest = words;

    setenv("RAILMAP_SYSROOT", root, 1);
    for (char *word; (word = strsep(&rest, " ")) && *word;) {
        int length = (int)strcspn(word, "=>");
        struct rm_sysfs_text path = rm_sysfs_path("%s/sys/%.*s", root, length, word);

        for (const char *end = path.text; (end = strchr(end + 1, '/'));)
            mkdir(rm_sysfs_path("%.*s", (int)(end - path.text), path.text).text, 0700);
        if (word[length] == '>') {
            struct rm_sysfs_text target = rm_sysfs_path("%s/sys/%s", root, word + length + 1);

            assert_int_equal(symlink(target.text, path.text), 0);
            continue;
        }

        FILE *file = fopen(path.text, "w");

        assert_non_null(file);
        fputs(word + length + 1, file);
        fclose(file);
    }
    free(words);
}

static void a_port_is_read_from_its_own_link(void **state)
{
    static const struct {
        enum rm_link_layer layer;
        const char *tree, *reading;
    } cases[] = {
        { RM_LAYER_INFINIBAND,
          CARD PHYSICAL("pf0", "ib0", "7") PORT
          "counters/symbol_error=1 " PORT "counters/port_rcv_errors=2 " PORT
          "counters/link_downed=255 " PORT "counters/port_xmit_wait=4000000000",
          "{'symbol_error': 1, 'port_rcv_errors': 2, 'link_downed': 255, "
          "'port_xmit_wait': 4000000000}" },
        { RM_LAYER_INFINIBAND,
          CARD PORT "counters/symbol_error=N/A " PORT "counters/port_rcv_errors=0 " PORT
                    "counters/link_downed=0",
          "{'port_rcv_errors': 0, 'link_downed': 0, 'gap': 'sysfs does not give symbol_error'}" },
        /* An InfiniBand counter that has stopped says nothing of an Ethernet link. */
        { RM_LAYER_ETHERNET,
          CARD PHYSICAL("pf0", "eth0", "7") PORT "counters/link_downed=255 " PORT
                                                 "hw_counters/rx_roce_errors=3",
          "{" ETH0 ", 'rx_roce_errors': 3}" },
        { RM_LAYER_ETHERNET,
          CARD PHYSICAL("pf0", "eth0", "7")
              PHYSICAL("pf0", "rep", "0") "class/net/rep/phys_port_name=pf0vf3",
          "{" ETH0 "}" },
        { RM_LAYER_ETHERNET,
          CARD PHYSICAL("pf0", "eth0", "7")
              PHYSICAL("pf0", "eth1", "8") "class/net/eth0/dev_port=0 class/net/eth1/dev_port=1",
          "{" ETH0 "}" },
        { RM_LAYER_ETHERNET, CARD PHYSICAL("pf0", "eth0", "7") PHYSICAL("pf1", "eth1", "8") BOND,
          "{'eth0/rx_crc_errors': 7, 'eth0/carrier_down_count': 2, "
          "'eth1/rx_crc_errors': 8, 'eth1/carrier_down_count': 2}" },
        { RM_LAYER_ETHERNET,
          CARD PHYSICAL("pf0", "eth0", "7") PHYSICAL("pf1", "eth1", "8") BOND
          "devices/pf1/infiniband/other/fw_ver=1",
          "{" ETH0 "}" },
        /* A pod's macvlan, which only its GID names. */
        { RM_LAYER_ETHERNET,
          CARD INTERFACE("virtual", "net1", "7") PORT
          "gids/0=0000:0000:0000:0000:0000:0000:0000:0000 " PORT
          "gids/1=0000:0000:0000:0000:0000:ffff:0a00:0001 " PORT "gid_attrs/types/1=v2 " PORT
          "gid_attrs/ndevs/1=net1",
          "{" ETH0 ", " HIDDEN "}" },
        { RM_LAYER_ETHERNET,
          CARD PHYSICAL("pf0", "vf", "7") "devices/pf1/vendor=1 devices/pf0/physfn>devices/pf1",
          "{" ETH0 ", " HIDDEN "}" },
        { RM_LAYER_ETHERNET,
          CARD PHYSICAL("pf0", "vf", "0")
              PHYSICAL("pf1", "eth1", "8") "devices/pf0/physfn>devices/pf1",
          "{'vf/rx_crc_errors': 0, 'vf/carrier_down_count': 2, "
          "'eth1/rx_crc_errors': 8, 'eth1/carrier_down_count': 2}" },
        { RM_LAYER_ETHERNET, CARD, "{" HIDDEN "}" },
    };

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        char *text = rm_strdup(cases[i].reading);

        for (char *quote; (quote = strchr(text, '\''));)
            *quote = '"';
        plant(rm_sysfs_path("%s/%zu", (const char *)*state, i).text, cases[i].tree);

        json_t *want = json_loads(text, 0, NULL);
        json_t *got = rm_port_counters_read(
            &(struct rm_nic){ .name = "nic", .port = 1, .layer = cases[i].layer });

        if (!json_equal(got, want))
            fail_msg("case %zu gave %s", i, json_dumps(got, 0));
        json_decref(got);
        json_decref(want);
        free(text);
    }
}

static void software_rdma_on_a_vlan_is_read_from_the_interface_below(void **state)
{
    plant(*state, PHYSICAL("pf0", "eth0", "7")
                      INTERFACE("virtual", "vlan", "0") "class/net/vlan/lower_eth0>class/net/eth0");

    json_t *got = rm_port_counters_read(
        &(struct rm_nic){ .name = "nic", .port = 1, .layer = RM_LAYER_ETHERNET, .netdev = "vlan" });

    assert_int_equal(rm_json_get_count(got, "rx_crc_errors"), 7);
    assert_null(json_object_get(got, RM_COUNTERS_GAP));
    json_decref(got);
}

static void broadcom_counts_bytes_and_infiniband_words(void **state)
{
    const struct rm_nic nic = { .name = "nic", .port = 1 };

    plant(*state, CARD PORT "hw_counters/tx_bytes=1000");
    assert_near(rm_port_traffic_read(&nic).sent_bytes, 1000, 0);
    plant(*state, PORT "counters/port_xmit_data=1000");
    assert_near(rm_port_traffic_read(&nic).sent_bytes, 4000, 0);
}

#define IN_A_FOLDER(test)                                                                          \
    cmocka_unit_test_setup_teardown(test, unit_make_folder, unit_remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_FOLDER(a_port_is_read_from_its_own_link),
        IN_A_FOLDER(software_rdma_on_a_vlan_is_read_from_the_interface_below),
        IN_A_FOLDER(broadcom_counts_bytes_and_infiniband_words),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
