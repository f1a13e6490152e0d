# railmap-gpu-tests, for a real GPU: see run.sh.
if(NOT RAILMAP_HAVE_CUDA OR NOT RAILMAP_HAVE_MPI OR NOT RAILMAP_HAVE_VERBS)
  return()
endif()
file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/stand_in\\.c$")
add_library(rm_gpu_tests OBJECT ${sources} ../unit/engine/devices.c)
target_include_directories(rm_gpu_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(rm_gpu_tests PRIVATE -Wno-unused-parameter)
target_link_libraries(rm_gpu_tests PUBLIC rm_unit)

add_dependencies(rm_gpu_tests softnic)

add_executable(railmap-gpu-tests)
target_link_libraries(railmap-gpu-tests PRIVATE rm_gpu_tests)

# The same tests on the CUDA runtime for tests, so that they are tested themselves.
if(TARGET test_cuda)
  add_executable(railmap-gpu-tests-test-cuda stand_in.c)
  target_link_libraries(railmap-gpu-tests-test-cuda PRIVATE test_cuda rm_gpu_tests)
endif()
