# These tests have the software NIC before libibverbs on their link line.
add_library(rm_rig OBJECT devices.c rig.c)
target_link_libraries(rm_rig PUBLIC softnic rm_unit PkgConfig::verbs)
target_link_options(rm_rig PUBLIC -Wl,--no-as-needed)
target_compile_options(rm_rig PUBLIC -Wno-unused-parameter)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE rm_rig)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
target_link_libraries(test_mlx5_rings PRIVATE mlx5)
