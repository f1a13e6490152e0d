/* Describes a curve's conditions, and finds the curve nearest to the wanted conditions. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "model/model.h"

#define CONDITION(member, kind) RM_FIELD(struct rm_conditions, member, kind)

const struct rm_field rm_conditions_fields[] = {
    CONDITION(nic, TEXT),          CONDITION(firmware, TEXT),
    CONDITION(direction, TEXT),    CONDITION(op, TEXT),
    CONDITION(poster, TEXT),       CONDITION(memory, TEXT),
    CONDITION(variant, TEXT),      CONDITION(tool, TEXT),
    CONDITION(size_bytes, COUNT),  CONDITION(burst, INT),
    CONDITION(loopback, BOOL),     CONDITION(software, BOOL),
    CONDITION(experimental, BOOL), { 0 },
};

struct rm_conditions rm_conditions_blank(void)
{
    struct rm_conditions conditions = { 0 };

    rm_fields_reset(&conditions, rm_conditions_fields);
    return conditions;
}

/* "ConnectX-6 Dx" out of "MT2892 Family [ConnectX-6 Dx Virtual Function]", as "connectx6dx". */
static void product_name(const char *model, char *name, size_t capacity)
{
    const char *from = strcasestr(model, "BlueField");
    size_t length = 0;

    from = from ? from : strcasestr(model, "ConnectX");
    for (from = from ? from : model; *from && length + 1 < capacity; from++) {
        if (strchr("])(,", *from) || rm_text_starts(from, " V") || rm_text_starts(from, " int"))
            break;
        if (isalnum((unsigned char)*from))
            name[length++] = (char)tolower((unsigned char)*from);
    }
    name[length] = '\0';
}

bool rm_nic_models_alike(const char *a, const char *b)
{
    char names[2][64];

    if (!a || !b)
        return a == b;
    product_name(a, names[0], sizeof(names[0]));
    product_name(b, names[1], sizeof(names[1]));
    return !strcmp(names[0], names[1]);
}

/* The cost of a mismatch in each text field. Direction costs most: one-way traffic has no knee. */
static const struct {
    const char *label;
    size_t offset;
    double cost;
    bool (*alike)(const char *, const char *);
} words[] = {
    { "NIC", offsetof(struct rm_conditions, nic), 16, rm_nic_models_alike },
    { "firmware", offsetof(struct rm_conditions, firmware), 0.5, rm_text_equal },
    { "direction", offsetof(struct rm_conditions, direction), 32, rm_text_equal },
    { "opcode", offsetof(struct rm_conditions, op), 4, rm_text_equal },
    { "poster", offsetof(struct rm_conditions, poster), 8, rm_text_equal },
    { "memory", offsetof(struct rm_conditions, memory), 1, rm_text_equal },
};

static const char *word_of(const struct rm_conditions *conditions, size_t row)
{
    return *(const char *const *)(const void *)((const char *)conditions + words[row].offset);
}

static bool differs(const struct rm_conditions *curve, const struct rm_conditions *wanted,
                    size_t row)
{
    const char *has = word_of(curve, row), *wants = word_of(wanted, row);

    return has && wants && !words[row].alike(has, wants);
}

static double octaves(int64_t has, int64_t wants)
{
    return has > 0 && wants > 0 ? log2((double)has / (double)wants) : 0;
}

static double distance(const struct rm_conditions *curve, const struct rm_conditions *wanted)
{
    /* A curve can predict larger messages than its own, from the link rate, but not smaller. */
    double larger = octaves(curve->size_bytes, wanted->size_bytes);
    double cost = (larger > 0 ? larger : -0.02 * larger);

    cost += 0.5 * fabs(octaves(curve->burst, wanted->burst));
    for (size_t row = 0; row < RM_COUNT(words); row++)
        cost += differs(curve, wanted, row) ? words[row].cost : 0;
    if (!rm_text_equal(curve->variant, wanted->variant))
        cost += wanted->variant ? 64 : 3;
    return cost;
}

/* These experiments do not sweep the active QPs past a knee, so they match only by name. */
static bool is_side_experiment(const char *variant)
{
    return rm_text_equal(variant, RM_VARIANT_IDLE) || rm_text_equal(variant, RM_VARIANT_FEW_QPS);
}

