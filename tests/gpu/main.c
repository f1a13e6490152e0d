/* Every use of CUDA, NVML and NCCL that needs no NIC. railmap's programs are on the PATH. */
#include <string.h>

#include "tests/gpu/cases.h"
#include "tests/gpu/witness.h"

enum { NO_GPU = 77 };

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(show_lists_the_gpus_of_nvidia_smi),
        cmocka_unit_test(nvlinks_are_those_of_nvidia_smi),
        cmocka_unit_test(doctor_agrees_with_nvidia_smi),
        cmocka_unit_test(gpus_are_numbered_as_cuda_numbers_them),
        cmocka_unit_test(exec_binds_each_rank_for_the_gpu_that_cuda_gives_it),
        cmocka_unit_test(gpu_memory_holds_a_pattern_and_shows_a_wrong_byte),
        cmocka_unit_test(gpu_memory_is_exported_as_a_dma_buf),
        cmocka_unit_test(gpu_memory_is_exported_for_data_direct),
        cmocka_unit_test_setup_teardown(peer_copies_on_every_route, unit_make_folder,
                                        unit_remove_folder),
        cmocka_unit_test_setup_teardown(a_kernel_posts_to_the_software_nic, unit_make_folder,
                                        unit_remove_folder),
        cmocka_unit_test_setup_teardown(a_kernel_ends_although_the_nic_never_answers,
                                        unit_make_folder, unit_remove_folder),
        cmocka_unit_test(nccl_gives_the_right_results_on_one_rank),
        cmocka_unit_test_setup_teardown(collective_runs_nccl_on_every_gpu, unit_make_folder,
                                        unit_remove_folder),
        cmocka_unit_test(collective_skips_nccl_where_ranks_share_a_gpu),
    };

    if (argc > 1 && strcmp(argv[1], "--rank-view") == 0)
        return print_rank_view();
    if (argc > 1 && strcmp(argv[1], "--nccl-rank") == 0)
        return run_nccl_rank();
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (!witness_ask()) {
        puts("Skipped: nvidia-smi lists no GPU. Run this on a machine with one, and its driver.");
        return NO_GPU;
    }
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
