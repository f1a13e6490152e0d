/* What the site has set in Open MPI's own files, which the environment does not show. */
#pragma once

#include <stdbool.h>

/* Whether it names the interfaces that TCP may or may not use. Before MPI_Init and any thread. */
bool rm_mpi_names_interfaces(void);
