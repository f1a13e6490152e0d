rm_library(rm_results FOLDERS imports USES rm_topologies)
