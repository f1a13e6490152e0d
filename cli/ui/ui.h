/* What the UI serves. Every figure comes from the libraries as JSON or as a document's HTML. */
#pragma once

#include "cli/ui/options.h"
#include "cli/ui/server.h"
#include "reports/host_states.h"
#include "reports/results.h"

/* The server's state, loaded once from the command line. No request changes it. */
struct rm_ui {
    const struct rm_ui_options *options;
    struct rm_plan_sources sources;
    struct rm_model *published;
    struct rm_analysis *analysis; /* NULL without a run */
    struct rm_host_result *hosts; /* of the analysis */
};

/* Plans the command line's job once, so that a wrong flag is refused in the terminal. */
bool rm_ui_check_job(const struct rm_ui *ui, struct rm_error *err);

/* An rm_handler for a struct rm_ui. */
struct rm_response rm_ui_handle(void *ui, const struct rm_request *request);

/* The HTML of the document's blocks, with no finding's id. It clears the document. */
json_t *rm_ui_html(struct rm_document *doc);

/* Each answers one address. NULL, with the reason, for an invalid request. */
json_t *rm_ui_start(const struct rm_ui *ui, const json_t *body, struct rm_error *err);
json_t *rm_ui_plan(const struct rm_ui *ui, const json_t *body, struct rm_error *err);
json_t *rm_ui_explain(const struct rm_ui *ui, const json_t *body, struct rm_error *err);
json_t *rm_ui_doctor(const struct rm_ui *ui, const json_t *body, struct rm_error *err);
json_t *rm_ui_run(const struct rm_ui *ui, const json_t *body, struct rm_error *err);
json_t *rm_ui_host(const struct rm_ui *ui, const json_t *body, struct rm_error *err);
json_t *rm_ui_port(const struct rm_ui *ui, const json_t *body, struct rm_error *err);
