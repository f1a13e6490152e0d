#include "diagnosis/marks.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rm_marks marks = rm_marks_builtin(NULL);
    struct rm_error err = { 0 };
    struct rm_input input;

    if (rm_input_from_bytes(&input, "fuzz", (const char *)data, size, &err)) {
        json_t *record = rm_marks_parse(&input, &err);

        rm_marks_override(&marks, record);
        json_decref(record);
    }
    rm_input_clear(&input);
    return 0;
}
