#include "results/cards.h"

#include "base/json.h"
#include "base/text.h"

struct rm_card rm_run_card(const struct rm_run *run, struct rm_port_name port)
{
    const struct rm_run_host *host = rm_run_host(run, port.host);
    const json_t *all = host ? json_object_get(host->details, "identities") : NULL;
    const json_t *own = json_object_get(all, rm_or_empty(port.nic));

    return (struct rm_card){ rm_json_get_string(own, "guid"), rm_json_get_string(own, "serial"),
                             rm_json_get_string(own, "part"), rm_json_get_string(own, "board") };
}

/* The serial number decides, because an administrator or a hypervisor can set a GUID. */
bool rm_cards_differ(struct rm_card one, struct rm_card other)
{
    if (one.serial && other.serial)
        return !rm_text_equal(one.serial, other.serial);
    return one.guid && other.guid && !rm_text_equal(one.guid, other.guid);
}
