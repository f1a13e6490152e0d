rm_library(rm_diagnosis FOLDERS cluster doctor audit explain compare trends join USES rm_planner Threads::Threads)
rm_embed(rm_diagnosis rm_marks_assets marks/*.json)
