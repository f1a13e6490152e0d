/* The knobs and the counts. */
#include "lab/softnic/softnic.h"

#include <stdio.h>
#include <stdlib.h>

struct softnic_knobs softnic;
struct softnic_counts softnic_counts;

static double read_knob(const char *variable)
{
    const char *text = getenv(variable);

    return text ? strtod(text, NULL) : 0;
}

__attribute__((constructor)) static void read_knobs(void)
{
#define KNOB(member, variable) softnic.member = read_knob(variable);
#include "lab/softnic/knobs.def"
#undef KNOB
}

__attribute__((destructor)) static void report(void)
{
    if (softnic.report && softnic_counts.created_qps)
        fprintf(stderr, "softnic: executed %ld, left %ld QPs open\n", (long)softnic_counts.executed,
                (long)softnic_counts.open_qps);
}

void softnic_die(const char *why)
{
    fprintf(stderr, "softnic: %s\n", why);
    abort();
}
