/* What nvidia-smi says of this machine's GPUs, and the means to hold railmap against it. */
#pragma once

#include <jansson.h>

#include "base/alloc.h"
#include "tests/unit/unit.h"
#include "topologies/host.h"
#include "topologies/pci.h"

/* A value that the GPU does not support reads "[N/A]". */
struct witnessed_gpu {
    struct rm_pci_address pci;
    const char *uuid, *model, *mig, *uncorrected_errors, *hardware_slowdown;
};

/* The GPUs that this process may use, in PCI order. */
extern struct witnessed_gpu witnessed[RM_MAX_GPUS];
extern size_t witnessed_count;

/* Also sets CUDA's variables so that CUDA numbers the same GPUs in the same order. */
bool witness_ask(void);

#define skip_because(...)                                                                          \
    do {                                                                                           \
        print_message("Skipped: " __VA_ARGS__);                                                    \
        print_message("\n");                                                                       \
        skip();                                                                                    \
    } while (0)

#define assert_same_gpu(address, gpu)                                                              \
    assert_string_equal(witness_spelling(address).text, (gpu)->pci.text)

struct rm_pci_address witness_spelling(const char *address);

/* Skips the test if CUDA cannot use whole GPUs here, for a reason that is not railmap's. */
void require_cuda(void);

/* Runs a shell command, and fails unless it exits with at most `worst`. Text stays valid. */
RM_PRINTF(2) const char *output_of(int worst, const char *format, ...);

/* The caller releases the result. */
json_t *json_of(const char *text);
const char *text_at(const json_t *object, const char *key);
