#include "topologies/readers/hwloc_links.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/stats.h"
#include "base/text.h"
#include "topologies/builder.h"

enum { MAX_ENDS = 1024, TO_SWITCH = -1, TO_OTHER = -2 };

/* One link's rate in MB/s, hwloc's unit. NVLink 1 carries 20,000, which rounds up to one link. */
static const double nvlink_mb_per_s = 25000, xgmi_mb_per_s = 50000;

struct matrix {
    int ends[MAX_ENDS]; /* a GPU's index, TO_SWITCH or TO_OTHER */
    size_t end_count;
    struct rm_values values;
};

/* Resolves a matrix index. `gpus` maps the gp_index of each GPU's child objects to that GPU. */
static int find_end(const json_t *gpus, const char *word)
{
    const char *colon = strchr(word, ':');
    const json_t *gpu = json_object_get(gpus, colon ? colon + 1 : word);

    if (gpu)
        return (int)json_integer_value(gpu);
    return strncasecmp(word, "PCI", 3) == 0 ? TO_SWITCH : TO_OTHER;
}

static void read_words(struct matrix *matrix, const struct rm_element *part, const json_t *gpus)
{
    char *text = rm_strdup(rm_or_empty(part->text)), *rest = NULL;

    for (char *word = strtok_r(text, " \t\n", &rest); word; word = strtok_r(NULL, " \t\n", &rest)) {
        if (rm_element_is(part, "indexes") && matrix->end_count < MAX_ENDS)
            matrix->ends[matrix->end_count++] = find_end(gpus, word);
        else if (rm_element_is(part, "u64values") && matrix->values.count <= MAX_ENDS * MAX_ENDS)
            rm_values_add(&matrix->values, strtod(word, NULL));
    }
    free(text);
}

static void join(struct rm_host *host, const struct matrix *matrix, double link_mb_per_s)
{
    int to_switches[RM_MAX_GPUS] = { 0 };

    host->nvlinks_known = true;
    for (size_t cell = 0; cell < matrix->values.count; cell++) {
        int gpu = matrix->ends[cell / matrix->end_count];
        int other = matrix->ends[cell % matrix->end_count];
        int links = (int)fmin(ceil(fmax(matrix->values.items[cell], 0) / link_mb_per_s), UINT8_MAX);

        if (gpu >= 0 && other >= 0 && links)
            rm_host_set_nvlinks(host, (size_t)gpu, (size_t)other, links);
        else if (gpu >= 0 && other == TO_SWITCH)
            to_switches[gpu] += links;
    }
    rm_host_join_through_switches(host, to_switches);
}

static bool read_matrix(struct rm_host *host, const struct rm_element *element, const json_t *gpus,
                        double link_mb_per_s)
{
    struct matrix matrix = { 0 };

    for (const struct rm_element *part = NULL; (part = rm_element_next(element, part));)
        read_words(&matrix, part, gpus);

    bool square = matrix.values.count == matrix.end_count * matrix.end_count;

    if (square)
        join(host, &matrix, link_mb_per_s);
    rm_values_clear(&matrix.values);
    return square;
}

bool rm_read_hwloc_links(struct rm_host *host, const struct rm_xml *xml,
                         const struct rm_element *const *gpu_elements, struct rm_error *err)
{
    json_t *gpus = json_object();
    bool read = true;

    for (size_t gpu = 0; gpu < host->gpu_count; gpu++)
        for (const struct rm_element *os = NULL; (os = rm_element_next(gpu_elements[gpu], os));)
            json_object_set_new(gpus, rm_element_get(os, "gp_index"), json_integer((int)gpu));
    for (const struct rm_element *at = NULL; read && (at = rm_element_next(xml->elements, at));) {
        const char *name = rm_element_get(at, "name");
        bool xgmi = strcasecmp(name, "XGMIBandwidth") == 0;

        if (xgmi || strcasecmp(name, "NVLinkBandwidth") == 0)
            read = read_matrix(host, at, gpus, xgmi ? xgmi_mb_per_s : nvlink_mb_per_s) ||
                   rm_xml_reject(xml, at, err, "its %s matrix is not square, or has over %d rows",
                                 name, MAX_ENDS);
    }
    json_decref(gpus);
    return read;
}
