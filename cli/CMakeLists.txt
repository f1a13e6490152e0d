rm_library(rm_cli FOLDERS commands launch USES rm_reports rm_library HEADERS microhttpd)

add_executable(railmap main.c)
target_link_libraries(railmap PRIVATE rm_cli)
add_custom_command(TARGET railmap POST_BUILD VERBATIM
  COMMAND "${CMAKE_COMMAND}" -E create_symlink railmap "$<TARGET_FILE_DIR:railmap>/railmap-plan")

if(RAILMAP_HAVE_UI)
  add_subdirectory(ui)
endif()
