/* The tests, and the programs that some of them start as ranks. */
#pragma once

/* discovery.c */
void show_lists_the_gpus_of_nvidia_smi(void **state);
void nvlinks_are_those_of_nvidia_smi(void **state);
void doctor_agrees_with_nvidia_smi(void **state);

/* binding.c */
void gpus_are_numbered_as_cuda_numbers_them(void **state);
void exec_binds_each_rank_for_the_gpu_that_cuda_gives_it(void **state);
int print_rank_view(void);

/* memory.c */
void gpu_memory_holds_a_pattern_and_shows_a_wrong_byte(void **state);
void gpu_memory_is_exported_as_a_dma_buf(void **state);
void gpu_memory_is_exported_for_data_direct(void **state);
void peer_copies_on_every_route(void **state);

/* posting.c */
void a_kernel_posts_to_the_software_nic(void **state);
void a_kernel_ends_although_the_nic_never_answers(void **state);

/* collectives.c */
void nccl_gives_the_right_results_on_one_rank(void **state);
void collective_runs_nccl_on_every_gpu(void **state);
void collective_skips_nccl_where_ranks_share_a_gpu(void **state);
int run_nccl_rank(void);
