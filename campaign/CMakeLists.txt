if(RAILMAP_HAVE_MPI)
  set(back_end mpi)
  set(mpi MPI::MPI_C)
else()
  set(back_end no_mpi)
endif()
rm_library(rm_campaign FOLDERS control control/${back_end} collective collective/${back_end}
           USES rm_probes rm_reports ${mpi} HEADERS mpi)

add_executable(railmap-probe main.c)
target_link_libraries(railmap-probe PRIVATE rm_campaign)
