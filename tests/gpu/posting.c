/* The posting kernel on the GPU, with the software NIC in the probe's own process. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "results/run.h"
#include "tests/gpu/cases.h"
#include "tests/gpu/witness.h"
#include "tests/unit/engine/devices.h"

/* $SOFTNIC is the assignment that preloads it. The probe compares the bytes that arrive. */
static const char *post_from_gpu(const char *folder, int worst, const char *knobs,
                                 const char *flags)
{
    require_cuda();
    devices_write();
    return output_of(worst,
                     "export \"$SOFTNIC\"; %s railmap-probe msgrate --poster gpu --nic soft0 "
                     "--threads 2 --window 1024 --duration 0.02 --repeats 1 %s -o '%s' 2>&1",
                     knobs, flags, folder);
}

void a_kernel_posts_to_the_software_nic(void **state)
{
    static const char *const loads[] = { "", "--burst 16 --size 4096", "--op read" };

    for (size_t i = 0; i < RM_COUNT(loads); i++) {
        char *folder = rm_format("%s/%zu", (char *)*state, i);
        char *flags = rm_format("--qps 1,7,3000 %s", loads[i]);

        post_from_gpu(folder, 0, "", flags);

        struct rm_run *run = rm_run_load(folder, NULL);

        assert_non_null(run);
        assert_int_equal(run->sample_count, 3);
        for (const struct rm_sample *s = run->samples; s < run->samples + 3; s++) {
            print_message("%d QPs: posting %s\n", s->qps, s->posting);
            assert_true(s->verified && s->msgs_per_s > 0 && rm_text_starts(s->posting, "gpu"));
        }
        rm_run_destroy(run);
        free(folder);
        free(flags);
    }
}

void a_kernel_ends_although_the_nic_never_answers(void **state)
{
    assert_contains(
        post_from_gpu(*state, 3, "SOFTNIC_DEAF_TO_DIRECT=1", "--qps 4 --stall-timeout 1s"),
        "nothing completed for");
}
