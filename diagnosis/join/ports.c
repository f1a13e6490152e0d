/* The joint table of ports. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "diagnosis/join/join_internal.h"
#include "results/cards.h"
#include "topologies/fabric.h"

struct entry {
    size_t row, column;
    struct rm_port_health port;
};

static void list_hosts(struct rm_join *join)
{
    struct rm_diagnosis *joint = join->joint;
    struct rm_names seen = { 0 };

    for (size_t run = 0; run < join->count; run++)
        for (size_t i = 0; i < join->parts[run].verdicts.hosts.count; i++)
            rm_names_add(&seen, join->parts[run].verdicts.hosts.items[i]);
    for (size_t i = 0; i < seen.count; i++)
        *RM_APPEND(joint->hosts, joint->host_count) = RM_JOIN_TEXT(join, "%s", seen.items[i]);
    rm_sort((void *)joint->hosts, joint->host_count, sizeof(*joint->hosts), rm_text_by_name);
    rm_names_add_each(&join->hosts, joint->hosts, joint->host_count);
    rm_names_clear(&seen);
}

/* What was measured on one card says nothing of its replacement. Runs of 0.1.0 record no cards. */
static void check_card(struct rm_join *join, struct rm_port_name name, struct rm_port_health *port)
{
    struct rm_card card = { 0 };
    size_t replaced = 0;

    for (size_t run = 0; run < join->count; run++) {
        struct rm_card next = rm_run_card(join->parts[run].run, name);

        replaced = rm_cards_differ(card, next) ? run : replaced;
        card = next.guid || next.serial ? next : card;
    }
    if (replaced)
        *RM_APPEND(join->joint->new_cards, join->joint->new_card_count) = name;
    if (replaced > port->run)
        *port = (struct rm_port_health){ name.nic, RM_HEALTH_UNTESTED, 0, NAN, NAN, replaced };
}

/* Whether some run had both, and so has judged whether the host should have that rail. */
static bool has_judged(const struct rm_join *join, const char *host, const char *rail,
                       size_t *last_run)
{
    for (size_t run = 0; run < join->count; run++) {
        const struct rm_verdicts *verdicts = &join->parts[run].verdicts;

        if (rm_names_find(&verdicts->hosts, host) < 0)
            continue;
        *last_run = run;
        for (size_t i = 0; i < verdicts->diagnosis->rail_count; i++)
            if (rm_text_equal(verdicts->diagnosis->rails[i], rail))
                return true;
    }
    return false;
}

/* A rail that most hosts were tested on is untested on the others, and is not left out. */
static void expect_ports(struct rm_join *join)
{
    struct rm_diagnosis *joint = join->joint;
    size_t rails = joint->rail_count, *held = rm_alloc(joint->host_count, sizeof(*held));
    struct rm_names usual = { 0 };

    for (size_t rail = 0; rail < rails; rail++) {
        size_t holders = 0;

        for (size_t host = 0; host < joint->host_count; host++) {
            holders += joint->ports[host * rails + rail].health != RM_HEALTH_ABSENT;
            held[host] += joint->ports[host * rails + rail].health != RM_HEALTH_ABSENT;
        }
        if (2 * holders >= joint->host_count)
            rm_names_add(&usual, joint->rails[rail]);
    }
    for (size_t i = 0; i < joint->host_count * rails; i++) {
        struct rm_port_health *port = &joint->ports[i];

        if (port->health == RM_HEALTH_ABSENT && held[i / rails] < usual.count &&
            rm_names_find(&usual, port->nic) >= 0 &&
            !has_judged(join, joint->hosts[i / rails], port->nic, &port->run))
            port->health = RM_HEALTH_UNTESTED;
    }
    for (size_t run = 0; run < join->count; run++) {
        const struct rm_names *names = &join->parts[run].verdicts.diagnosis->left_out;

        for (size_t i = 0; i < names->count; i++)
            if (rm_names_find(&usual, names->items[i]) < 0)
                rm_names_add(&joint->left_out, names->items[i]);
    }
    rm_names_clear(&usual);
    free(held);
}

void rm_join_ports(struct rm_join *join)
{
    struct rm_diagnosis *joint = join->joint;
    struct rm_names keys = { 0 }, rails = { 0 };
    size_t count = 0, most = 0;

    for (size_t run = 0; run < join->count; run++)
        most +=
            join->parts[run].verdicts.hosts.count * join->parts[run].verdicts.diagnosis->rail_count;

    struct entry *entries = rm_alloc(most, sizeof(*entries));

    list_hosts(join);
    for (size_t run = 0; run < join->count; run++) {
        const struct rm_diagnosis *own = join->parts[run].verdicts.diagnosis;

        for (size_t i = 0; i < own->host_count * own->rail_count; i++) {
            const char *host = own->hosts[i / own->rail_count];

            if (own->ports[i].health == RM_HEALTH_ABSENT)
                continue;

            size_t at = (size_t)rm_names_addf(&keys, "%s\n%s", host, own->ports[i].nic);

            if (at == count)
                entries[count++] = (struct entry){
                    (size_t)rm_names_find(&join->hosts, host),
                    (size_t)rm_names_add(&rails, own->rails[i % own->rail_count]),
                };
            entries[at].port = own->ports[i];
            entries[at].port.nic = RM_JOIN_TEXT(join, "%s", own->ports[i].nic);
            entries[at].port.run = run;
        }
    }
    for (size_t i = 0; i < rails.count; i++)
        *RM_APPEND(joint->rails, joint->rail_count) = RM_JOIN_TEXT(join, "%s", rails.items[i]);
    joint->ports = rm_alloc(joint->host_count * joint->rail_count, sizeof(*joint->ports));
    for (size_t i = 0; i < joint->host_count * joint->rail_count; i++)
        joint->ports[i] = (struct rm_port_health){ joint->rails[i % joint->rail_count],
                                                   .bytes_per_s = NAN, .share = NAN };
    /* Of two names for one place, the later stays. */
    for (size_t i = 0; i < count; i++) {
        struct entry *entry = &entries[i];

        check_card(join, (struct rm_port_name){ joint->hosts[entry->row], entry->port.nic },
                   &entry->port);
        joint->ports[entry->row * joint->rail_count + entry->column] = entry->port;
    }
    expect_ports(join);
    free(entries);
    rm_names_clear(&keys);
    rm_names_clear(&rails);
}

void rm_join_hold_ports(struct rm_join *join, const struct rm_finding *finding)
{
    struct rm_diagnosis *joint = join->joint;
    int row = finding->host ? rm_names_find(&join->hosts, finding->host) : -1;
    size_t first = row < 0 ? 0 : (size_t)row, end = row < 0 ? joint->host_count : first + 1;
    bool of_switch =
        !finding->host && !finding->suspect_count && (finding->subject || finding->nic);

    for (size_t i = first * joint->rail_count; i < end * joint->rail_count; i++) {
        struct rm_port_health *port = &joint->ports[i];
        struct rm_port_name name = { joint->hosts[i / joint->rail_count], port->nic };

        if (port->health == RM_HEALTH_ABSENT || !rm_fault_covers(finding, name, join->fabric))
            continue;

        struct rm_port_health then = rm_verdicts_port(&join->parts[finding->run].verdicts, name);

        if (then.health > RM_MAX(port->health, RM_HEALTH_GOOD)) {
            *port = then;
            port->nic = name.nic;
            port->run = finding->run;
        }
        /* The hosts that a retest left out are behind the same switch. */
        if (of_switch && then.health == RM_HEALTH_ABSENT && port->run < finding->run)
            port->health = RM_MAX(port->health, RM_HEALTH_SUSPECT);
    }
}
