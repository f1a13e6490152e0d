/* The --json flag that most commands share. */
#pragma once

#include "base/options.h"

/* Fills a bool: { NULL, rm_json_option, offsetof(struct options, json) } */
extern const struct rm_option rm_json_option[];

/* The option groups of a command that has one table, and a member `json` in its `record`. */
#define RM_GROUPS_WITH_JSON(table, record)                                                         \
    ((const struct rm_option_group[]){                                                             \
        { NULL, table, 0 }, { NULL, rm_json_option, offsetof(record, json) }, { 0 } })
