# A CUDA runtime and driver for tests, and a railmap-probe that uses them in place of NVIDIA's.
if(NOT RAILMAP_HAVE_CUDA OR NOT RAILMAP_HAVE_VERBS)
  return()
endif()
add_library(test_cuda SHARED launch.c runtime.c registration.c)
target_include_directories(test_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS}
                           ${verbs_INCLUDE_DIRS})
target_compile_options(test_cuda PRIVATE -Wno-unused-parameter -Wno-missing-prototypes)
target_link_libraries(test_cuda PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# Under the driver's name, so that the probe's dlopen finds it already loaded.
set_target_properties(test_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

# It comes first on the link line, so nothing is taken from the static runtime.
get_target_property(sources railmap-probe SOURCES)
get_target_property(folder railmap-probe SOURCE_DIR)
get_target_property(linked railmap-probe LINK_LIBRARIES)
list(TRANSFORM sources PREPEND "${folder}/" REGEX "^[^/]")
add_executable(railmap-probe-test-cuda ${sources})
target_link_libraries(railmap-probe-test-cuda PRIVATE test_cuda ${linked})
target_link_options(railmap-probe-test-cuda PRIVATE -Wl,--no-as-needed)
