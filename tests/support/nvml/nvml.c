/*
 * A stand-in for NVML, for tests only. It describes the GPUs of $RAILMAP_SYSROOT/nvml, a line each:
 *     BUS-ID UUID MIG-UUID LINK...
 * A MIG-UUID of "-" means that MIG is off, and "error" fails the query. A LINK is another GPU's bus
 * ID, "switch", "cpu", "down", "asleep" (to a switch) or "error". After the links may come
 * name=TEXT (with _ for a space), ecc=COUNT, pending=1, failed=1, clocks=MASK, once=MASK (for the
 * first query alone) and status=NUMBER (of getting its handle); a value of "-" is not supported.
 *
 * Starting it creates $RAILMAP_SYSROOT/nvml-started. The GPUs have joined a fabric that
 * spans hosts if $RAILMAP_SYSROOT/nvml-cluster exists, which holds that fabric's UUID.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, DRIVER_NOT_LOADED = 9 };
enum { UNKNOWN_ERROR = 999, COMPLETED = 3, UNCORRECTED = 1, VOLATILE = 0, FIELD_LINK_STATE = 165 };
enum { MOST_GPUS = 16, BUS_ID = 0, UUID = 1, MIG_UUID = 2, FIRST_LINK = 3, MOST_WORDS = 32 };

struct gpu {
    char line[1024];
    char *words[MOST_WORDS];
    int clock_queries;
};

/* nvmlPciInfo_t */
struct pci_info {
    char legacy_bus_id[16];
    unsigned numbers[5];
    char bus_id[32];
};

/* nvmlGpuFabricInfo_t */
struct fabric_info {
    char cluster_uuid[16];
    int status;
    unsigned clique;
    unsigned char state;
};

/* nvmlFieldValue_t */
struct field {
    unsigned id, scope;
    long long times[2];
    int type, status;
    unsigned value[2];
};

static struct gpu gpus[MOST_GPUS];
static size_t gpu_count;

static FILE *open_in_root(const char *name, const char *mode)
{
    char path[4096];

    snprintf(path, sizeof(path), "%s/%s", getenv("RAILMAP_SYSROOT"), name);
    return fopen(path, mode);
}

static const char *setting(const struct gpu *gpu, const char *key, const char *otherwise)
{
    for (size_t i = FIRST_LINK; i < MOST_WORDS && gpu->words[i]; i++)
        if (strncmp(gpu->words[i], key, strlen(key)) == 0)
            return gpu->words[i] + strlen(key);
    return otherwise;
}

static int number(const struct gpu *gpu, const char *key, unsigned long long *value)
{
    *value = strtoull(setting(gpu, key, "0"), NULL, 0);
    return *setting(gpu, key, "0") == '-' ? NOT_SUPPORTED : SUCCESS;
}

int nvmlInit_v2(void)
{
    FILE *mark = open_in_root("nvml-started", "w"), *file = open_in_root("nvml", "r");

    if (mark)
        fclose(mark);
    if (!file)
        return DRIVER_NOT_LOADED;
    memset(gpus, 0, sizeof(gpus));
    for (gpu_count = 0; gpu_count < MOST_GPUS; gpu_count++) {
        struct gpu *gpu = &gpus[gpu_count];

        if (!fgets(gpu->line, sizeof(gpu->line), file))
            break;
        for (size_t i = 0; i < MOST_WORDS; i++)
            gpu->words[i] = strtok(i ? NULL : gpu->line, " \n");
    }
    fclose(file);
    return SUCCESS;
}

int nvmlShutdown(void)
{
    return SUCCESS;
}

static int find(int word, const char *wanted, struct gpu **gpu)
{
    for (*gpu = gpus; *gpu < gpus + gpu_count; ++*gpu)
        if (strcmp((*gpu)->words[word], wanted) == 0)
            return SUCCESS;
    return NOT_FOUND;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, struct gpu **gpu)
{
    return find(BUS_ID, bus_id, gpu) ? NOT_FOUND
                                     : (int)strtol(setting(*gpu, "status=", "0"), NULL, 0);
}

