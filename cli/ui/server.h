/*
 * An HTTP server for one user of a shared machine. It listens on loopback, and accepts only
 * requests that carry its token, name a local host and come from its own page.
 */
#pragma once

#include <jansson.h>

#include "base/input.h"

#define RM_REQUEST_LIMIT_BYTES (4 * RM_MIB)

struct rm_server;

struct rm_request {
    const char *path, *token;
    const json_t *body; /* an object for a POST; NULL for a GET */
};

struct rm_response {
    unsigned status;
    const char *type;
    char *text;         /* the server frees it */
    bool styled_inline; /* a page with a style of its own, and no script */
};

/* Called for one request at a time, on a thread of the server's. */
typedef struct rm_response rm_handler(void *context, const struct rm_request *request);

/* A port of 0 takes a free one. */
struct rm_server *rm_server_start(int port, rm_handler *handler, void *context,
                                  struct rm_error *err);

int rm_server_port(const struct rm_server *server);
const char *rm_server_token(const struct rm_server *server);

/* Accepts NULL. */
void rm_server_stop(struct rm_server *server);

/* Takes over `value`. */
struct rm_response rm_response_json(unsigned status, json_t *value);

/* {"error": message} */
struct rm_response rm_response_error(unsigned status, const char *message);
