/* librailmap's refusals and promises, through the public headers and the shared library alone. */
#include <limits.h>
#include <math.h>
#include <railmap/expect.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define assert_refused(failed, part)                                                               \
    do {                                                                                           \
        err = (struct railmap_error){ RAILMAP_OK, "" };                                            \
        assert_true(failed);                                                                       \
        assert_int_equal(err.status, RAILMAP_BAD_INPUT);                                           \
        assert_string_equal(strstr(err.message, part) ? (part) : err.message, part);               \
    } while (0)

static struct railmap_error err;
static struct railmap_topology *host;
static struct railmap_model *model;
static struct railmap_job *job;
static struct railmap_plan *plan;

static int set_up(void **state)
{
    host = railmap_topology_load("azure-ndv5", NULL);
    model = railmap_model_published(NULL);
    job = railmap_job_create(0, NULL);
    plan = railmap_plan_create(host, model, job, NULL);
    return !plan;
}

static int tear_down(void **state)
{
    railmap_topology_destroy(host);
    railmap_model_destroy(model);
    railmap_job_destroy(job);
    railmap_plan_destroy(plan);
    return 0;
}

static void null_is_refused(void **state)
{
    assert_refused(!railmap_topology_load(NULL, &err), "NULL");
    assert_refused(!railmap_model_load(NULL, &err), "NULL");
    assert_refused(!railmap_model_fit_files(NULL, 1, &err), "at least one");
    assert_refused(!railmap_model_fit_files((const char *[]){ NULL }, 1, &err), "NULL");
    assert_refused(!railmap_model_fit_points(NULL, (double[]){ 1 }, 1, 8, &err), "qps is NULL");
    assert_refused(!railmap_model_fit_points((int64_t[]){ 1 }, NULL, 1, 8, &err), "msgs_per_s");
    assert_refused(railmap_model_save(NULL, "/dev/null", &err) == -1, "model is NULL");
    assert_refused(railmap_model_save(model, NULL, &err) == -1, "NULL");
    assert_refused(railmap_model_predict(NULL, 1, 8, NULL, NULL, NULL, &err) == -1, "model is");
    assert_refused(railmap_job_set(NULL, "nodes", "2", &err) == -1, "job is NULL");
    assert_refused(railmap_job_set(job, NULL, "2", &err) == -1, "option is NULL");
    assert_refused(!railmap_plan_create(NULL, model, job, &err), "topology is NULL");
    assert_refused(!railmap_plan_create(host, NULL, job, &err), "model is NULL");
    assert_refused(!railmap_plan_create(host, model, NULL, &err), "job is NULL");
    assert_null(railmap_topology_load(NULL, NULL));
}

static void assert_no_device(const struct railmap_topology *topology, int index)
{
    assert_null(railmap_topology_gpu_pci(topology, index));
    assert_null(railmap_topology_nic_name(topology, index));
    assert_null(railmap_topology_nic_pci(topology, index));
    assert_int_equal(railmap_topology_gpu_numa(topology, index), -1);
    assert_int_equal(railmap_topology_nic_numa(topology, index), -1);
    assert_int_equal(railmap_topology_nic_usable(topology, index), -1);
    assert_int_equal(railmap_topology_path(topology, index, 0), RAILMAP_PATH_UNKNOWN);
    assert_int_equal(railmap_topology_path(topology, 0, index), RAILMAP_PATH_UNKNOWN);
}

static void assert_no_rank(const struct railmap_plan *asked, int index)
{
    const char *value = "", *message = "", *remedy = "";

    assert_int_equal(railmap_plan_rank_gpu(asked, index), -1);
    assert_int_equal(railmap_plan_rank_nic(asked, index, 0), -1);
    assert_int_equal(railmap_plan_rank_nic(asked, 0, index), -1);
    assert_int_equal(railmap_plan_rank_memory_numa(asked, index), -1);
    assert_null(railmap_plan_rank_cpus(asked, index));
    assert_null(railmap_plan_rank_env(asked, index, 0, &value));
    assert_null(railmap_plan_warning(asked, index, &message, &remedy));
    assert_true(!value && !message && !remedy);
}

static void a_null_handle_reads_as_unknown(void **state)
{
    int64_t low = 0, high = 0;

    assert_no_device(NULL, 0);
    assert_no_rank(NULL, 0);
    assert_int_equal(railmap_topology_gpu_count(NULL), -1);
    assert_int_equal(railmap_topology_nic_count(NULL), -1);
    assert_int_equal(railmap_model_origin(NULL), RAILMAP_ORIGIN_UNKNOWN);
    assert_int_equal(railmap_model_knee_qps(NULL, &low, &high), -1);
    assert_true(low == -1 && high == -1);
    assert_null(railmap_plan_json(NULL));
    assert_int_equal(railmap_plan_rank_count(NULL), -1);
    assert_int_equal(railmap_plan_verdict(NULL), RAILMAP_VERDICT_UNKNOWN);
    assert_int_equal(railmap_plan_qps_per_nic(NULL, RAILMAP_QPS_OPEN), -1);
    assert_true(isnan(railmap_plan_retained(NULL)));
    railmap_topology_destroy(NULL);
    railmap_model_destroy(NULL);
    railmap_job_destroy(NULL);
    railmap_plan_destroy(NULL);
}

