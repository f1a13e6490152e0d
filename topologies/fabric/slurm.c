/* Switches and blocks, as both of Slurm's formats give them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"
#include "base/text.h"
#include "topologies/fabric/fabric_internal.h"

static bool define(struct rm_slurm_reader *reader, const char *name, struct rm_error *err)
{
    if (!name || !*name)
        return rm_reject(err, "a switch or block has no name");
    if (rm_names_find(&reader->defined, name) >= 0)
        return rm_reject(err, "%.80s is defined twice: remove or rename one", name);
    if (reader->blocks && reader->blocks != reader->defined.count + 1)
        return rm_reject(err, "it mixes switches and blocks, and Slurm takes only one kind");
    rm_names_add(&reader->defined, name);
    return true;
}

/* Puts the names of `list` under the switch `parent`, as hosts or else as child switches. */
static bool add_members(struct rm_slurm_reader *reader, int parent, const char *list, bool hosts,
                        struct rm_error *err)
{
    struct rm_fabric *fabric = reader->fabric;
    struct rm_names names = { 0 };
    bool valid = !list || rm_hostlist_expand(list, &names, err);

    for (size_t i = 0; valid && i < names.count; i++) {
        if (!hosts) {
            rm_fabric_link(fabric, rm_fabric_add_switch(fabric, names.items[i]), parent, NAN);
            continue;
        }

        int host = rm_fabric_add_host(fabric, names.items[i]);

        if (reader->blocks && fabric->hosts[host].domain)
            valid = rm_reject(err, "host %s is also in block %.80s", names.items[i],
                              fabric->hosts[host].domain);
        rm_fabric_attach(fabric, names.items[i], (struct rm_fabric_port){ NULL, parent, NAN, -1 });
        if (reader->blocks)
            fabric->hosts[host].domain = fabric->switches[parent].name;
    }
    reader->expanded += names.count;
    rm_names_clear(&names);
    if (fabric->host_count > RM_MAX_HOSTS || fabric->switch_count > RM_FABRIC_MAX_SWITCHES ||
        reader->expanded > RM_FABRIC_MAX_LINKS)
        return rm_reject(err, RM_FABRIC_PAST_LIMITS);
    return valid;
}

bool rm_slurm_add_switch(struct rm_slurm_reader *reader, const char *name, const char *nodes,
                         const char *children, struct rm_error *err)
{
    if (!define(reader, name, err))
        return false;
    if (!nodes && !children)
        return rm_reject(err, "switch %.80s lists neither nodes nor switches", name);

    int index = rm_fabric_add_switch(reader->fabric, name);

    return add_members(reader, index, nodes, true, err) &&
           add_members(reader, index, children, false, err);
}

bool rm_slurm_add_block(struct rm_slurm_reader *reader, const char *name, const char *nodes,
                        struct rm_error *err)
{
    reader->blocks++;
    return define(reader, name, err) &&
           add_members(reader, rm_fabric_add_switch(reader->fabric, name), nodes, true, err);
}

/* Adds a parent for each `fan` of the last `*count` switches, and sets `*count` to the parents. */
static void join_blocks(struct rm_fabric *fabric, size_t *count, size_t fan, int level)
{
    size_t first = fabric->switch_count - *count;

    for (size_t i = 0; i < *count; i++) {
        /* The spaces prevent a clash with any Slurm name. */
        const char *name = rm_names_keepf(&fabric->strings, "level %d block %zu", level, i / fan);

        rm_fabric_link(fabric, (int)(first + i), rm_fabric_add_switch(fabric, name), NAN);
    }
    *count = (*count + fan - 1) / fan;
}

static bool finish_blocks(struct rm_slurm_reader *reader, struct rm_error *err)
{
    const char *sizes = rm_or_empty(reader->fabric->block_sizes);
    size_t count = reader->blocks;
    long previous = 0;
    int level = 1;

    for (const char *at = sizes; *(at += strspn(at, ", "));) {
        char *end;
        long size = strtol(at, &end, 10), fan = previous > 0 ? size / previous : 0;

        if (end == at || size < 1 || size > RM_MAX_HOSTS ||
            (previous && (fan < 2 || size % previous || (fan & (fan - 1)))))
            return rm_reject(err,
                             "the block sizes are '%.80s': each must be a power-of-two multiple "
                             "of the one before",
                             sizes);
        if (previous && count > 1 && level + 1 < RM_FABRIC_MAX_LEVELS)
            join_blocks(reader->fabric, &count, (size_t)fan, level++);
        previous = size;
        at = end;
    }
    if (count > 1)
        join_blocks(reader->fabric, &count, count, level);
    return true;
}

bool rm_slurm_finish(struct rm_slurm_reader *reader, struct rm_error *err)
{
    struct rm_fabric *fabric = reader->fabric;

    fabric->ranked = true;
    fabric->kind = reader->blocks ? "slurm-block" : "slurm-tree";
    for (size_t i = 0; i < fabric->switch_count; i++)
        if (rm_names_find(&reader->defined, fabric->switches[i].name) < 0)
            return rm_reject(err,
                             "switch %.80s is named as a child and never defined: is the file "
                             "cut short?",
                             fabric->switches[i].name);
    return !reader->blocks || finish_blocks(reader, err);
}
