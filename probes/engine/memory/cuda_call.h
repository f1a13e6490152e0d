/* Turns the status of a CUDA runtime call into an error. */
#pragma once

#include <cuda_runtime_api.h>

#include "base/error.h"

/* `step` says what the call was for: "allocate GPU memory". */
bool rm_cuda_call(cudaError_t status, const char *step, struct rm_error *err);
