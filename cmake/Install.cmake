# The installed tree, which can be moved as a whole, and its DEB and tarball.
set(programs railmap railmap-probe)
if(TARGET railmap-ui)
  list(APPEND programs railmap-ui)
endif()
set(share "${CMAKE_INSTALL_DATADIR}")
set(bin "${CMAKE_INSTALL_BINDIR}")
if(SKBUILD)
  set(share "${SKBUILD_DATA_DIR}/share")
  set(bin "${SKBUILD_SCRIPTS_DIR}")
endif()

install(TARGETS ${programs} RUNTIME DESTINATION "${bin}")
if(SKBUILD)
  # A wheel cannot hold a symbolic link.
  install(PROGRAMS packaging/railmap-plan DESTINATION "${bin}")
else()
  install(FILES "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/railmap-plan" DESTINATION "${bin}")
endif()

set(generated "${PROJECT_BINARY_DIR}/generated")
set(pages "")
foreach(program railmap railmap-probe)
  add_custom_command(OUTPUT "${generated}/${program}.1" "${generated}/${program}" DEPENDS ${program}
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${generated}"
    COMMAND ${program} --man > "${generated}/${program}.1"
    COMMAND ${program} --completion > "${generated}/${program}" VERBATIM)
  list(APPEND pages "${generated}/${program}.1")
  install(FILES "${generated}/${program}.1" DESTINATION "${share}/man/man1")
  install(FILES "${generated}/${program}" DESTINATION "${share}/bash-completion/completions")
endforeach()
install(FILES "${generated}/railmap.1" DESTINATION "${share}/man/man1" RENAME railmap-plan.1)
install(FILES "${generated}/railmap" DESTINATION "${share}/bash-completion/completions"
        RENAME railmap-plan)
add_custom_target(programs ALL DEPENDS ${programs} ${pages})

if(TARGET librailmap)
  add_dependencies(programs librailmap)
  install(TARGETS librailmap EXPORT railmap INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(DIRECTORY include/railmap TYPE INCLUDE)

  file(RELATIVE_PATH headers_from_pkgconfig "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig"
       "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  configure_file(library/railmap.pc.in "${generated}/railmap.pc" @ONLY)
  install(FILES "${generated}/railmap.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

  include(CMakePackageConfigHelpers)
  set(package "${CMAKE_INSTALL_LIBDIR}/cmake/railmap")
  write_basic_package_version_file("${generated}/railmapConfigVersion.cmake"
                                   COMPATIBILITY AnyNewerVersion)
  install(EXPORT railmap NAMESPACE railmap:: FILE railmapConfig.cmake DESTINATION "${package}")
  install(FILES "${generated}/railmapConfigVersion.cmake" DESTINATION "${package}")
endif()

install(PROGRAMS campaign/run.sh DESTINATION "${share}/railmap/campaign")
install(DIRECTORY campaign/recipes DESTINATION "${share}/railmap/campaign" USE_SOURCE_PERMISSIONS)
# The programs have these built in. The copies are for reading, and as templates.
install(DIRECTORY topologies/machines diagnosis/marks DESTINATION "${share}/railmap")
install(FILES README.md CONTRIBUTING.md LICENSE NOTICE DESTINATION "${share}/doc/railmap")
# The licences of statically linked libraries must travel with the programs.
if(RAILMAP_LICENCES)
  install(DIRECTORY "${RAILMAP_LICENCES}/" DESTINATION "${share}/doc/railmap/licences")
else()
  install(FILES /usr/share/common-licenses/LGPL-3 /usr/share/common-licenses/GPL-3
          DESTINATION "${share}/doc/railmap/libunistring" OPTIONAL)
endif()
install(DIRECTORY docs DESTINATION "${share}/doc/railmap" PATTERN *.py EXCLUDE
        PATTERN __pycache__ EXCLUDE)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The railmap maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gnuplot-nox | gnuplot, ibverbs-providers")
# A probe that was built with a site's MPI needs that MPI's mpirun, and not Debian's.
if(MPI_C_COMPILER MATCHES "^(/usr)?/bin/" AND MPI_C_LIBRARIES MATCHES "/openmpi/")
  string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS ", openmpi-bin")
endif()
set(CPACK_PACKAGE_DESCRIPTION "Finds bad ports, fits the NIC's connection curve, and gives each \
rank its NIC, cores and memory.")
include(CPack)
