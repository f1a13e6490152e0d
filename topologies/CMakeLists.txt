rm_library(rm_topologies FOLDERS readers live fabric
           USES rm_findings PkgConfig::hwloc PkgConfig::expat PkgConfig::yaml ${CMAKE_DL_LIBS})
rm_embed(rm_topologies rm_machine_files machines/*.json)
