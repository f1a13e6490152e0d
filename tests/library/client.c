/*
 * A user of librailmap, for test_library.py. It runs in the environment's locale.
 *
 *   client show|plan|json|threads TOPOLOGY MODEL [OPTION[=VALUE]]...
 *   client predict MODEL QPS SIZE
 *   client save MODEL FILE
 *
 * TOPOLOGY may be "live". MODEL is "published", "fit:PATH", "points" or a file. CLIENT_FLAGS holds
 * the flags. Output is a row of tab-separated cells for each thing, with fractions in millionths.
 */
#include <inttypes.h>
#include <locale.h>
#include <pthread.h>
#include <railmap/plan.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 4 };

struct inputs {
    char **words;
    struct railmap_topology *topology;
    struct railmap_model *model;
    struct railmap_job *job;
};

static void check(int passed, const char *message)
{
    if (!passed) {
        fprintf(stderr, "%s\n", message);
        exit(2);
    }
}

static const char *text(const char *maybe)
{
    return maybe ? maybe : "None";
}

/* 20 M msg/s up to 1,024 QPs, and then in inverse proportion to the count. */
static struct railmap_model *fit_points(struct railmap_error *err)
{
    int64_t qps[14];
    double rates[14];

    for (int i = 0; i < 14; i++) {
        qps[i] = INT64_C(1) << i;
        rates[i] = qps[i] <= 1024 ? 2e7 : 2e7 * 1024 / (double)qps[i];
    }
    return railmap_model_fit_points(qps, rates, 14, 8, err);
}

static struct railmap_model *load_model(const char *word)
{
    struct railmap_error err;
    struct railmap_model *model;

    if (strcmp(word, "published") == 0)
        model = railmap_model_published(&err);
    else if (strcmp(word, "points") == 0)
        model = fit_points(&err);
    else if (strncmp(word, "fit:", 4) == 0)
        model = railmap_model_fit_files((const char *[]){ word + 4 }, 1, &err);
    else
        model = railmap_model_load(word, &err);
    check(model != NULL, err.message);
    return model;
}

static struct inputs load_inputs(char **words)
{
    const char *given = getenv("CLIENT_FLAGS");
    unsigned flags = given ? (unsigned)strtoul(given, NULL, 10) : 0;
    struct railmap_error err;
    struct inputs inputs = { words, NULL, load_model(words[1]), railmap_job_create(flags, NULL) };

    inputs.topology = strcmp(words[0], "live") == 0 ? railmap_topology_discover(flags, &err)
                                                    : railmap_topology_load(words[0], &err);
    check(inputs.topology != NULL, err.message);
    for (words += 2; *words; words++) {
        char *value = strdup(*words), *name = strsep(&value, "=");
        int status = railmap_job_set(inputs.job, name, value, &err);

        free(name);
        check(status == 0, err.message);
    }
    return inputs;
}

static void destroy_inputs(struct inputs *inputs)
{
    railmap_topology_destroy(inputs->topology);
    railmap_model_destroy(inputs->model);
    railmap_job_destroy(inputs->job);
}

static struct railmap_plan *make_plan(const struct inputs *inputs)
{
    struct railmap_error err;
    struct railmap_plan *plan =
        railmap_plan_create(inputs->topology, inputs->model, inputs->job, &err);

    check(plan != NULL, err.message);
    return plan;
}

static void show(const struct railmap_topology *host)
{
    for (int gpu = 0; gpu < railmap_topology_gpu_count(host); gpu++) {
        printf("gpu\t%s\t%d", text(railmap_topology_gpu_pci(host, gpu)),
               railmap_topology_gpu_numa(host, gpu));
        for (int nic = 0; nic < railmap_topology_nic_count(host); nic++)
            printf("\t%s", railmap_path_name(railmap_topology_path(host, gpu, nic)));
        printf("\n");
    }
    for (int nic = 0; nic < railmap_topology_nic_count(host); nic++)
        printf("nic\t%s\t%s\t%d\t%d\n", railmap_topology_nic_name(host, nic),
               text(railmap_topology_nic_pci(host, nic)), railmap_topology_nic_numa(host, nic),
               railmap_topology_nic_usable(host, nic));
}

