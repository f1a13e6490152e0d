/* Reads topology.yaml: the cluster's default topology, or else the first tree or block. */
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "base/buffer.h"
#include "base/text.h"
#include "topologies/fabric/fabric_internal.h"

enum { LIMIT_MIB = 16, MAX_DEPTH = 32, MAX_EVENTS = 1 << 21, MAX_ANCHORS = 100 };

struct reader {
    const struct rm_input *input;
    yaml_document_t document;
    struct rm_slurm_reader slurm;
};

static void open_parser(yaml_parser_t *parser, const struct rm_input *input)
{
    yaml_parser_initialize(parser);
    yaml_parser_set_input_string(parser, (const unsigned char *)input->text, input->length);
}

static bool reject_syntax(const struct rm_input *input, const yaml_parser_t *parser,
                          struct rm_error *err)
{
    return rm_reject(err, "%s:%zu: it is not valid YAML, or it is cut short: %s", input->name,
                     parser->problem_mark.line + 1,
                     parser->problem ? parser->problem : "no memory");
}

static bool names_anchor(const yaml_event_t *event)
{
    return event->type == YAML_ALIAS_EVENT ||
           (event->type == YAML_SCALAR_EVENT && event->data.scalar.anchor) ||
           (event->type == YAML_SEQUENCE_START_EVENT && event->data.sequence_start.anchor) ||
           (event->type == YAML_MAPPING_START_EVENT && event->data.mapping_start.anchor);
}

/* libyaml's loader has no limits of its own, and slows down with depth and with anchors. */
static bool check_limits(const struct rm_input *input, struct rm_error *err)
{
    yaml_parser_t parser;
    int depth = 0, events = 0, anchors = 0;
    bool valid = true;

    if (input->length > LIMIT_MIB * RM_MIB)
        return rm_reject(err, "%s: it is past the limit of %d MiB for YAML", input->name,
                         LIMIT_MIB);
    open_parser(&parser, input);
    for (bool ended = false; valid && !ended;) {
        yaml_event_t event;

        if (!yaml_parser_parse(&parser, &event)) {
            valid = reject_syntax(input, &parser, err);
            break;
        }
        depth += event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT;
        depth -= event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT;
        anchors += names_anchor(&event);
        ended = event.type == YAML_STREAM_END_EVENT;
        if (depth > MAX_DEPTH || ++events > MAX_EVENTS || anchors > MAX_ANCHORS)
            valid = rm_reject(
                err, "%s:%zu: it is past the limit of %d levels, %d values or %d anchors",
                input->name, event.start_mark.line + 1, MAX_DEPTH, MAX_EVENTS, MAX_ANCHORS);
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return valid;
}

static const char *text_of(const yaml_node_t *node)
{
    return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static yaml_node_t *member(struct reader *reader, const yaml_node_t *node, const char *key)
{
    if (!node || node->type != YAML_MAPPING_NODE)
        return NULL;
    for (yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const char *name = text_of(yaml_document_get_node(&reader->document, pair->key));

        if (name && strcasecmp(name, key) == 0)
            return yaml_document_get_node(&reader->document, pair->value);
    }
    return NULL;
}

/* NULL past the end. A scalar counts as a list of one. */
static yaml_node_t *item(struct reader *reader, yaml_node_t *node, size_t index)
{
    if (!node || node->type != YAML_SEQUENCE_NODE)
        return index ? NULL : node;

    const yaml_node_item_t *items = node->data.sequence.items.start;

    return index < (size_t)(node->data.sequence.items.top - items)
               ? yaml_document_get_node(&reader->document, items[index])
               : NULL;
}

/* A value, or a list's values joined by commas; NULL if there are none. The caller frees it. */
static char *list_of(struct reader *reader, const yaml_node_t *node, const char *key)
{
    yaml_node_t *list = member(reader, node, key), *value;
    struct rm_buffer text = { 0 };

    for (size_t i = 0; (value = item(reader, list, i)) && text.length <= LIMIT_MIB * RM_MIB; i++)
        if (text_of(value))
            rm_buffer_join(&text, ",", text_of(value));
    return text.text;
}

static bool read_entry(struct reader *reader, const yaml_node_t *entry, bool is_block,
                       struct rm_error *err)
{
    const char *name = text_of(member(reader, entry, is_block ? "block" : "switch"));
    char *nodes = list_of(reader, entry, "nodes"), *children = list_of(reader, entry, "children");
    bool valid = is_block ? rm_slurm_add_block(&reader->slurm, name, nodes, err)
                          : rm_slurm_add_switch(&reader->slurm, name, nodes, children, err);

    if (!valid)
        rm_error_prefix(err, "%s:%zu", reader->input->name, entry->start_mark.line + 1);
    free(nodes);
    free(children);
    return valid;
}

static yaml_node_t *choose_topology(struct reader *reader)
{
    static const char *const yes[] = { "true", "yes", "on", "1", NULL };
    yaml_node_t *root = yaml_document_get_root_node(&reader->document), *topology, *first = NULL;

    for (size_t i = 0; (topology = item(reader, root, i)); i++) {
        const char *is_default = text_of(member(reader, topology, "cluster_default"));

        if (!member(reader, topology, "tree") && !member(reader, topology, "block"))
            continue;
        if (is_default && rm_text_choice(is_default, yes) >= 0)
            return topology;
        first = first ? first : topology;
    }
    return first;
}

static bool read_topology(struct reader *reader, struct rm_error *err)
{
    struct rm_fabric *fabric = reader->slurm.fabric;
    yaml_node_t *topology = choose_topology(reader), *block = member(reader, topology, "block");
    yaml_node_t *entries = block ? member(reader, block, "blocks")
                                 : member(reader, member(reader, topology, "tree"), "switches");
    yaml_node_t *entry;

    if (!entries)
        return rm_reject(err, "%s: none of its topologies is a tree with switches, or has blocks",
                         reader->input->name);
    for (size_t i = 0; (entry = item(reader, entries, i)); i++)
        if (!read_entry(reader, entry, block, err))
            return false;

    char *sizes = list_of(reader, block, "block_sizes");

    fabric->block_sizes = rm_names_keep(&fabric->strings, sizes);
    free(sizes);
    if (rm_slurm_finish(&reader->slurm, err))
        return true;
    rm_error_prefix(err, "%s", reader->input->name);
    return false;
}

/* Turns a title, such as the command that printed the file, into a comment. */
static void hide_title(char *text)
{
    for (size_t length; *text; text += length + (text[length] != '\0')) {
        length = strcspn(text, "\n");

        bool is_prompt = *text == '[' && memchr(text, '@', strcspn(text, "] \n"));

        if ((!is_prompt && strchr("-[{%", text[strspn(text, " ")])) ||
            strncasecmp(text, "topology:", 9) == 0)
            return;
        if (length)
            *text = '#';
    }
}

bool rm_fabric_read_yaml(struct rm_input *input, struct rm_fabric *fabric, struct rm_error *err)
{
    struct reader reader = { .input = input, .slurm = { fabric } };
    yaml_parser_t parser;

    rm_input_drop_prefixes(input);
    hide_title(input->text);
    if (!check_limits(input, err))
        return false;
    open_parser(&parser, input);

    bool loaded = yaml_parser_load(&parser, &reader.document) || reject_syntax(input, &parser, err);
    bool valid = loaded && read_topology(&reader, err);

    if (loaded)
        yaml_document_delete(&reader.document);
    yaml_parser_delete(&parser);
    rm_names_clear(&reader.slurm.defined);
    return valid;
}
