#include "model/groups.h"

#include <limits.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/json.h"
#include "base/text.h"
#include "topologies/snapshot.h"

enum { MOST_MEMBERS = 4096, MOST_NAMED = 4 };

static bool holds(const int *numbers, size_t count, int number)
{
    for (size_t i = 0; i < count; i++) {
        if (numbers[i] == number)
            return true;
    }
    return false;
}

int rm_groups_of_gpu(const struct rm_groups *groups, int gpu)
{
    for (size_t i = 0; i < groups->count; i++) {
        if (holds(groups->items[i].gpus, groups->items[i].gpu_count, gpu))
            return (int)i;
    }
    return -1;
}

int rm_groups_of_numa(const struct rm_groups *groups, int numa)
{
    for (size_t i = 0; i < groups->count; i++) {
        if (holds(groups->items[i].numas, groups->items[i].numa_count, numa))
            return (int)i;
    }
    return -1;
}

int rm_groups_of_nic(const struct rm_groups *groups, const char *nic)
{
    for (size_t i = 0; i < groups->count; i++) {
        for (size_t j = 0; j < groups->items[i].nic_count; j++) {
            if (rm_text_equal(groups->items[i].nics[j], nic))
                return (int)i;
        }
    }
    return -1;
}

enum rm_path rm_groups_path(const struct rm_groups *groups, int gpu, const char *nic)
{
    int of_gpu = rm_groups_of_gpu(groups, gpu), of_nic = rm_groups_of_nic(groups, nic);

    for (size_t i = 0; i < groups->closest_count; i++) {
        if (groups->closest[i].gpu == gpu && rm_text_equal(groups->closest[i].nic, nic))
            return RM_PATH_PIX;
    }
    if (of_gpu < 0 || of_nic < 0)
        return RM_PATH_UNKNOWN;
    return of_gpu == of_nic ? RM_PATH_NODE : RM_PATH_SYS;
}

static void check_node(struct rm_names *faults, const struct rm_groups *groups, int group,
                       const char *device, int declared_numa)
{
    int declared_group = rm_groups_of_numa(groups, declared_numa);

    if (group >= 0 && groups->items[group].numa_count && declared_group >= 0 &&
        declared_group != group) {
        rm_names_keepf(faults, "%s is declared on NUMA node %d but is fastest from node %d", device,
                       declared_numa, groups->items[group].numas[0]);
    }
}

static void check_nodes(struct rm_names *faults, const struct rm_groups *groups,
                        const struct rm_host *declared)
{
    for (size_t nic = 0; nic < declared->nic_count; nic++) {
        const char *label = rm_host_nic_label(declared, nic);

        check_node(faults, groups, rm_groups_of_nic(groups, label), label,
                   declared->nics[nic].slot.numa);
    }
    for (size_t gpu = 0; gpu < declared->gpu_count; gpu++) {
        char label[32];

        snprintf(label, sizeof(label), "GPU %zu", gpu);
        check_node(faults, groups, rm_groups_of_gpu(groups, (int)gpu), label,
                   declared->gpus[gpu].slot.numa);
    }
}

/* Reports a GPU whose declared nearest NIC was measured as slower than another NIC. */
static void check_paths(struct rm_names *faults, const struct rm_groups *groups,
                        const struct rm_host *declared, size_t gpu)
{
    enum rm_path best_declared = RM_PATH_COUNT, its_measure = RM_PATH_COUNT;
    enum rm_path best_measure = RM_PATH_COUNT;
    const char *nearest = NULL, *fastest = NULL;

    for (size_t nic = 0; nic < declared->nic_count; nic++) {
        const char *label = rm_host_nic_label(declared, nic);
        enum rm_path path = rm_host_path(declared, gpu, nic);
        enum rm_path measure = rm_groups_path(groups, (int)gpu, label);

        if (path == RM_PATH_UNKNOWN || measure == RM_PATH_UNKNOWN)
            continue;
        if (path < best_declared || (path == best_declared && measure < its_measure)) {
            best_declared = path;
            its_measure = measure;
            nearest = label;
        }
        if (measure < best_measure) {
            best_measure = measure;
            fastest = label;
        }
    }
    if (best_measure < its_measure) {
        rm_names_keepf(faults, "GPU %zu is declared nearest to %s but is faster through %s", gpu,
                       nearest, fastest);
    }
}

char *rm_groups_contradiction(const struct rm_groups *groups, const struct rm_host *declared)
{
    struct rm_names faults = { 0 };
    struct rm_buffer sentence = { 0 };

    check_nodes(&faults, groups, declared);
    for (size_t gpu = 0, of_nodes = faults.count; gpu < declared->gpu_count && !of_nodes; gpu++)
        check_paths(&faults, groups, declared, gpu);
    if (!faults.count)
        return NULL;
    rm_buffer_add(&sentence, "The measurements contradict the topology (an experimental check)");
    for (size_t i = 0; i < RM_MIN(faults.count, MOST_NAMED); i++)
        rm_buffer_join(&sentence, i ? "; " : ": ", faults.items[i]);
    if (faults.count > MOST_NAMED)
        rm_buffer_printf(&sentence, "; and %zu more", faults.count - MOST_NAMED);
    rm_buffer_printf(&sentence, ". A far path keeps %.0f%% of the rate.", 100 * groups->far_ratio);
    rm_names_clear(&faults);
    return rm_buffer_take(&sentence);
}

