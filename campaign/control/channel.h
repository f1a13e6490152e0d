/*
 * Messages between the working processes of one launch, one on each host. Once the channel is open,
 * every wait for another process has a deadline. Only the main thread may use it.
 */
#pragma once

#include "base/names.h"
#include "campaign/control/launch.h"

enum rm_message_kind {
    RM_MESSAGE_SETTINGS, /* to a worker: the options of its agent */
    RM_MESSAGE_REQUEST,
    RM_MESSAGE_ANSWER,
    RM_MESSAGE_HEARTBEAT, /* in either direction */
    RM_MESSAGE_STOP,      /* to the coordinator: this host got the signal whose number follows */
    RM_MESSAGE_END,
    RM_MESSAGE_ABORTING, /* an abort follows: send nothing more, or MPI complains of lost peers */
};

struct rm_message {
    size_t host; /* that sent it */
    enum rm_message_kind kind;
    char *text; /* the receiver frees it */
};

struct rm_channel {
    bool spare;            /* another process works for this host */
    size_t host, count;    /* this host's number, and how many there are; 0 coordinates */
    struct rm_names names; /* of all the hosts, on the coordinator alone */
};

/* NULL on failure, with the reason in err. */
struct rm_channel *rm_channel_open(const struct rm_launch *launch, struct rm_error *err);

/* Copies the text, and returns at once. */
void rm_channel_send(struct rm_channel *channel, size_t host, enum rm_message_kind kind,
                     const char *text);

/* False if no whole message is there. Call it often: it also advances the other transfers. */
bool rm_channel_receive(struct rm_channel *channel, struct rm_message *message);

/*
 * Finalizes MPI if every process closes in time, and aborts otherwise. A spare process sleeps here
 * until its host's working process closes.
 */
void rm_channel_close(struct rm_channel *channel, int status);

/* Ends every process of the launch, which then has this exit status. */
_Noreturn void rm_channel_abort(int status);
