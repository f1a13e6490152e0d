/* For a build without MPI, where no channel opens. */
#include "campaign/control/channel.h"

#include <stdlib.h>

struct rm_channel *rm_channel_open(const struct rm_launch *launch, struct rm_error *err)
{
    rm_fail(
        err,
        "%s started several processes, but this program was built without MPI. Install your "
        "cluster's MPI (Debian: libopenmpi-dev) and build it again, or start it alone to measure "
        "one host",
        launch->launcher);
    return NULL;
}

void rm_channel_send(struct rm_channel *channel, size_t host, enum rm_message_kind kind,
                     const char *text)
{
    (void)channel, (void)host, (void)kind, (void)text;
}

bool rm_channel_receive(struct rm_channel *channel, struct rm_message *message)
{
    (void)channel, (void)message;
    return false;
}

void rm_channel_close(struct rm_channel *channel, int status)
{
    (void)channel, (void)status;
}

void rm_channel_abort(int status)
{
    exit(status);
}
