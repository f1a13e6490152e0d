#include "cli/findings_text.h"

void rm_faults_print(const struct rm_findings *findings, FILE *stream)
{
    for (size_t i = 0; i < findings->count; i++) {
        const struct rm_finding *finding = &findings->items[i];

        fprintf(stream, "\n%s [%s]\n", finding->message, finding->id);
        if (finding->remedy)
            fprintf(stream, "    Next: %s\n", finding->remedy);
    }
}
