add_subdirectory(engine)
rm_library(rm_probes FOLDERS pairs msgrate peer USES rm_engine rm_diagnosis)
