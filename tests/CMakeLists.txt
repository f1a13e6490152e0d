pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

# Each unit/test_*.c is a cmocka program; the other files there are their shared helpers.
file(GLOB units CONFIGURE_DEPENDS unit/test_*.c)
file(GLOB helpers CONFIGURE_DEPENDS unit/*.c)
list(REMOVE_ITEM helpers ${units})
add_library(rm_unit STATIC ${helpers})
target_link_libraries(rm_unit PUBLIC rm_campaign PkgConfig::cmocka)
target_compile_definitions(rm_unit PUBLIC FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
foreach(source ${units})
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE rm_unit)
  target_compile_options(${name} PRIVATE -Wno-unused-parameter)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

add_subdirectory(library)

# Each fuzz/fuzz_*.c is a libFuzzer target. Without RAILMAP_FUZZ it is only compiled.
file(GLOB fuzzers CONFIGURE_DEPENDS fuzz/fuzz_*.c)
add_custom_target(fuzzers)
foreach(source ${fuzzers})
  get_filename_component(name "${source}" NAME_WE)
  if(RAILMAP_FUZZ)
    add_executable(${name} "${source}")
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT "${source}")
  endif()
  target_link_libraries(${name} PRIVATE rm_campaign)
  add_dependencies(fuzzers ${name})
endforeach()

# Stand-ins for the libraries that need hardware, and a job to observe.
foreach(part nvml cuda nccl alltoall)
  add_subdirectory(support/${part})
endforeach()

if(RAILMAP_HAVE_VERBS)
  add_subdirectory(../lab/softnic softnic)
  add_subdirectory(unit/engine)
endif()
