/* What railmap reads from sysfs and NVML, against nvidia-smi. */
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "tests/gpu/cases.h"
#include "tests/gpu/witness.h"
#include "topologies/source.h"

static struct rm_host *host_from(const char *command)
{
    struct rm_input input = unit_input(output_of(0, "%s", command));
    struct rm_error err = { 0 };
    struct rm_host *host = rm_host_parse(&input, &err);

    assert_string_equal(err.text, "");
    rm_input_clear(&input);
    return host;
}

void show_lists_the_gpus_of_nvidia_smi(void **state)
{
    struct rm_host *host = host_from("railmap show --json");

    assert_int_equal(host->gpu_count, witnessed_count);
    for (size_t i = 0; i < witnessed_count; i++) {
        assert_same_gpu(host->gpus[i].slot.pci, &witnessed[i]);
        assert_string_equal(rm_or_empty(host->gpus[i].uuid), witnessed[i].uuid);
        assert_string_equal(rm_or_empty(host->gpus[i].model), witnessed[i].model);
        assert_true(host->gpus[i].mig_known);
        assert_int_equal(host->gpus[i].mig, strcmp(witnessed[i].mig, "Enabled") == 0);
    }
    rm_host_destroy(host);
}

/* The matrix has every GPU, whatever CUDA's variable says. */
void nvlinks_are_those_of_nvidia_smi(void **state)
{
    if (witnessed_count == 1)
        skip_because("it needs two GPUs.");

    struct rm_host *host = host_from("unset CUDA_VISIBLE_DEVICES; railmap show --json");
    struct rm_host *matrix = host_from("nvidia-smi topo -m");

    assert_true(host->nvlinks_known);
    assert_int_equal(host->gpu_count, matrix->gpu_count);
    for (size_t a = 0; a < host->gpu_count; a++)
        for (size_t b = 0; b < a; b++)
            assert_int_equal(rm_host_nvlinks(host, a, b), rm_host_nvlinks(matrix, a, b));
    rm_host_destroy(host);
    rm_host_destroy(matrix);
}

/* The status of the `nth` check with this id, or "". Each GPU has one of each, in PCI order. */
static const char *status_of(const json_t *doctor, const char *id, size_t nth)
{
    const json_t *check;
    size_t i;

    json_array_foreach (json_object_get(doctor, "checks"), i, check) {
        if (strcmp(text_at(check, "id"), id) == 0 && nth-- == 0) {
            print_message("%s: %s\n", id, text_at(check, "message"));
            return text_at(check, "status");
        }
    }
    return "";
}

void doctor_agrees_with_nvidia_smi(void **state)
{
    /* A machine without a NIC fails other checks. */
    json_t *doctor = json_of(output_of(1, "railmap doctor --json"));

    assert_string_equal(status_of(doctor, "gpu-lost", 0), "");
    for (size_t i = 0; i < witnessed_count; i++) {
        const struct witnessed_gpu *gpu = &witnessed[i];
        const char *memory = status_of(doctor, "gpu-ecc", i);
        const char *clocks = status_of(doctor, "gpu-throttle", i);

        assert_string_equal(status_of(doctor, "mig", i),
                            strcmp(gpu->mig, "Enabled") == 0 ? "warn" : "pass");
        assert_string_not_equal(status_of(doctor, "nvlink", i), "fail");
        /* A GPU before Ampere remaps no rows, which leaves the check unknown. */
        if (!isdigit((unsigned char)*gpu->uncorrected_errors))
            assert_string_equal(memory, "unknown");
        else
            assert_contains(*gpu->uncorrected_errors == '0' ? "pass unknown" : "fail",
                            *memory ? memory : "no check");
        if (*gpu->hardware_slowdown != '[')
            assert_contains(strcmp(gpu->hardware_slowdown, "Active") == 0 ? "fail" : "pass warn",
                            *clocks ? clocks : "no check");
    }
    json_decref(doctor);
}
