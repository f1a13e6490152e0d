/*
 * Reads `kubectl get nodes -o json`, whose labels say where each node is. A large cluster's list
 * is mostly status, so only the nodes' metadata is parsed, one at a time.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hostlist.h"
#include "base/json.h"
#include "base/text.h"
#include "topologies/fabric/fabric_internal.h"

enum { MAX_TIERS = 4, VALUE_LIMIT_MIB = 4 };

/* Each scheme's labels, from the nearest switch upwards. A node needs only the first. */
static const char *const schemes[][MAX_TIERS] = {
    { "fabric.topograph.run/tier-0", "fabric.topograph.run/tier-1", "fabric.topograph.run/tier-2",
      "fabric.topograph.run/tier-3" },
    { "network.topology.nvidia.com/leaf", "network.topology.nvidia.com/spine",
      "network.topology.nvidia.com/core" },
    { "network.topology.nvidia.com/block", "network.topology.nvidia.com/spine",
      "network.topology.nvidia.com/datacenter" },
    { "topology.k8s.aws/network-node-layer-4", "topology.k8s.aws/network-node-layer-3",
      "topology.k8s.aws/network-node-layer-2", "topology.k8s.aws/network-node-layer-1" },
    { "topology.k8s.aws/network-node-layer-3", "topology.k8s.aws/network-node-layer-2",
      "topology.k8s.aws/network-node-layer-1" },
    { "cloud.google.com/gce-topology-subblock", "cloud.google.com/gce-topology-block" },
    { "oci.oraclecloud.com/rdma.local_block_id", "oci.oraclecloud.com/rdma.network_block_id",
      "oci.oraclecloud.com/rdma.hpc_island_id" },
    { "ib.coreweave.cloud/leafgroup", "ib.coreweave.cloud/superpod", "ib.coreweave.cloud/fabric" },
};

static const char *const domain_labels[] = { "nvidia.com/gpu.clique",
                                             "accelerator.topograph.run/domain",
                                             "network.topology.nvidia.com/accelerator", NULL };

struct reader {
    struct rm_input *input;
    struct rm_fabric *fabric;
    struct rm_names paths; /* of the switches, in the order of the fabric's */
    int *tops;             /* the switches that no label puts under another */
    size_t top_count, nodes;
};

static const char *label_of(const json_t *labels, const char *key)
{
    const char *value = key ? rm_json_get_string(labels, key) : NULL;

    return value && *value ? value : NULL;
}

/* Keys a switch by parent, label and value, since a value such as "1" may recur elsewhere. */
static int find_switch(struct reader *reader, int parent, const char *label, const char *value)
{
    struct rm_fabric *fabric = reader->fabric;
    int index = rm_names_addf(&reader->paths, "%d %s %s", parent, label, value);

    if ((size_t)index == fabric->switch_count) {
        rm_fabric_add_unique_switch(fabric, value);
        fabric->switches[index].label = label;
        if (parent >= 0)
            rm_fabric_link(fabric, index, parent, NAN);
        else
            *RM_APPEND(reader->tops, reader->top_count) = index;
    }
    return index;
}

static int find_leaf(struct reader *reader, const json_t *labels, const char *domain_label)
{
    for (size_t i = 0; i < RM_COUNT(schemes); i++) {
        int below = -1;

        for (int tier = MAX_TIERS - 1; label_of(labels, schemes[i][0]) && tier >= 0; tier--)
            if (label_of(labels, schemes[i][tier]))
                below = find_switch(reader, below, schemes[i][tier],
                                    label_of(labels, schemes[i][tier]));
        if (below >= 0)
            return below;
    }
    return domain_label ? find_switch(reader, -1, domain_label, label_of(labels, domain_label))
                        : -1;
}

static bool add_node(struct reader *reader, const json_t *metadata, struct rm_error *err)
{
    struct rm_fabric *fabric = reader->fabric;
    const json_t *labels = json_object_get(metadata, "labels");
    const char *name = rm_json_get_string(metadata, "name"), *const *domain_label = domain_labels;

    if (!name)
        return rm_reject(err, "an item has no metadata.name, so it is not a node");
    while (*domain_label && !label_of(labels, *domain_label))
        domain_label++;

    int leaf = find_leaf(reader, labels, *domain_label);

    if (leaf >= 0) {
        int host = rm_fabric_add_host(fabric, name);
        const char *alias = label_of(labels, "kubernetes.io/hostname");

        rm_fabric_attach(fabric, name, (struct rm_fabric_port){ NULL, leaf, NAN, -1 });
        fabric->hosts[host].domain =
            rm_names_keep(&fabric->strings, label_of(labels, *domain_label));
        fabric->hosts[host].alias =
            rm_text_equal(alias, name) ? NULL : rm_names_keep(&fabric->strings, alias);
        fabric->domain_label = *domain_label ? *domain_label : fabric->domain_label;
    }
    return (++reader->nodes <= RM_MAX_HOSTS && fabric->switch_count <= RM_FABRIC_MAX_SWITCHES) ||
           rm_reject(err, RM_FABRIC_PAST_LIMITS);
}

