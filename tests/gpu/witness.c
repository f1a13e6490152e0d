#include "tests/gpu/witness.h"

#include <cuda_runtime_api.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/buffer.h"
#include "base/text.h"

enum { COLUMNS = 6 };

struct witnessed_gpu witnessed[RM_MAX_GPUS];
size_t witnessed_count;

static struct rm_names texts;

static const char *capture(const char *command, int *status)
{
    FILE *child = rm_allocated(popen(command, "re")); /* NOLINT(cert-env33-c) */
    struct rm_buffer output = { 0 };
    char piece[4096];

    for (size_t length; (length = fread(piece, 1, sizeof(piece), child));)
        rm_buffer_add_bytes(&output, piece, length);
    *status = pclose(child);

    const char *kept = rm_names_keep(&texts, rm_buffer_text(&output));

    rm_buffer_clear(&output);
    return kept;
}

const char *output_of(int worst, const char *format, ...)
{
    va_list arguments;
    int status;

    va_start(arguments, format);

    char *command = rm_vformat(format, arguments);

    va_end(arguments);

    const char *output = capture(command, &status);

    if (!WIFEXITED(status) || WEXITSTATUS(status) > worst) {
        fputs(output, stdout);
        fail_msg("`%s` ended with wait status %#x", command, status);
    }
    free(command);
    return output;
}

json_t *json_of(const char *text)
{
    json_t *document = json_loads(text, 0, NULL);

    if (!document)
        fail_msg("this is not JSON: %s", text);
    return document;
}

const char *text_at(const json_t *object, const char *key)
{
    return rm_or_empty(json_string_value(json_object_get(object, key)));
}

struct rm_pci_address witness_spelling(const char *address)
{
    struct rm_pci_address parsed = { 0 };

    rm_pci_parse(rm_or_empty(address), &parsed);
    return parsed;
}

static void add_gpu(char *line)
{
    const char *cells[COLUMNS];

    for (size_t i = 0; i < COLUMNS; i++)
        cells[i] = line ? rm_names_keep(&texts, rm_text_trim(strsep(&line, ","))) : NULL;
    if (cells[COLUMNS - 1] && witnessed_count < RM_MAX_GPUS)
        witnessed[witnessed_count++] = (struct witnessed_gpu){
            witness_spelling(cells[0]), cells[1], cells[2], cells[3], cells[4], cells[5]
        };
}

static int by_address(const void *a, const void *b)
{
    return rm_pci_order(((const struct witnessed_gpu *)a)->pci.text,
                        ((const struct witnessed_gpu *)b)->pci.text);
}

bool witness_ask(void)
{
    int status;
    const char *answer = capture(
        "nvidia-smi ${CUDA_VISIBLE_DEVICES+\"--id=$CUDA_VISIBLE_DEVICES\"} --format=csv,noheader "
        "--query-gpu=pci.bus_id,uuid,name,mig.mode.current,ecc.errors.uncorrected.volatile.total,"
        "clocks_throttle_reasons.hw_slowdown 2>&1",
        &status);
    char *lines = rm_strdup(answer), *rest = lines;
    struct rm_buffer uuids = { 0 };

    fputs(answer, stdout);
    for (char *line; status == 0 && (line = strsep(&rest, "\n"));)
        add_gpu(line);
    rm_sort(witnessed, witnessed_count, sizeof(*witnessed), by_address);
    for (size_t i = 0; i < witnessed_count; i++)
        rm_buffer_join(&uuids, ",", witnessed[i].uuid);
    if (getenv("CUDA_VISIBLE_DEVICES"))
        setenv("CUDA_VISIBLE_DEVICES", rm_buffer_text(&uuids), 1);
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
    rm_buffer_clear(&uuids);
    free(lines);
    return witnessed_count > 0;
}

void require_cuda(void)
{
    int count;

    for (size_t i = 0; i < witnessed_count; i++)
        if (strcmp(witnessed[i].mig, "Enabled") == 0)
            skip_because("MIG is on; turn it off with `nvidia-smi -mig 0`.");
    if (cudaGetDeviceCount(&count) == cudaErrorInsufficientDriver)
        skip_because("libcuda.so.1 is missing, or too old for CUDA %d; update the driver, or build "
                     "with an older toolkit.",
                     CUDART_VERSION / 1000);
}
