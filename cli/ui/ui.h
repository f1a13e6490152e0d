/* What the UI serves. Every figure comes from the libraries; the page only lays it out. */
#pragma once

#include "base/buffer.h"
#include "cli/ui/options.h"
#include "cli/ui/server.h"
#include "diagnosis/cluster.h"
#include "model/model.h"

/* Read once, from the command line alone. */
struct rm_ui {
    const struct rm_ui_options *options;
    struct rm_plan_sources sources;
    struct rm_model *published;
    struct rm_diagnosis *diagnosis; /* NULL without a run */
};

/* An rm_handler for a struct rm_ui. */
struct rm_response rm_ui_handle(void *ui, const struct rm_request *request);

/* Each answers one address. NULL, with the reason, for a request that makes no sense. */
json_t *rm_ui_start(const struct rm_ui *ui, const json_t *body, struct rm_error *err);
json_t *rm_ui_plan(const struct rm_ui *ui, const json_t *body, struct rm_error *err);
json_t *rm_ui_doctor(const struct rm_ui *ui, const json_t *body, struct rm_error *err);
json_t *rm_ui_run(const struct rm_ui *ui, const json_t *body, struct rm_error *err);
json_t *rm_ui_host(const struct rm_ui *ui, const json_t *body, struct rm_error *err);
json_t *rm_ui_port(const struct rm_ui *ui, const json_t *body, struct rm_error *err);
