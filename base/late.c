#include "base/late.h"

#include <dlfcn.h>

bool rm_late_load(const char *file, const struct rm_late_symbol *symbols)
{
    /* As for a linked library, its plug-ins see its symbols, and a preloaded library goes first. */
    if (!dlopen(file, RTLD_LAZY | RTLD_GLOBAL))
        return false;
    for (; symbols->name; symbols++)
        if (!(*symbols->pointer = dlsym(RTLD_DEFAULT, symbols->name)))
            return false;
    return true;
}
