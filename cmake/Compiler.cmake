# Language level, warnings and sanitizers for every target.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

include_directories("${PROJECT_SOURCE_DIR}")
add_compile_definitions(_GNU_SOURCE RM_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla -Wno-missing-field-initializers)
add_link_options(-Wl,--as-needed)

if(NOT RAILMAP_PORTABLE)
  # The cluster's MPI, or a conda environment, may lie outside the loader's search path.
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
endif()
if(RAILMAP_WERROR)
  add_compile_options(-Werror)
endif()
if(RAILMAP_SANITIZE OR RAILMAP_FUZZ)
  add_compile_options(-g -O1 -fno-omit-frame-pointer -fsanitize=address,undefined
                      -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
if(RAILMAP_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
