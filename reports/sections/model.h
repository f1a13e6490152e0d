/* A model as text for a terminal. */
#pragma once

#include "model/model.h"

/* On standard output, with the main curve's finding first. */
void rm_model_print(const struct rm_model *model);
