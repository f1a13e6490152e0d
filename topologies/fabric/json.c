/* A fabric as railmap's own JSON. Levels and zones are recomputed when it is read. */
#include "base/json.h"

#include <math.h>

#include "base/alloc.h"
#include "base/fields.h"
#include "topologies/fabric/fabric_internal.h"

enum { VERSION = 1, LIMIT_MIB = 24, MAX_OBJECTS = 1 << 20 };

static const char format[] = "railmap-fabric";

static const struct rm_field fabric_fields[] = {
    RM_FIELD(struct rm_fabric, kind, TEXT),
    RM_FIELD(struct rm_fabric, domain_label, TEXT),
    RM_FIELD(struct rm_fabric, block_sizes, TEXT),
    RM_FIELD(struct rm_fabric, ranked, BOOL),
    { NULL },
};

static const struct rm_field switch_fields[] = {
    RM_FIELD(struct rm_switch, name, TEXT),
    RM_FIELD(struct rm_switch, guid, TEXT),
    RM_FIELD(struct rm_switch, label, TEXT),
    { NULL },
};

static const struct rm_field link_fields[] = {
    RM_FIELD(struct rm_fabric_link, lower, INT),
    RM_FIELD(struct rm_fabric_link, upper, INT),
    RM_FIELD(struct rm_fabric_link, gbps, REAL),
    { NULL },
};

static const struct rm_field host_fields[] = {
    RM_FIELD(struct rm_fabric_host, name, TEXT),
    RM_FIELD(struct rm_fabric_host, domain, TEXT),
    RM_FIELD(struct rm_fabric_host, alias, TEXT),
    { NULL },
};

static const struct rm_field port_fields[] = {
    RM_FIELD(struct rm_fabric_port, nic, TEXT),
    RM_FIELD(struct rm_fabric_port, leaf, INT),
    RM_FIELD(struct rm_fabric_port, gbps, REAL),
    RM_FIELD(struct rm_fabric_port, leaf_port, INT),
    { NULL },
};

static json_t *array_of(const void *items, size_t count, size_t size, const struct rm_field *fields)
{
    json_t *array = rm_allocated(json_array());

    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            array, rm_fields_write_known(json_object(), (const char *)items + i * size, fields));
    return array;
}

json_t *rm_fabric_to_json(const struct rm_fabric *fabric)
{
    json_t *document = rm_json_document(format, VERSION);
    json_t *hosts =
        array_of(fabric->hosts, fabric->host_count, sizeof(*fabric->hosts), host_fields);

    json_object_set_new(document, "record", json_string("fabric"));
    json_object_set_new(document, "source", rm_json_string(fabric->source));
    rm_fields_write_known(document, fabric, fabric_fields);
    for (size_t i = 0; i < fabric->host_count; i++)
        json_object_set_new(json_array_get(hosts, i), "ports",
                            array_of(fabric->hosts[i].ports, fabric->hosts[i].port_count,
                                     sizeof(struct rm_fabric_port), port_fields));
    json_object_set_new(
        document, "switches",
        array_of(fabric->switches, fabric->switch_count, sizeof(*fabric->switches), switch_fields));
    json_object_set_new(
        document, "links",
        array_of(fabric->links, fabric->link_count, sizeof(*fabric->links), link_fields));
    json_object_set_new(document, "hosts", hosts);
    return document;
}

/* The file may have moved, and older runs have no GUIDs or port numbers. */
static json_t *cabling(const struct rm_fabric *fabric)
{
    json_t *document = rm_fabric_to_json(fabric), *item, *port;
    size_t i, j;

    json_object_del(document, "source");
    json_array_foreach (json_object_get(document, "switches"), i, item)
        json_object_del(item, "guid");
    json_array_foreach (json_object_get(document, "hosts"), i, item)
        json_array_foreach (json_object_get(item, "ports"), j, port)
            json_object_del(port, "leaf_port");
    return document;
}

bool rm_fabric_same_cabling(const struct rm_fabric *one, const struct rm_fabric *other)
{
    json_t *first = cabling(one), *second = cabling(other);
    bool same = json_equal(first, second);

    json_decref(first);
    json_decref(second);
    return same;
}

