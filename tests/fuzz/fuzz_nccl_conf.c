/* The settings go on to doctor, which reads the lists in their values. */
#include <stdlib.h>

#include "base/alloc.h"
#include "diagnosis/doctor.h"
#include "tests/fuzz/fuzz.h"
#include "topologies/nccl_conf.h"
#include "topologies/source.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rm_host *host = rm_host_builtin("azure-ndv2", NULL);
    struct rm_facts *facts = rm_alloc(1, sizeof(*facts));
    char *text = rm_strndup((const char *)data, size);

    facts->ports = rm_alloc(host->nic_count, sizeof(*facts->ports));
    facts->gpus = rm_alloc(host->gpu_count, sizeof(*facts->gpus));
    rm_nccl_conf_parse(&facts->settings, text, "/etc/nccl.conf");
    rm_doctor_destroy(rm_doctor_examine(host, facts));
    free(text);
    rm_facts_destroy(facts);
    rm_host_destroy(host);
    return 0;
}