static void print_plan(const struct railmap_plan *plan)
{
    double retained = railmap_plan_retained(plan);
    const char *name, *value, *remedy;

    for (int rank = 0; rank < railmap_plan_rank_count(plan); rank++) {
        printf("rank\t%d\t%s\t%d", railmap_plan_rank_gpu(plan, rank),
               text(railmap_plan_rank_cpus(plan, rank)), railmap_plan_rank_memory_numa(plan, rank));
        for (int i = 0, nic; (nic = railmap_plan_rank_nic(plan, rank, i)) >= 0; i++)
            printf("\t%d", nic);
        for (int i = 0; (name = railmap_plan_rank_env(plan, rank, i, &value)); i++)
            printf("\t%s=%s", name, value);
        printf("\n");
    }
    printf("budget\t%d\t%.0f", (int)railmap_plan_verdict(plan), retained * 1e6);
    for (int which = RAILMAP_QPS_OPEN; which <= RAILMAP_QPS_LIMIT; which++)
        printf("\t%" PRId64, railmap_plan_qps_per_nic(plan, (enum railmap_qps)which));
    printf("\n");
    for (int i = 0; (name = railmap_plan_warning(plan, i, &value, &remedy)); i++)
        printf("warning\t%s\t%s\t%s\n", name, value, text(remedy));
}

/* Plans from the shared handles and from its own. */
static void *plan_twice(void *argument)
{
    const struct inputs *shared = argument;
    struct railmap_plan *first = make_plan(shared);
    struct inputs own = load_inputs(shared->words);
    struct railmap_plan *second = make_plan(&own);

    check(strcmp(railmap_plan_json(first), railmap_plan_json(second)) == 0, "the plans differ");
    check(railmap_model_save(shared->model, "/dev/null", NULL) == 0, "cannot save");
    check(railmap_model_predict(shared->model, 100, 0, NULL, NULL, NULL, NULL) == 0, "no answer");
    railmap_plan_destroy(second);
    destroy_inputs(&own);
    return first;
}

static void plan_in_threads(struct inputs *shared)
{
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++)
        check(pthread_create(&threads[i], NULL, plan_twice, shared) == 0, "no thread");
    for (int i = 0; i < THREADS; i++) {
        void *plan;

        pthread_join(threads[i], &plan);
        print_plan(plan);
        railmap_plan_destroy(plan);
    }
}

static void use_inputs(const char *command, char **words)
{
    struct inputs inputs = load_inputs(words);
    struct railmap_plan *plan = NULL;

    if (strcmp(command, "show") == 0)
        show(inputs.topology);
    else if (strcmp(command, "threads") == 0)
        plan_in_threads(&inputs);
    else
        plan = make_plan(&inputs);

    /* A plan must outlive its inputs. */
    destroy_inputs(&inputs);
    if (strcmp(command, "json") == 0)
        fputs(railmap_plan_json(plan), stdout);
    else if (plan)
        print_plan(plan);
    railmap_plan_destroy(plan);
}

static void predict(const struct railmap_model *model, char **words)
{
    struct railmap_error err;
    int64_t low, high, knee = railmap_model_knee_qps(model, &low, &high);
    double retained, msgs_per_s;
    int extrapolated;
    int status =
        railmap_model_predict(model, strtoll(words[0], NULL, 10), strtoll(words[1], NULL, 10),
                              &retained, &msgs_per_s, &extrapolated, &err);

    check(status == 0, err.message);
    printf("%d\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%.0f\t%.0f\t%d\n",
           (int)railmap_model_origin(model), knee, low, high, retained * 1e6, msgs_per_s,
           extrapolated);
}

int main(int argc, char **argv)
{
    char before[16], after[16];

    check(argc >= 4 && setlocale(LC_ALL, ""), "too few words, or no such locale");
    snprintf(before, sizeof(before), "%.1f", 0.5);
    if (strcmp(argv[1], "predict") == 0 || strcmp(argv[1], "save") == 0) {
        struct railmap_model *model = load_model(argv[2]);

        if (argc > 4)
            predict(model, argv + 3);
        else
            check(railmap_model_save(model, argv[3], NULL) == 0, "cannot save");
        railmap_model_destroy(model);
    } else {
        use_inputs(argv[1], argv + 2);
    }
    snprintf(after, sizeof(after), "%.1f", 0.5);
    check(strcmp(before, after) == 0, "the locale has changed");
    return 0;
}
