add_subdirectory(engine)
rm_library(rm_probes FOLDERS pairs msgrate USES rm_engine rm_diagnosis)
