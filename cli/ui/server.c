/*
 * Any user of a login node can connect to its loopback ports, so a request gets 403 unless:
 *
 * - It carries the token, which is new at each start. The token is never put in a cookie, which a
 *   browser would send to other users' ports too.
 * - Its Host is 127.0.0.1, localhost or [::1]. Any port is allowed, because the near end of a
 *   tunnel may use another.
 * - Its Origin, if it has one, is that same host and port.
 *
 * A body past the limit gets 413, or a closed connection if it stated no length.
 */
#include "cli/ui/server.h"

#include <arpa/inet.h>
#include <errno.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

enum { TOKEN_BYTES = 16, MOST_CONNECTIONS = 64, IDLE_S = 30, TOO_LARGE = 413 };

struct rm_server {
    struct MHD_Daemon *daemon;
    rm_handler *handler;
    void *context;
    int port;
    char token[2 * TOKEN_BYTES + 1];
};

struct rm_response rm_response_json(unsigned status, json_t *value)
{
    struct rm_response response = { status, "application/json", rm_json_line(value) };

    json_decref(value);
    return response;
}

struct rm_response rm_response_error(unsigned status, const char *message)
{
    return rm_response_json(status, json_pack("{s:o}", "error", rm_json_string(message)));
}

static enum MHD_Result send_response(struct MHD_Connection *connection, struct rm_response response)
{
    const char *const headers[][2] = {
        { "Content-Type", response.type },
        { "Content-Security-Policy",
          response.styled_inline
              ? "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors "
                "'none'"
              : "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
                "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" },
        { "Referrer-Policy", "same-origin" },
        { "X-Content-Type-Options", "nosniff" },
        { "Cache-Control", "no-store" },
    };
    struct MHD_Response *reply = rm_allocated(MHD_create_response_from_buffer(
        strlen(response.text), response.text, MHD_RESPMEM_MUST_FREE));
    enum MHD_Result queued;

    for (size_t i = 0; i < RM_COUNT(headers); i++)
        MHD_add_response_header(reply, headers[i][0], headers[i][1]);
    queued = MHD_queue_response(connection, response.status, reply);
    MHD_destroy_response(reply);
    return queued;
}

/* Refuses other host names, to stop DNS rebinding. An ssh tunnel may change the port. */
static bool is_local(const char *host)
{
    static const char *const names[] = { "127.0.0.1", "localhost", "[::1]" };

    for (size_t i = 0; host && i < RM_COUNT(names); i++) {
        const char *rest;

        if (strncasecmp(host, names[i], strlen(names[i])) != 0)
            continue;
        rest = host + strlen(names[i]);
        return !*rest || (*rest == ':' && !rest[1 + strspn(rest + 1, "0123456789")]);
    }
    return false;
}

/* Compares in constant time. */
static bool is_token(const struct rm_server *server, const char *offered)
{
    volatile unsigned char difference = 0;

    if (!offered || strlen(offered) != 2 * TOKEN_BYTES)
        return false;
    for (size_t i = 0; i < 2 * TOKEN_BYTES; i++)
        difference |= offered[i] ^ server->token[i];
    return difference == 0;
}

/* Returns the refusal, or a response with status 0 if the request is allowed. */
static struct rm_response check_request(const struct rm_server *server,
                                        struct MHD_Connection *connection, const char *method)
{
    const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host");
    const char *origin = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Origin");
    const char *length = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Content-Length");
    int64_t bytes = 0;

    if (!is_local(host))
        return rm_response_error(MHD_HTTP_FORBIDDEN, "The Host must be 127.0.0.1 or localhost.");
    if (origin &&
        (!rm_text_starts(origin, "http://") || strcasecmp(origin + strlen("http://"), host) != 0))
        return rm_response_error(MHD_HTTP_FORBIDDEN, "The request came from another Origin.");
    if (!is_token(server, MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "token")))
        return rm_response_error(MHD_HTTP_FORBIDDEN,
                                 "The token is missing or wrong: open the whole address that "
                                 "railmap ui printed.");
    if (strcmp(method, "GET") != 0 && strcmp(method, "POST") != 0)
        return rm_response_error(MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET and POST are served.");
    if (length && (!rm_parse_int(length, &bytes) || bytes > (int64_t)RM_REQUEST_LIMIT_BYTES))
        return rm_response_error(TOO_LARGE, "A request may hold 4 MiB. Give a larger topology to "
                                            "railmap ui --topo.");
    return (struct rm_response){ 0 };
}

