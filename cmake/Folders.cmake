# rm_library(NAME [FOLDERS sub...] [USES target...] [HEADERS header...]): a static library of this
# folder's C files, apart from main.c, and of those in the named subfolders.
#
# The build fails if any file below this folder includes a header of a folder that USES does not
# lead to. The same holds for MPI, verbs and the other headers that CheckIncludes.cmake restricts,
# unless HEADERS names them.
function(rm_library name)
  cmake_parse_arguments(arg "" "" "FOLDERS;USES;HEADERS" ${ARGN})
  list(TRANSFORM arg_FOLDERS APPEND "/*.c")
  file(GLOB sources CONFIGURE_DEPENDS *.c ${arg_FOLDERS})
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${arg_USES})

  # The same objects go into librailmap, which leaves out the functions that it never calls.
  # Hidden symbols keep position-independent code as fast as a program's own.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_compile_options(${name} PRIVATE -ffunction-sections)

  file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}")
  set(allowed "${folder}")
  list(FILTER arg_USES INCLUDE REGEX "^rm_")
  foreach(target IN LISTS arg_USES)
    get_target_property(folders ${target} RM_FOLDERS)
    list(APPEND allowed ${folders})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set_target_properties(${name} PROPERTIES RM_FOLDERS "${allowed}")
  list(APPEND allowed ${arg_HEADERS})

  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" *.c *.h)
  if(folder STREQUAL "probes")
    list(FILTER files EXCLUDE REGEX "^probes/engine/")
  endif()
  list(TRANSFORM files PREPEND "${PROJECT_SOURCE_DIR}/")
  set(script "${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake")
  add_custom_command(OUTPUT includes.checked DEPENDS ${files} "${script}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DFOLDER=${folder}"
            "-DALLOWED=${allowed}" "-DFILES=${files}" -P "${script}"
    COMMAND "${CMAKE_COMMAND}" -E touch includes.checked)
  target_sources(${name} PRIVATE includes.checked)
endfunction()

# rm_embed(TARGET SYMBOL PATTERN...): builds the matching files into TARGET, as
# `const struct rm_asset SYMBOL[]` (base/asset.h).
function(rm_embed target symbol)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  rm_embed_files(${target} ${symbol} ${files})
endfunction()

# The same for a list of files, which the build may have yet to make.
function(rm_embed_files target symbol)
  set(files ${ARGN})
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c")
  set(script "${PROJECT_SOURCE_DIR}/cmake/Embed.cmake")
  add_custom_command(OUTPUT "${output}" DEPENDS ${files} "${script}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DSYMBOL=${symbol}" "-DFILES=${files}" "-DOUTPUT=${output}"
            -P "${script}")
  target_sources(${target} PRIVATE "${output}")
endfunction()
