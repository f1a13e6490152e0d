# These tests have the software NIC before libibverbs on their link line.
add_library(rm_rig OBJECT devices.c rig.c)
target_link_libraries(rm_rig PUBLIC softnic rm_unit PkgConfig::verbs)
target_link_options(rm_rig PUBLIC -Wl,--no-as-needed)
if(RAILMAP_PORTABLE)
  # Debian's rdma-core needs a newer glibc than the one that the build links with.
  target_link_options(rm_rig PUBLIC -Wl,--allow-shlib-undefined)
endif()
target_compile_options(rm_rig PUBLIC -Wno-unused-parameter)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
rm_unit_tests(rm_rig ${tests})
target_link_libraries(test_mlx5_rings PRIVATE mlx5)
