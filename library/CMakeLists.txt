rm_library(rm_library USES rm_planner)
