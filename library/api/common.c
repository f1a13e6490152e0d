#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "library/api/api_internal.h"

/* Overrides base/alloc.c's: a library must not print or run its caller's exit handlers. */
void rm_out_of_memory(void)
{
    abort();
}

const char *railmap_version(void)
{
    return RM_VERSION;
}

struct rm_call rm_call_begin(struct railmap_error *err)
{
    locale_t plain = rm_allocated(newlocale(LC_ALL_MASK, "C", NULL));

    return (struct rm_call){ .callers_err = err, .callers_locale = uselocale(plain) };
}

void rm_call_end(struct rm_call *call)
{
    struct railmap_error *err = call->callers_err;

    freelocale(uselocale(call->callers_locale));
    if (err) {
        err->status = (enum railmap_status)call->err.status; /* the enums share their values */
        snprintf(err->message, sizeof(err->message), "%s", call->err.text);
    }
}

bool rm_call_check_flags(struct rm_call *call, unsigned flags)
{
    return !(flags & ~(unsigned)RAILMAP_USE_ENVIRONMENT) ||
           rm_reject(&call->err, "flags %#x: librailmap " RM_VERSION " does not know them", flags);
}

bool rm_call_check_path(struct rm_call *call, const char *path)
{
    if (!path || !*path)
        return rm_reject(&call->err, "a path is NULL or empty");
    return strcmp(path, "-") != 0 ||
           rm_reject(&call->err, "-: librailmap uses no standard stream; name a file");
}