/* Consumes the character if it comes next. */
static bool accept_char(struct rm_input *input, char character)
{
    input->offset += strspn(input->text + input->offset, " \t\n");
    if (input->text[input->offset] != character)
        return false;
    input->offset++;
    return true;
}

static bool expect_char(struct rm_input *input, char character, struct rm_error *err)
{
    return accept_char(input, character) ||
           rm_reject(err, "it is not valid JSON, or it is cut short: '%c' expected", character);
}

static json_t *next_value(struct rm_input *input, struct rm_error *err)
{
    size_t length = RM_MIN(input->length - input->offset, VALUE_LIMIT_MIB * RM_MIB);
    json_error_t fault;
    json_t *value = json_loadb(input->text + input->offset, length,
                               JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &fault);
    size_t used = RM_MIN((size_t)RM_MAX(fault.position, 0), length);

    input->offset += used;
    if (!value && used == VALUE_LIMIT_MIB * RM_MIB)
        rm_reject(err, "one node's metadata is past the limit of %d MiB", VALUE_LIMIT_MIB);
    else if (!value)
        rm_reject(err, "it is not valid JSON, or it is cut short: %s", fault.text);
    return value;
}

/* Moves past a value without building it: only its quotes and brackets are followed. */
static bool skip_value(struct rm_input *input, struct rm_error *err)
{
    const char *at = input->text + input->offset;
    size_t depth = 0;

    for (; *(at += strcspn(at, depth ? "\"[]{}" : "\"[]{},")); at++) {
        if (*at == '"') {
            while (*(at += 1 + strcspn(at + 1, "\"\\")) == '\\' && at[1])
                at++;
            if (*at != '"')
                break;
        } else if (*at == '[' || *at == '{') {
            depth++;
        } else if (!depth--) {
            break;
        }
    }
    input->offset = (size_t)(at - input->text);
    return (*at && *at != '\\') || rm_reject(err, "it is not valid JSON, or it is cut short");
}

static bool read_object(struct reader *reader, bool is_item, struct rm_error *err);

static bool read_items(struct reader *reader, struct rm_error *err)
{
    bool valid = expect_char(reader->input, '[', err);

    if (valid && accept_char(reader->input, ']'))
        return true;
    for (bool more = valid; more; more = valid && accept_char(reader->input, ','))
        valid = read_object(reader, true, err);
    return valid && expect_char(reader->input, ']', err);
}

/* Adds a node from its metadata. The list's own metadata, which has no name, is skipped. */
static bool read_metadata(struct reader *reader, bool is_item, struct rm_error *err)
{
    json_t *metadata = next_value(reader->input, err);
    bool is_list = !is_item && !json_object_get(metadata, "name");
    bool valid = metadata && (is_list || add_node(reader, metadata, err));

    json_decref(metadata);
    return valid;
}

/* A list of nodes, one of its items, or a lone node. */
static bool read_object(struct reader *reader, bool is_item, struct rm_error *err)
{
    struct rm_input *input = reader->input;
    bool valid = expect_char(input, '{', err);

    if (valid && accept_char(input, '}'))
        return true;
    for (bool more = valid; more; more = valid && accept_char(input, ',')) {
        json_t *key = next_value(input, err);

        if (!key || !expect_char(input, ':', err))
            valid = false;
        else if (!is_item && rm_text_equal(json_string_value(key), "items"))
            valid = read_items(reader, err);
        else if (rm_text_equal(json_string_value(key), "metadata"))
            valid = read_metadata(reader, is_item, err);
        else
            valid = skip_value(input, err);
        json_decref(key);
    }
    return valid && expect_char(input, '}', err);
}

static bool finish_reading(struct reader *reader, struct rm_error *err)
{
    struct rm_fabric *fabric = reader->fabric;

    if (!reader->nodes)
        return rm_reject(err,
                         "%s: it lists no node: give the output of `kubectl get nodes -o json`",
                         reader->input->name);
    if (!fabric->host_count)
        return rm_reject(
            err, "%s: none of its %zu nodes has a label that places it, such as %s, %s or %s",
            reader->input->name, reader->nodes, schemes[1][0], schemes[4][0], domain_labels[0]);

    /* Join the top switches under an assumed root. The space keeps its name unlike any label. */
    int top = reader->top_count > 1 ? rm_fabric_add_switch(fabric, "the cluster") : -1;

    for (size_t i = 0; top >= 0 && i < reader->top_count; i++)
        rm_fabric_link(fabric, reader->tops[i], top, NAN);
    return true;
}

bool rm_fabric_read_kubernetes(struct rm_input *input, struct rm_fabric *fabric,
                               struct rm_error *err)
{
    struct reader reader = { input, fabric };
    bool valid = read_object(&reader, false, err);

    fabric->kind = "kubernetes";
    fabric->ranked = true;
    if (!valid) {
        size_t line = 1;

        for (size_t i = 0; i < input->offset; i++)
            line += input->text[i] == '\n';
        rm_error_prefix(err, "%s:%zu", input->name, line);
    }
    valid = valid && finish_reading(&reader, err);
    rm_names_clear(&reader.paths);
    free(reader.tops);
    return valid;
}
