rm_library(rm_reports FOLDERS document figures handover sections
           USES rm_diagnosis cmark PkgConfig::expat HEADERS cmark)
rm_embed(rm_reports rm_report_assets assets/*)