char *rm_groups_check_host(const struct rm_run *run, const char *host)
{
    const struct rm_run_host *record = rm_run_host(run, host);
    struct rm_groups groups;

    if (!record || !record->topology)
        return NULL;
    rm_groups_infer(&groups, run, host);

    struct rm_host *declared =
        groups.count && !groups.unsteady ? rm_host_from_json(record->topology, NULL) : NULL;
    char *contradiction = declared ? rm_groups_contradiction(&groups, declared) : NULL;

    rm_host_destroy(declared);
    rm_groups_clear(&groups);
    return contradiction;
}

static const struct rm_field groups_fields[] = {
    RM_FIELD(struct rm_groups, host, TEXT),
    RM_FIELD(struct rm_groups, declined, TEXT),
    RM_FIELD(struct rm_groups, far_ratio, REAL),
    { 0 },
};

static const struct rm_field closest_fields[] = {
    RM_FIELD(struct rm_closest, gpu, INT),
    RM_FIELD(struct rm_closest, nic, TEXT),
    { 0 },
};

static json_t *numbers_to_json(const int *numbers, size_t count)
{
    json_t *array = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_integer(numbers[i]));
    return array;
}

json_t *rm_groups_to_json(const struct rm_groups *groups)
{
    if (!groups->count && !groups->declined)
        return json_null();

    json_t *members = json_array();
    json_t *object =
        rm_fields_write(json_pack("{sb}", "experimental", true), groups, groups_fields);

    for (size_t i = 0; i < groups->count; i++) {
        const struct rm_group *group = &groups->items[i];

        json_array_append_new(
            members, json_pack("{sososo}", "gpus", numbers_to_json(group->gpus, group->gpu_count),
                               "nics", rm_json_strings(group->nics, group->nic_count), "numas",
                               numbers_to_json(group->numas, group->numa_count)));
    }
    json_object_set_new(object, "members", members);
    json_object_set_new(object, "closest",
                        rm_fields_write_list(groups->closest, groups->closest_count,
                                             sizeof(*groups->closest), closest_fields));
    return object;
}

static bool is_list(const json_t *array)
{
    return !array || (json_is_array(array) && json_array_size(array) <= MOST_MEMBERS);
}

static bool read_numbers(const json_t *array, int **numbers, size_t *count)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *number = json_array_get(array, i);

        if (!json_is_integer(number) || json_integer_value(number) < 0 ||
            json_integer_value(number) > INT_MAX)
            return false;
        *RM_APPEND(*numbers, *count) = (int)json_integer_value(number);
    }
    return is_list(array);
}

static bool read_group(struct rm_group *group, const json_t *object, struct rm_names *strings)
{
    const json_t *nics = json_object_get(object, "nics");

    for (size_t i = 0; i < json_array_size(nics); i++) {
        const char *name = json_string_value(json_array_get(nics, i));

        if (!name)
            return false;
        *RM_APPEND(group->nics, group->nic_count) = rm_names_keep(strings, name);
    }
    return is_list(nics) &&
           read_numbers(json_object_get(object, "gpus"), &group->gpus, &group->gpu_count) &&
           read_numbers(json_object_get(object, "numas"), &group->numas, &group->numa_count);
}

bool rm_groups_from_json(struct rm_groups *groups, const json_t *object, struct rm_error *err)
{
    const json_t *members = json_object_get(object, "members");
    const json_t *closest = json_object_get(object, "closest");

    if (!object || json_is_null(object))
        return true;

    bool read = rm_fields_read(object, groups, groups_fields, &groups->strings, NULL) &&
                is_list(members) && is_list(closest);

    for (size_t i = 0; i < json_array_size(members) && read; i++) {
        read = read_group(RM_APPEND(groups->items, groups->count), json_array_get(members, i),
                          &groups->strings);
    }
    for (size_t i = 0; i < json_array_size(closest) && read; i++) {
        read = rm_fields_read(json_array_get(closest, i),
                              RM_APPEND(groups->closest, groups->closest_count), closest_fields,
                              &groups->strings, NULL);
    }
    return read || rm_reject(err, "its \"groups\" are malformed. Make it again with `railmap fit`");
}

void rm_groups_clear(struct rm_groups *groups)
{
    for (size_t i = 0; i < groups->count; i++) {
        free(groups->items[i].gpus);
        free(groups->items[i].numas);
        free(groups->items[i].nics);
    }
    free(groups->items);
    free(groups->closest);
    rm_names_clear(&groups->strings);
    *groups = (struct rm_groups){ 0 };
}
