rm_library(rm_engine FOLDERS session agent coordinator simulator USES rm_results Threads::Threads)
add_subdirectory(verbs)
add_subdirectory(memory)