static void an_index_out_of_range_reads_as_unknown(void **state)
{
    const int indexes[] = { INT_MIN, -1, railmap_topology_nic_count(host), INT_MAX };

    for (size_t i = 0; i < COUNT(indexes); i++) {
        assert_no_device(host, indexes[i]);
        assert_no_rank(plan, indexes[i]);
    }
    assert_null(railmap_plan_rank_env(plan, 0, -1, NULL));
    assert_int_equal(railmap_plan_qps_per_nic(plan, (enum railmap_qps)99), -1);
    assert_string_equal(railmap_path_name((enum railmap_path)99), "unknown");
    assert_string_equal(railmap_path_name(RAILMAP_PATH_UNKNOWN), "unknown");
}

static void a_job_of_no_size_is_not_ok(void **state)
{
    assert_int_equal(railmap_plan_verdict(plan), RAILMAP_VERDICT_UNKNOWN);
    assert_int_equal(railmap_plan_qps_per_nic(plan, RAILMAP_QPS_ACTIVE), -1);
    assert_true(isnan(railmap_plan_retained(plan)));
}

static void unknown_flags_are_refused(void **state)
{
    assert_refused(!railmap_topology_discover(2, &err), "flags 0x2");
    assert_refused(!railmap_job_create(3, &err), "flags 0x3");
}

static void bad_files_are_refused_by_name(void **state)
{
    static const char *const paths[] = { "/no/such/file", "/dev/null", "/proc/self/exe", "-",
                                         (FIXTURES "/job_files/job.sh") };

    for (size_t i = 0; i < COUNT(paths); i++) {
        assert_refused(!railmap_topology_load(paths[i], &err), paths[i]);
        assert_refused(!railmap_model_load(paths[i], &err), paths[i]);
        assert_refused(!railmap_model_fit_files(&paths[i], 1, &err), paths[i]);
    }
    assert_refused(!railmap_topology_load("azure-ndv0", &err), "azure-ndv5");
    assert_refused(!railmap_model_fit_files(paths, 0, &err), "at least one");
    assert_int_equal(railmap_model_save(model, "/dev/full", &err), -1);
    assert_int_equal(err.status, RAILMAP_FAILED);
}

static void bad_points_are_refused(void **state)
{
    static const double bad_rates[] = { NAN, INFINITY, 0, -1 };
    static const int64_t bad_qps[] = { 0, -1, (INT64_C(1) << 32) + 8 };
    const int64_t qps[] = { 1, 2, 4, 8 };
    const double rates[] = { 1e6, 1e6, 1e6, 1e6 };

    for (size_t i = 0; i < COUNT(bad_rates); i++)
        assert_refused(
            !railmap_model_fit_points(qps, (double[]){ 1, 1, 1, bad_rates[i] }, 4, 8, &err),
            "point 3");
    for (size_t i = 0; i < COUNT(bad_qps); i++) {
        assert_refused(!railmap_model_fit_points(&bad_qps[i], rates, 1, 8, &err), "point 0");
        assert_refused(railmap_model_predict(model, bad_qps[i], 8, NULL, NULL, NULL, &err), "qps");
    }
    assert_refused(!railmap_model_fit_points(qps, rates, 0, 8, &err), "4 different");
    assert_refused(!railmap_model_fit_points(qps, rates, 3, 8, &err), "4 different");
    assert_refused(!railmap_model_fit_points(qps, rates, 4, 0, &err), "size_bytes");
    assert_refused(railmap_model_predict(model, 1, -1, NULL, NULL, NULL, &err), "size_bytes");
}

static void a_model_without_a_curve_predicts_nothing(void **state)
{
    struct railmap_model *empty =
        railmap_model_fit_files((const char *[]){ FIXTURES "/import/osu.txt" }, 1, NULL);
    double retained = -1;

    assert_int_equal(railmap_model_origin(empty), RAILMAP_ORIGIN_IMPORTED);
    assert_int_equal(railmap_model_knee_qps(empty, NULL, NULL), -1);
    assert_refused(railmap_model_predict(empty, 1, 8, &retained, NULL, NULL, &err), "no curve");
    assert_true(retained == -1);
    railmap_model_destroy(empty);
}

