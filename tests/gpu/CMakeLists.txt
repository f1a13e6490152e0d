# railmap-gpu-tests, for a real GPU: see docs/gpu-tests.md.
if(NOT RAILMAP_HAVE_CUDA OR NOT RAILMAP_HAVE_MPI)
  return()
endif()
