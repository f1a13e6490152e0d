rm_library(rm_planner FOLDERS budget layout placement exports USES rm_model)
