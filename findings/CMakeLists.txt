rm_library(rm_findings USES rm_base)
