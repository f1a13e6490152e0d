rm_library(rm_engine FOLDERS session agent coordinator simulator USES rm_results Threads::Threads
           HEADERS infiniband rdma/rdma_cma cuda)
add_subdirectory(verbs)
add_subdirectory(memory)

if(RAILMAP_HAVE_KERNEL)
  set(kernel "${CMAKE_CURRENT_SOURCE_DIR}/verbs/mlx5/kernel")
  set(image "${CMAKE_CURRENT_BINARY_DIR}/kernel.fatbin")
  add_custom_command(OUTPUT "${image}" VERBATIM COMMAND_EXPAND_LISTS
    DEPENDS "${kernel}.cu" "${kernel}.h" verbs/mlx5/rings.h
    COMMAND ${RAILMAP_NVCC} "$<$<BOOL:${RAILMAP_WERROR}>:-Werror=all-warnings>"
            -I "${PROJECT_SOURCE_DIR}" -o "${image}" "${kernel}.cu")
  rm_embed_files(rm_engine rm_kernel_images "${image}")
  target_sources(rm_engine PRIVATE verbs/mlx5/post_gpu.c)
elseif(RAILMAP_HAVE_VERBS)
  target_sources(rm_engine PRIVATE verbs/mlx5/post_gpu_absent.c)
endif()
