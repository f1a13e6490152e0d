/* Reads settings from Open MPI's configuration files, which the environment does not show. */
#pragma once

#include <stdbool.h>

/* Whether they include or exclude interfaces for TCP. Call it before MPI_Init and any thread. */
bool rm_mpi_names_interfaces(void);
