rm_library(rm_model FOLDERS comparison fit diagnosis audit USES rm_results PkgConfig::cminpack)
rm_embed(rm_model rm_published_models data/connectx7.json)
rm_embed(rm_model rm_marks_assets diagnosis/marks/*.json)
