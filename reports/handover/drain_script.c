/* drain.sh: assets/drain.sh, with the verdict as a table in which no text is ever a command. */
#include <stdlib.h>
#include <string.h>

#include "base/asset.h"
#include "base/text.h"
#include "reports/document/assets.h"
#include "reports/document/escape.h"
#include "reports/handover/handover_internal.h"

enum { LONGEST_MESSAGE = 160 };

/* The filter turns tabs and line feeds into spaces. */
static void add_row(struct rm_buffer *out, const char *state, const char *host, const char *text)
{
    rm_buffer_printf(out, "%s\t", state);
    while (*host)
        host = rm_add_printable(out, host);
    rm_buffer_add(out, "\t");
    while (*text)
        text = rm_add_printable(out, text);
    rm_buffer_add(out, "\n");
}

static const char *started(const struct rm_handover *handover, size_t run)
{
    const char *text = rm_run_started(handover->runs->items[run]);

    return text ? text : "unknown";
}

/* A host's reason is its first finding, which is its worst. */
static void add_bad_hosts(struct rm_buffer *out, struct rm_handover *handover)
{
    const struct rm_findings *findings = &handover->diagnosis->findings;
    struct rm_document *doc = &handover->doc;
    struct rm_names listed = { 0 };

    for (const struct rm_finding *f = findings->items; f && f < findings->items + findings->count;
         f++) {
        if (!f->host || rm_names_find(&listed, f->host) >= 0)
            continue;
        rm_names_add(&listed, f->host);
        add_row(out, "bad", f->host,
                rm_say(doc, "%s: %s (tested: %s)", f->id,
                       rm_own(doc, rm_text_shorten(f->message, LONGEST_MESSAGE)),
                       started(handover, f->run)));
    }
    rm_names_clear(&listed);
}

/* A host passed when its oldest result was measured, unless a probe did not finish. */
static void add_other_hosts(struct rm_buffer *out, struct rm_handover *handover)
{
    const struct rm_diagnosis *diagnosis = handover->diagnosis;
    bool finished = !rm_findings_have(&diagnosis->findings, RM_ID_UNFINISHED);
    struct rm_names good = { 0 };

    for (size_t i = 0; i < diagnosis->unproven.count; i++)
        add_row(out, "unproven", diagnosis->unproven.names[i], "");
    rm_names_add_each(&good, diagnosis->good.names, diagnosis->good.count);
    for (size_t host = 0; host < diagnosis->host_count; host++) {
        const struct rm_port_health *ports = &diagnosis->ports[host * diagnosis->rail_count];
        size_t oldest = handover->runs->count - 1;

        for (size_t rail = 0; rail < diagnosis->rail_count; rail++)
            if (ports[rail].health != RM_HEALTH_ABSENT)
                oldest = RM_MIN(oldest, ports[rail].run);
        if (rm_names_find(&good, diagnosis->hosts[host]) >= 0)
            add_row(out, finished ? "passed" : "unfinished", diagnosis->hosts[host],
                    started(handover, oldest));
    }
    rm_names_clear(&good);
}

/* A node stays out if its reason names a port or a fault that these runs did not look for. */
static void add_untested(struct rm_buffer *out, const struct rm_diagnosis *diagnosis)
{
    static const char *const hidden[][2] = {
        { "gpu-links", "peer-slow peer-asymmetric peer-access-missing host-gpu-slow "
                       "host-memory-slow slow-gpu-to-gpu slow-host-to-gpu" },
        { "gpu-memory", "no-gpudirect" },
        { "error-counters", "port-errors flapping-port" },
    };

    for (size_t i = 0; i < diagnosis->left_out.count; i++)
        add_row(out, "untested", "-", diagnosis->left_out.items[i]);
    for (size_t kind = 0; kind < RM_COUNT(hidden); kind++)
        if (rm_diagnosis_omits(diagnosis, hidden[kind][0]))
            add_row(out, "untested", "-", hidden[kind][1]);
}

char *rm_drain_script_text(struct rm_handover *handover)
{
    static const char place[] = "# railmap puts the verdict here.\n";
    const char *script = rm_asset_find(rm_report_assets, "drain.sh")->text;
    const char *at = strstr(script, place);
    struct rm_buffer out = { 0 };

    rm_buffer_add_bytes(&out, script, (size_t)(at - script));
    if (handover->diagnosis->origin == RM_ORIGIN_SIMULATED)
        rm_buffer_add(&out, "# SIMULATED: this is from a rehearsal, and no host was measured.\n"
                            "echo 'drain.sh: these faults are SIMULATED' >&2\n"
                            "mark='railmap: SIMULATED '\n\n");
    rm_buffer_add(&out, "verdict() {\n    cat << 'END'\n");
    add_bad_hosts(&out, handover);
    add_other_hosts(&out, handover);
    add_untested(&out, handover->diagnosis);
    rm_buffer_printf(&out, "END\n}\n%s", at + strlen(place));
    return rm_buffer_take(&out);
}