int nvmlDeviceGetHandleByUUID(const char *uuid, struct gpu **gpu)
{
    return find(strncmp(uuid, "MIG-", 4) == 0 ? MIG_UUID : UUID, uuid, gpu);
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(struct gpu *slice, struct gpu **gpu)
{
    *gpu = slice;
    return SUCCESS;
}

int nvmlDeviceGetUUID(struct gpu *gpu, char *text, unsigned size)
{
    snprintf(text, size, "%s", gpu->words[UUID]);
    return SUCCESS;
}

int nvmlDeviceGetName(struct gpu *gpu, char *text, unsigned size)
{
    snprintf(text, size, "%s", setting(gpu, "name=", "Stand-in GPU"));
    while ((text = strchr(text, '_')))
        *text = ' ';
    return SUCCESS;
}

int nvmlDeviceGetMigMode(struct gpu *gpu, unsigned *current, unsigned *pending)
{
    *current = *pending = strcmp(gpu->words[MIG_UUID], "-") != 0;
    return strcmp(gpu->words[MIG_UUID], "error") == 0 ? UNKNOWN_ERROR : SUCCESS;
}

int nvmlDeviceGetNvLinkState(struct gpu *gpu, unsigned link, int *active)
{
    const char *target = FIRST_LINK + link < MOST_WORDS ? gpu->words[FIRST_LINK + link] : NULL;

    if (!target || strchr(target, '='))
        return INVALID_ARGUMENT;
    *active = strcmp(target, "down") != 0 && strcmp(target, "asleep") != 0;
    return strcmp(target, "error") == 0 ? UNKNOWN_ERROR : SUCCESS;
}

int nvmlDeviceGetFieldValues(struct gpu *gpu, int count, struct field *field)
{
    int active = 0;

    if (count != 1 || field->id != FIELD_LINK_STATE)
        return INVALID_ARGUMENT;
    field->status = nvmlDeviceGetNvLinkState(gpu, field->scope, &active);
    if (field->status == SUCCESS)
        field->value[0] = strcmp(gpu->words[FIRST_LINK + field->scope], "asleep") == 0 ? 2 : active;
    return SUCCESS;
}

int nvmlDeviceGetTotalEccErrors(struct gpu *gpu, int kind, int period, unsigned long long *count)
{
    return kind == UNCORRECTED && period == VOLATILE ? number(gpu, "ecc=", count)
                                                     : INVALID_ARGUMENT;
}

/* Rows that were remapped in the past are no fault, so every GPU has some. */
int nvmlDeviceGetRemappedRows(struct gpu *gpu, unsigned *corrected, unsigned *uncorrected,
                              unsigned *pending, unsigned *failed)
{
    *corrected = *uncorrected = 2;
    *pending = *setting(gpu, "pending=", "0") == '1';
    *failed = *setting(gpu, "failed=", "0") == '1';
    return *setting(gpu, "failed=", "0") == '-' ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetCurrentClocksEventReasons(struct gpu *gpu, unsigned long long *reasons)
{
    return number(
        gpu, !gpu->clock_queries++ && setting(gpu, "once=", NULL) ? "once=" : "clocks=", reasons);
}

/* NVML writes a domain of eight digits. A switch that a VM cannot see has all ones. */
int nvmlDeviceGetNvLinkRemotePciInfo_v2(struct gpu *gpu, unsigned link, struct pci_info *remote)
{
    const char *target = gpu->words[FIRST_LINK + link];

    snprintf(remote->bus_id, sizeof(remote->bus_id), "0000%s",
             strchr(target, ':') ? target : "FFFF:FF:FF.0");
    return SUCCESS;
}

int nvmlDeviceGetNvLinkRemoteDeviceType(struct gpu *gpu, unsigned link, int *kind)
{
    const char *target = gpu->words[FIRST_LINK + link];

    *kind = strcmp(target, "switch") == 0 || strcmp(target, "asleep") == 0
                ? 2
                : strcmp(target, "cpu") == 0;
    return SUCCESS;
}

int nvmlDeviceGetGpuFabricInfo(struct gpu *gpu, struct fabric_info *info)
{
    FILE *file = open_in_root("nvml-cluster", "r");

    (void)gpu;
    *info = (struct fabric_info){ .state = COMPLETED };
    if (file) {
        info->status = !fgets(info->cluster_uuid, sizeof(info->cluster_uuid), file);
        fclose(file);
    }
    return SUCCESS;
}
