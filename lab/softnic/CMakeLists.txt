# Loaded with LD_PRELOAD from build/tests/libsoftnic.so, or linked into a test before libibverbs.
# Shells and mpirun load it too, so it is never built with a sanitizer.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(softnic SHARED ${sources})
target_include_directories(softnic SYSTEM PUBLIC ${verbs_INCLUDE_DIRS})
target_compile_options(softnic PRIVATE -O2 -U_FORTIFY_SOURCE -fno-sanitize=all
                       -ftls-model=initial-exec)
target_link_options(softnic PRIVATE -fno-sanitize=all -Wl,-Bsymbolic-functions -Wl,--no-as-needed)
target_link_directories(softnic PUBLIC ${verbs_LIBRARY_DIRS})
target_link_libraries(softnic PRIVATE mlx5 Threads::Threads ${CMAKE_DL_LIBS} m)
set_target_properties(softnic PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
