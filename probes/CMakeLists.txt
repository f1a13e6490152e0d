rm_library(rm_probes FOLDERS session station remote simulated pairs msgrate peer
           USES rm_diagnosis Threads::Threads)
add_subdirectory(verbs)
add_subdirectory(memory)
