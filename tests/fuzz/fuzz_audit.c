#include "diagnosis/audit.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rm_audit audit = { 0 };
    struct rm_error err = { 0 };
    struct rm_input input;

    if (rm_input_from_bytes(&input, "fuzz", (const char *)data, size, &err) &&
        rm_audit_read(&audit, &input, &err) && rm_audit_conclude(&audit, &err))
        json_decref(rm_audit_to_json(&audit));
    rm_audit_clear(&audit);
    rm_input_clear(&input);
    return 0;
}
