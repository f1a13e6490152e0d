rm_library(rm_engine FOLDERS session agent coordinator simulator USES rm_results Threads::Threads
           HEADERS infiniband rdma/rdma_cma cuda)
add_subdirectory(verbs)
add_subdirectory(memory)