static void a_refused_option_leaves_the_job_as_it_was(void **state)
{
    static const char *const cases[][3] = {
        { "nodes", "-4", "at least 1" },
        { "nodes", "four", "a whole number" },
        { "nodes", NULL, "needs a value" },
        { "gin-counters", "0", "takes no value" },
        { "cpu-only", "0", "takes no value" },
        { "oversubscription", "nan", "a number" },
        { "pattern", "ring", "allreduce" },
        { "--nodes", "2", "not a job option" },
        { "fabric", "", "empty" },
        { "env-file", "-", "standard stream" },
        { "hosts", "@-", "standard stream" },
    };

    for (size_t i = 0; i < COUNT(cases); i++)
        assert_refused(railmap_job_set(job, cases[i][0], cases[i][1], &err) == -1, cases[i][2]);

    struct railmap_plan *again = railmap_plan_create(host, model, job, &err);

    assert_string_equal(railmap_plan_json(again), railmap_plan_json(plan));
    assert_true(err.status == RAILMAP_OK && !*err.message);
    railmap_plan_destroy(again);
}

static void a_job_that_cannot_be_planned_is_refused(void **state)
{
    static const char *const cases[][3] = {
        { "stack", "ncl", "did you mean nccl" },
        { "env", "NCCL_PXN_DISABLE", "KEY=VALUE" },
        { "fabric", "/no/such/file", "/no/such/file" },
        { "tp", "7", "does not divide" },
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct railmap_job *own = railmap_job_create(0, NULL);

        assert_int_equal(railmap_job_set(own, "nodes", "2", NULL), 0);
        assert_int_equal(railmap_job_set(own, cases[i][0], cases[i][1], NULL), 0);
        assert_refused(!railmap_plan_create(host, model, own, &err), cases[i][2]);
        railmap_job_destroy(own);
    }
}

/* setenv would replace an entry, even if the value were put back afterwards. */
static void discovery_leaves_the_environment_alone(void **state)
{
    static char entry[] = "HWLOC_HIDE_ERRORS=1";

    putenv(entry);

    struct railmap_topology *live = railmap_topology_discover(0, NULL);

    assert_non_null(live);
    assert_ptr_equal(getenv("HWLOC_HIDE_ERRORS"), strchr(entry, '=') + 1);
    railmap_topology_destroy(live);
}

static void the_version_and_the_size_of_an_error_are_as_promised(void **state)
{
    assert_string_equal(railmap_version(), RM_VERSION);
    assert_int_equal(sizeof(struct railmap_error), 1028);
}

static void a_ring_over_one_nic_is_expected_at_its_rate(void **state)
{
    struct railmap_topology *described = railmap_topology_load("gpus=1xH100,nics=1x400", NULL);

    assert_refused(!railmap_expectation_create(described, NULL, job, NULL, 8, &err), "op is NULL");
    assert_refused(!railmap_expectation_create(described, NULL, job, "x", 8, &err), "allreduce");
    assert_refused(!railmap_expectation_create(host, NULL, job, "alltoall", 0, &err), "a size");
    assert_int_equal(railmap_job_set(job, "nodes", "4", NULL), 0);

    struct railmap_expectation *found =
        railmap_expectation_create(described, model, job, "allreduce", INT64_C(1) << 33, &err);

    railmap_topology_destroy(described);
    assert_in_range(railmap_expectation_figure(found, RAILMAP_EXPECTED_BUS_BYTES_PER_S) / 1e9, 47,
                    49);
    assert_non_null(strstr(railmap_expectation_json(found), "\"the NICs\""));
    assert_true(isnan(railmap_expectation_figure(found, (enum railmap_expected)5)));
    assert_true(isnan(railmap_expectation_figure(NULL, RAILMAP_EXPECTED_TIME_S)));
    railmap_expectation_destroy(found);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(null_is_refused),
        cmocka_unit_test(a_null_handle_reads_as_unknown),
        cmocka_unit_test(an_index_out_of_range_reads_as_unknown),
        cmocka_unit_test(a_job_of_no_size_is_not_ok),
        cmocka_unit_test(unknown_flags_are_refused),
        cmocka_unit_test(bad_files_are_refused_by_name),
        cmocka_unit_test(bad_points_are_refused),
        cmocka_unit_test(a_model_without_a_curve_predicts_nothing),
        cmocka_unit_test(a_refused_option_leaves_the_job_as_it_was),
        cmocka_unit_test(a_job_that_cannot_be_planned_is_refused),
        cmocka_unit_test(discovery_leaves_the_environment_alone),
        cmocka_unit_test(a_ring_over_one_nic_is_expected_at_its_rate),
        cmocka_unit_test(the_version_and_the_size_of_an_error_are_as_promised),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
