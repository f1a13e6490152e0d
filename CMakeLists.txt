cmake_minimum_required(VERSION 3.20)
project(railmap VERSION 0.2.0 LANGUAGES C
        DESCRIPTION "Measure a GPU cluster's RDMA network and place jobs on it")

option(RAILMAP_WERROR "Treat compiler warnings as errors" OFF)
option(RAILMAP_SANITIZE "Build with ASan and UBSan" OFF)
option(RAILMAP_FUZZ "Build the libFuzzer targets (needs clang)" OFF)
option(RAILMAP_TESTS "Build the tests" OFF)
option(RAILMAP_PORTABLE "Load the site's Open MPI and rdma-core at run time" OFF)
option(RAILMAP_WITH_MPI "Use MPI where it is found" ON)
option(RAILMAP_WITH_VERBS "Use libibverbs and librdmacm where they are found" ON)
option(RAILMAP_WITH_CUDA "Use the CUDA toolkit where it is found" ON)
option(RAILMAP_WITH_UI "Build railmap-ui where libmicrohttpd is found" ON)

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Folders.cmake)

foreach(folder base findings topologies results model planner library diagnosis reports probes
               campaign cli)
  add_subdirectory(${folder})
endforeach()

include(cmake/Install.cmake)

if(RAILMAP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
