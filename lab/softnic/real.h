#pragma once

#include <dlfcn.h>

/* The function that this library's own of the same name replaces. */
#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

/* The same, for a name that also has an older version with another meaning. */
#define REAL_VERSION(name, version) ((__typeof__(&(name)))dlvsym(RTLD_NEXT, #name, version))
