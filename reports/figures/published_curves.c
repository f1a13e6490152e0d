/* The published curves that a figure shows beside a run's. */
#include <math.h>

#include "base/text.h"
#include "model/model.h"
#include "reports/figures/figures.h"

/*
 * arXiv:2610.01380's two-way GPU-posted writes with the queues in host memory, where railmap's
 * kernel has them. With the queues in GPU memory, which is the published model's curve, the same
 * counts keep 0.82 and 0.41.
 */
static struct rm_point host_queue_points[] = {
    { .qps = 1984, .rate = 0.50, .min = NAN, .max = NAN },
    { .qps = 2976, .rate = 0.29, .min = NAN, .max = NAN },
};
static const struct rm_curve host_queues = {
    .conditions = { .nic = "ConnectX-7",
                    .direction = "two-way",
                    .op = "write",
                    .poster = "gpu",
                    .size_bytes = 8,
                    .burst = 1 },
    .origin = RM_ORIGIN_PUBLISHED,
    .fit = { .points = host_queue_points,
             .point_count = RM_COUNT(host_queue_points),
             .peak_rate = 1 },
};

const struct rm_curve *rm_nearest_published(const struct rm_model *published,
                                            const struct rm_curve *curve)
{
    struct rm_conditions wanted = rm_conditions_blank();

    wanted.direction = curve->conditions.direction ? curve->conditions.direction : "two-way";
    wanted.poster = curve->conditions.poster;
    wanted.size_bytes = curve->conditions.size_bytes;
    wanted.burst = curve->conditions.burst;
    return rm_model_nearest(published, &wanted, false);
}

void rm_plot_published(struct rm_document *doc, struct rm_curve_plot *plot,
                       const struct rm_model *published, const struct rm_curve *curve)
{
    const struct rm_curve *nearest = rm_nearest_published(published, curve);
    const struct rm_conditions *of = &nearest->conditions;
    bool gpu = rm_text_equal(of->poster, "gpu"), one_way = rm_text_equal(of->direction, "one-way");
    const char *name = rm_join(doc, ", ", "Published", of->nic, gpu ? "GPU-posted" : NULL,
                               one_way ? "one-way" : NULL);

    for (size_t i = 0; i < plot->count; i++)
        if (plot->items[i].curve == nearest)
            return;
    if (gpu && !one_way) {
        plot->items[plot->count++] =
            (struct rm_named_curve){ nearest, rm_say(doc, "%s, queues in GPU memory", name), true };
        plot->items[plot->count++] =
            (struct rm_named_curve){ &host_queues, rm_say(doc, "%s, queues in host memory", name) };
    } else {
        plot->items[plot->count++] = (struct rm_named_curve){ nearest, name };
    }
}