static bool is_switch(const struct rm_fabric *fabric, int index, struct rm_error *err)
{
    return (index >= 0 && (size_t)index < fabric->switch_count) ||
           rm_reject(err, "a link or a port names switch number %d, which it does not list", index);
}

static bool read_switch(const json_t *object, struct rm_fabric *fabric, struct rm_error *err)
{
    struct rm_switch read;

    if (!rm_fields_read(object, &read, switch_fields, &fabric->strings, err))
        return false;
    if (!read.name || rm_names_find(&fabric->switch_names, read.name) >= 0)
        return rm_reject(err, "each switch needs a name of its own");

    int index = rm_fabric_add_switch(fabric, read.name);

    fabric->switches[index].guid = read.guid;
    fabric->switches[index].label = read.label;
    return true;
}

static bool read_link(const json_t *object, struct rm_fabric *fabric, struct rm_error *err)
{
    struct rm_fabric_link link;

    if (!rm_fields_read(object, &link, link_fields, &fabric->strings, err) ||
        !is_switch(fabric, link.lower, err) || !is_switch(fabric, link.upper, err))
        return false;
    rm_fabric_link(fabric, link.lower, link.upper, link.gbps > 0 ? link.gbps : NAN);
    return true;
}

static bool read_host(const json_t *object, struct rm_fabric *fabric, struct rm_error *err)
{
    const json_t *ports = json_object_get(object, "ports");
    struct rm_fabric_host read;
    struct rm_fabric_port port;

    if (!rm_fields_read(object, &read, host_fields, &fabric->strings, err))
        return false;
    if (!read.name)
        return rm_reject(err, "each host needs a name");

    int index = rm_fabric_add_host(fabric, read.name);

    fabric->hosts[index].domain = read.domain;
    fabric->hosts[index].alias = read.alias;
    for (size_t i = 0; i < json_array_size(ports); i++) {
        if (!rm_fields_read(json_array_get(ports, i), &port, port_fields, &fabric->strings, err) ||
            !is_switch(fabric, port.leaf, err))
            return false;
        port.gbps = port.gbps > 0 ? port.gbps : NAN;
        rm_fabric_attach(fabric, read.name, port);
    }
    return true;
}

static bool read_document(const json_t *document, struct rm_fabric *fabric, struct rm_error *err)
{
    static const struct {
        const char *key;
        bool (*read)(const json_t *, struct rm_fabric *, struct rm_error *);
    } parts[] = { { "switches", read_switch }, { "links", read_link }, { "hosts", read_host } };
    bool valid = rm_json_check_format(document, format, VERSION, err) &&
                 rm_fields_read(document, fabric, fabric_fields, &fabric->strings, err);

    for (size_t part = 0; part < RM_COUNT(parts); part++) {
        const json_t *items = json_object_get(document, parts[part].key);

        for (size_t i = 0; valid && i < json_array_size(items); i++)
            valid = parts[part].read(json_array_get(items, i), fabric, err);
    }
    if (!valid)
        rm_error_prefix(err, "%s", fabric->source);
    return valid;
}

struct rm_fabric *rm_fabric_from_json(const json_t *document, struct rm_error *err)
{
    const char *source = rm_json_get_string(document, "source");
    struct rm_fabric *fabric = rm_fabric_create(source ? source : "the fabric", NULL);

    if (read_document(document, fabric, err) && rm_fabric_finish(fabric, err))
        return fabric;
    rm_fabric_destroy(fabric);
    return NULL;
}

bool rm_fabric_read_json(struct rm_input *input, struct rm_fabric *fabric, struct rm_error *err)
{
    size_t objects = 0;

    for (size_t i = 0; i < input->length; i++)
        objects += input->text[i] == '{' || input->text[i] == '[';
    if (input->length > LIMIT_MIB * RM_MIB || objects > MAX_OBJECTS)
        return rm_reject(err, "%s: it is past the limit of %d MiB or %d objects for a %s file",
                         input->name, LIMIT_MIB, MAX_OBJECTS, format);

    json_t *document = rm_json_parse(input, err);
    bool valid = document && read_document(document, fabric, err);

    json_decref(document);
    return valid;
}
