rm_library(rm_results FOLDERS imports USES rm_topologies)

# A bundle keeps only those words that the code which writes runs has itself.
set(patterns topologies/machines/*.json diagnosis/marks/*.json)
foreach(folder base findings topologies results model planner diagnosis probes campaign)
  list(APPEND patterns ${folder}/*.c ${folder}/*.h ${folder}/*.def)
endforeach()
list(TRANSFORM patterns PREPEND "${PROJECT_SOURCE_DIR}/")
file(GLOB_RECURSE writers CONFIGURE_DEPENDS ${patterns})
set(words "${CMAKE_CURRENT_BINARY_DIR}/words.txt")
add_custom_command(OUTPUT "${words}" DEPENDS own-words.sh ${writers} VERBATIM
  COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/own-words.sh" "${words}" ${writers})
rm_embed_files(rm_results rm_own_words "${words}")
