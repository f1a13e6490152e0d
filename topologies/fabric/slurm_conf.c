/* Reads topology.conf, and the similar output of `scontrol show topology`. */
#include <ctype.h>
#include <string.h>

#include "base/buffer.h"
#include "base/text.h"
#include "topologies/fabric/fabric_internal.h"

enum key {
    SWITCH_NAME,
    BLOCK_NAME,
    NODES,
    SWITCHES,
    BLOCK_SIZES,
    LEVEL,
    AGGREGATED_BLOCK,
    LINK_SPEED,
    BLOCK_INDEX,
    BLOCK_SIZE,
    KEY_COUNT,
};

static const char *const keys[] = { "SwitchName",      "BlockName",  "Nodes",
                                    "Switches",        "BlockSizes", "Level",
                                    "AggregatedBlock", "LinkSpeed",  "BlockIndex",
                                    "BlockSize",       NULL };

/* Reads the next line and its continuation lines, without comments. False at the end. */
static bool next_entry(struct rm_input *input, struct rm_buffer *entry)
{
    bool found = false;

    rm_buffer_clear(entry);
    for (char *line; (line = rm_input_line(input));) {
        line = rm_skip_launcher_prefix(line);
        line[strcspn(line, "#")] = '\0';
        line = rm_text_trim(line);
        found = true;
        rm_buffer_add_bytes(entry, line, strlen(line) - rm_text_ends(line, "\\"));
        if (!rm_text_ends(line, "\\"))
            break;
    }
    for (size_t i = 0; i < entry->length; i++)
        if (strchr("\";\t", entry->text[i]))
            entry->text[i] = ' ';
    return found;
}

/* Terminates the key that precedes the equals sign at `sign`, and returns the key's start. */
static char *key_before(const char *start, char *sign)
{
    *sign = '\0';
    while (sign > start && sign[-1] == ' ')
        *--sign = '\0';
    while (sign > start && isalpha((unsigned char)sign[-1]))
        sign--;
    return sign;
}

/* A value runs up to the next key, so that a list may have spaces in it. */
static bool split_entry(char *text, char **values, struct rm_error *err)
{
    char **value = NULL;

    for (char *sign; (sign = strchr(text, '=')); text = sign + 1) {
        char *name = key_before(text, sign);
        int key = rm_text_choice(name, keys);

        if (key < 0 || (!value && name != text))
            return rm_reject(err,
                             "'%.60s' is not a key of topology.conf, such as SwitchName, Nodes "
                             "or Switches",
                             value ? name : text);
        if (values[key])
            return rm_reject(err, "%s is given twice", keys[key]);
        *name = '\0';
        value = &values[key];
        *value = sign + 1;
    }
    for (int key = 0; key < KEY_COUNT; key++)
        if (values[key])
            values[key] = rm_text_trim(values[key]);
    if (!value && strncasecmp(text, "include ", 8) == 0)
        return rm_reject(err,
                         "Include is not followed: give the output of `scontrol show topology`");
    return value ||
           rm_reject(err, "'%.60s' is not a KEY=VALUE line; a comment starts with #", text);
}

static bool read_entry(struct rm_slurm_reader *reader, char *text, struct rm_error *err)
{
    char *values[KEY_COUNT] = { 0 };

    if (!split_entry(text, values, err))
        return false;
    if (values[BLOCK_SIZES])
        reader->fabric->block_sizes = rm_names_keep(&reader->fabric->strings, values[BLOCK_SIZES]);
    if (values[BLOCK_NAME])
        return rm_slurm_add_block(reader, values[BLOCK_NAME], values[NODES], err);
    if (!values[SWITCH_NAME])
        return values[BLOCK_SIZES] || values[AGGREGATED_BLOCK] ||
               rm_reject(err, "the line needs a SwitchName or a BlockName");

    /* scontrol lists every node below an upper switch too. */
    bool upper = values[LEVEL] && values[SWITCHES] && *values[SWITCHES];

    return rm_slurm_add_switch(reader, values[SWITCH_NAME], upper ? NULL : values[NODES],
                               values[SWITCHES], err);
}

bool rm_fabric_read_conf(struct rm_input *input, struct rm_fabric *fabric, struct rm_error *err)
{
    struct rm_slurm_reader reader = { fabric };
    struct rm_buffer entry = { 0 };
    bool valid = true;

    while (valid && next_entry(input, &entry)) {
        char *text = entry.text ? rm_text_trim(entry.text) : NULL;
        bool is_title = text && !reader.defined.count && !strchr(text, '=') &&
                        strncasecmp(text, "include ", 8) != 0;

        if (text && text[strspn(text, ", ")] && !is_title &&
            !(valid = read_entry(&reader, text, err)))
            rm_error_prefix(err, "%s:%zu", input->name, input->line);
    }
    if (valid && !(valid = rm_slurm_finish(&reader, err)))
        rm_error_prefix(err, "%s", input->name);
    rm_buffer_clear(&entry);
    rm_names_clear(&reader.defined);
    return valid;
}
