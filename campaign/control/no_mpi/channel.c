/* For a build without MPI, where no wire opens. */
#include "campaign/control/channel.h"

#include <stdlib.h>

struct rm_wire *rm_wire_open(const struct rm_launch *launch, struct rm_error *err)
{
    rm_fail(err,
            "%s started several processes, but this program was built without MPI. Install your "
            "site's MPI (Debian: libopenmpi-dev) and build it again, or start it alone to measure "
            "one host",
            launch->launcher);
    return NULL;
}

void rm_wire_send(struct rm_wire *wire, size_t host, enum rm_message_kind kind, const char *text)
{
    (void)wire, (void)host, (void)kind, (void)text;
}

bool rm_wire_receive(struct rm_wire *wire, struct rm_message *message)
{
    (void)wire, (void)message;
    return false;
}

void rm_wire_close(struct rm_wire *wire, int status)
{
    (void)wire, (void)status;
}

void rm_wire_abort(int status)
{
    exit(status);
}
