rm_library(rm_base USES PkgConfig::jansson unistring m ${CMAKE_DL_LIBS})
