/* The commands of `railmap`, one to a file in commands/. */
#pragma once

#include "base/command.h"

extern const struct rm_command rm_doctor_command, rm_show_command, rm_plan_command,
    rm_expect_command, rm_explain_command, rm_env_command, rm_exec_command, rm_import_command,
    rm_fit_command, rm_predict_command, rm_diagnose_command, rm_observe_command, rm_audit_command,
    rm_report_command, rm_plot_command, rm_compare_command, rm_ui_command, rm_bundle_command;
