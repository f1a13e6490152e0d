if(RAILMAP_HAVE_MPI)
  set(back_end mpi)
  set(mpi MPI::MPI_C)
else()
  set(back_end no_mpi)
endif()
if(RAILMAP_PORTABLE)
  set(binding late)
  add_compile_definitions(RM_MULTIARCH="${CMAKE_LIBRARY_ARCHITECTURE}")
  # Not part of rm_engine, whose unit tests call the linked library themselves.
  set(late_verbs ../probes/engine/verbs/late.c)
else()
  set(binding linked)
endif()
rm_library(rm_campaign
           FOLDERS control control/${back_end} control/${binding} collective collective/${back_end}
           USES rm_probes rm_reports ${mpi} HEADERS mpi)

add_executable(railmap-probe main.c ${late_verbs})
target_link_libraries(railmap-probe PRIVATE rm_campaign)
