# What `railmap` and librailmap share above the planner. The public functions are in api/.
rm_library(rm_library USES rm_planner)

# A wheel can hold neither the library's symbolic links nor a place where compilers would look.
if(SKBUILD)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS api/*.c)
set(map "${CMAKE_CURRENT_SOURCE_DIR}/railmap.map")
add_library(librailmap SHARED ${sources})
target_link_libraries(librailmap PRIVATE rm_library)
target_include_directories(librailmap PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_options(librailmap PRIVATE "LINKER:--version-script=${map}" LINKER:--gc-sections)
set_target_properties(librailmap PROPERTIES
  OUTPUT_NAME railmap EXPORT_NAME railmap VERSION ${PROJECT_VERSION} SOVERSION 0
  LINK_DEPENDS "${map}")