const struct rm_curve *rm_model_nearest(const struct rm_model *model,
                                        const struct rm_conditions *wanted, bool for_budget)
{
    const struct rm_curve *nearest = NULL;
    double least = INFINITY;

    for (size_t i = 0; i < model->curve_count; i++) {
        const struct rm_curve *curve = &model->curves[i];
        const char *variant = curve->conditions.variant;
        double cost = distance(&curve->conditions, wanted);

        if (is_side_experiment(variant) ? !rm_text_equal(variant, wanted->variant)
                                        : for_budget && !curve->sets_budget)
            continue;
        if (for_budget && curve->conditions.experimental && !rm_text_equal(wanted->poster, "gpu"))
            continue;
        if (cost < least) {
            least = cost;
            nearest = curve;
        }
    }
    return nearest;
}

const struct rm_curve *rm_model_choose(const struct rm_model *model,
                                       const struct rm_conditions *wanted)
{
    const struct rm_curve *curve = rm_model_nearest(model, wanted, model->curves[0].sets_budget);

    return curve ? curve : model->curves;
}

char *rm_conditions_difference(const struct rm_conditions *curve,
                               const struct rm_conditions *wanted)
{
    struct rm_buffer text = { 0 };

    for (size_t row = 0; row < RM_COUNT(words); row++) {
        if (differs(curve, wanted, row)) {
            rm_buffer_join(&text, "; ", "");
            rm_buffer_printf(&text, "%s %s, not %s", words[row].label, word_of(curve, row),
                             word_of(wanted, row));
        }
    }
    if (octaves(curve->size_bytes, wanted->size_bytes) > 0) {
        rm_buffer_join(&text, "; ", "");
        rm_buffer_printf(&text, "size %s, not %s", rm_show_size(curve->size_bytes).text,
                         rm_show_size(wanted->size_bytes).text);
    }
    if (octaves(curve->burst, wanted->burst) != 0) {
        rm_buffer_join(&text, "; ", "");
        rm_buffer_printf(&text, "burst %d, not %d", curve->burst, wanted->burst);
    }
    return text.text;
}

static void add_traffic(struct rm_buffer *text, const struct rm_conditions *conditions)
{
    if (!conditions->direction && conditions->size_bytes < 0 && !conditions->op)
        return;
    rm_buffer_join(text, ", ", "");
    if (conditions->direction)
        rm_buffer_printf(text, "%s ", conditions->direction);
    if (conditions->size_bytes >= 0)
        rm_buffer_printf(text, "%s ", rm_show_size(conditions->size_bytes).text);
    rm_buffer_printf(text, "%ss", conditions->op ? conditions->op : "message");
}

char *rm_conditions_text(const struct rm_conditions *conditions)
{
    const struct {
        bool holds;
        const char *text;
    } marks[] = {
        { rm_text_equal(conditions->memory, "gpu"), "GPU memory" },
        { rm_text_equal(conditions->poster, "cpu"), "posted by a CPU" },
        { rm_text_equal(conditions->poster, "gpu"),
          conditions->experimental ? "posted by a GPU (experimental)" : "posted by a GPU" },
        { conditions->loopback, "loopback" },
        { conditions->software, "software RDMA" },
        { conditions->tool, conditions->tool },
    };
    struct rm_buffer text = { 0 };

    if (conditions->nic)
        rm_buffer_add(&text, conditions->nic);
    if (conditions->nic && conditions->firmware)
        rm_buffer_printf(&text, " (firmware %s)", conditions->firmware);
    add_traffic(&text, conditions);
    if (conditions->burst > 0) {
        rm_buffer_join(&text, ", ", "");
        rm_buffer_printf(&text, "burst %d", conditions->burst);
    }
    for (size_t i = 0; i < RM_COUNT(marks); i++) {
        if (marks[i].holds)
            rm_buffer_join(&text, ", ", marks[i].text);
    }
    if (conditions->variant) {
        rm_buffer_join(&text, ", ", "");
        rm_buffer_printf(&text, "the \"%s\" experiment", conditions->variant);
    }
    if (!text.length)
        rm_buffer_add(&text, "conditions not stated");
    return rm_buffer_take(&text);
}
