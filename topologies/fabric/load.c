/* Detects a fabric file's format from its content. */
#include <string.h>

#include "base/alloc.h"
#include "topologies/fabric/fabric_internal.h"

enum { LINE_START = 255 }; /* enough of a line to detect the format */

/* Whether a line starts with `key`, perhaps as a list's item, and one of `signs` follows. */
static bool starts_with_key(const char *line, const char *key, const char *signs)
{
    line += strspn(line, " \t-[{\"'");
    if (strncasecmp(line, key, strlen(key)) != 0)
        return false;
    line += strlen(key);
    line += strspn(line, " \t\"'");
    return *line && strchr(signs, *line);
}

static rm_fabric_reader *reader_for_line(const char *line)
{
    static const struct {
        const char *key, *signs;
        rm_fabric_reader *reader;
    } marks[] = {
        { "SwitchName", "=", rm_fabric_read_conf },
        { "BlockName", "=", rm_fabric_read_conf },
        { "topology", ":", rm_fabric_read_yaml },
        { "switchguid", "=", rm_fabric_read_ibnetdiscover },
        { "caguid", "=", rm_fabric_read_ibnetdiscover },
        { "Switch", "123456789", rm_fabric_read_ibnetdiscover },
    };

    for (size_t i = 0; i < RM_COUNT(marks); i++)
        if (starts_with_key(line, marks[i].key, marks[i].signs))
            return marks[i].reader;
    return NULL;
}

/* Leaves the input at the start of a JSON document, which may come after a title. */
static rm_fabric_reader *start_json(struct rm_input *input)
{
    rm_input_drop_prefixes(input);

    const char *object = rm_input_find_object(input);

    input->offset = (size_t)(object - input->text);
    return strstr(object, "\"railmap-fabric\"") ? rm_fabric_read_json : rm_fabric_read_kubernetes;
}

static rm_fabric_reader *find_reader(struct rm_input *input)
{
    const char *object = rm_input_find_object(input);

    for (char *line = input->text; *line; line = strchrnul(line, '\n'), line += *line != '\0') {
        char start[LINE_START + 1];
        size_t length = RM_MIN(strcspn(line, "\n"), LINE_START);

        memcpy(start, line, length);
        start[length] = '\0';

        rm_fabric_reader *reader = reader_for_line(rm_skip_launcher_prefix(start));

        if (reader)
            return reader;
        if (object && strchrnul(line, '\n') > object)
            return start_json(input);
    }
    return NULL;
}

struct rm_fabric *rm_fabric_parse(struct rm_input *input, struct rm_error *err)
{
    rm_fabric_reader *reader = find_reader(input);
    struct rm_fabric *fabric = rm_fabric_create(input->name, NULL);

    if (!reader)
        rm_reject(err,
                  "%s: it describes no fabric that railmap knows: give Slurm's topology.conf or "
                  "topology.yaml, or the output of ibnetdiscover or of `kubectl get nodes -o json`",
                  input->name);
    if (reader && reader(input, fabric, err) && rm_fabric_finish(fabric, err))
        return fabric;
    rm_fabric_destroy(fabric);
    return NULL;
}

struct rm_fabric *rm_fabric_load(const char *path, struct rm_error *err)
{
    struct rm_input input;
    struct rm_fabric *fabric = rm_input_load(&input, path, RM_FABRIC_LIMIT_BYTES, err)
                                   ? rm_fabric_parse(&input, err)
                                   : NULL;

    rm_input_clear(&input);
    return fabric;
}
