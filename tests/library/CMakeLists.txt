# These see only librailmap's public headers. command/test_library.py runs the client.
add_executable(test_public test_public.c)
target_link_libraries(test_public PRIVATE librailmap PkgConfig::cmocka)
target_compile_definitions(test_public PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
target_compile_options(test_public PRIVATE -Wno-unused-parameter)
add_test(NAME test_public COMMAND test_public)

add_executable(library_client client.c)
target_link_libraries(library_client PRIVATE librailmap Threads::Threads)
