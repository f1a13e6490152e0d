/* Open MPI's header, with its predefined handles read from the library that load.c has found. */
#pragma once
#pragma GCC system_header

#include_next <mpi.h>

#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, name)                                                         \
    ({                                                                                             \
        extern void *rm_late_##name;                                                               \
        (type) rm_late_##name;                                                                     \
    })
