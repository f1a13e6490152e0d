# These see only librailmap's public headers. command/test_library.py runs the client.
rm_unit_tests("librailmap;PkgConfig::cmocka" test_public.c)
target_compile_definitions(test_public PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")

add_executable(library_client client.c)
target_link_libraries(library_client PRIVATE librailmap Threads::Threads)