static struct rm_response answer(const struct rm_server *server, const char *path, bool posted,
                                 const struct rm_buffer *upload)
{
    json_t *body = posted ? json_loadb(rm_buffer_text(upload), upload->length, 0, NULL) : NULL;
    struct rm_response response =
        posted && !json_is_object(body)
            ? rm_response_error(MHD_HTTP_BAD_REQUEST, "The request's body is not a JSON object.")
            : server->handler(server->context, &(struct rm_request){ path, server->token, body });

    json_decref(body);
    return response;
}

/* Called once for the headers, once for each piece of the body, and once more at its end. */
static enum MHD_Result receive(void *data, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *piece,
                               size_t *piece_length, void **state)
{
    const struct rm_server *server = data;
    struct rm_buffer *upload = *state;

    (void)version;
    if (!upload) {
        struct rm_response refusal = check_request(server, connection, method);

        if (refusal.status)
            return send_response(connection, refusal);
        *state = rm_alloc(1, sizeof(*upload));
        return MHD_YES;
    }
    if (*piece_length == 0)
        return send_response(connection, answer(server, path, strcmp(method, "POST") == 0, upload));
    /* A chunked body has no Content-Length, so the limit is enforced by closing the connection. */
    if (upload->length + *piece_length > RM_REQUEST_LIMIT_BYTES)
        return MHD_NO;
    rm_buffer_add_bytes(upload, piece, *piece_length);
    *piece_length = 0;
    return MHD_YES;
}

static void complete(void *data, struct MHD_Connection *connection, void **state,
                     enum MHD_RequestTerminationCode code)
{
    (void)data;
    (void)connection;
    (void)code;
    if (*state)
        rm_buffer_clear(*state);
    free(*state);
    *state = NULL;
}

static bool make_token(struct rm_server *server, struct rm_error *err)
{
    unsigned char bytes[TOKEN_BYTES];

    if (getrandom(bytes, sizeof(bytes), 0) != sizeof(bytes))
        return rm_fail(err, "cannot make a random token: %s", strerror(errno));
    for (size_t i = 0; i < sizeof(bytes); i++)
        snprintf(server->token + 2 * i, 3, "%02x", bytes[i]);
    return true;
}

/* Makes the socket itself, because libmicrohttpd would not report errno. -1 on failure. */
static int listen_on_loopback(int *port, struct rm_error *err)
{
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_port = htons((uint16_t)*port),
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t length = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (listener >= 0 &&
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
        bind(listener, (struct sockaddr *)&address, length) == 0 &&
        listen(listener, MOST_CONNECTIONS) == 0 &&
        getsockname(listener, (struct sockaddr *)&address, &length) == 0) {
        *port = ntohs(address.sin_port);
        return listener;
    }
    rm_fail(err, "cannot listen on 127.0.0.1:%d: %s; leave out --port to get a free one", *port,
            strerror(errno));
    if (listener >= 0)
        close(listener);
    return -1;
}

struct rm_server *rm_server_start(int port, rm_handler *handler, void *context,
                                  struct rm_error *err)
{
    struct rm_server *server = rm_alloc(1, sizeof(*server));
    int listener;

    *server = (struct rm_server){ .handler = handler, .context = context, .port = port };
    if (make_token(server, err) && (listener = listen_on_loopback(&server->port, err)) >= 0) {
        server->daemon = MHD_start_daemon(
            MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, receive, server,
            MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_NOTIFY_COMPLETED, complete, NULL,
            MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
            (unsigned)IDLE_S, MHD_OPTION_END);
        if (server->daemon)
            return server;
        rm_fail(err, "libmicrohttpd could not start its thread");
    }
    free(server);
    return NULL;
}

int rm_server_port(const struct rm_server *server)
{
    return server->port;
}

const char *rm_server_token(const struct rm_server *server)
{
    return server->token;
}

void rm_server_stop(struct rm_server *server)
{
    if (server)
        MHD_stop_daemon(server->daemon);
    free(server);
}
