/* One measurement, and the notes that a run keeps with its measurements. */
#pragma once

#include <stdint.h>

#include "base/fields.h"
#include "findings/finding.h"
#include "results/probe_names.h"

enum rm_origin { RM_ORIGIN_MEASURED, RM_ORIGIN_IMPORTED, RM_ORIGIN_PUBLISHED, RM_ORIGIN_SIMULATED };

extern const char *const rm_origin_names[];

/* The `access` of a copy between two GPUs that lack peer access. */
#define RM_ACCESS_THROUGH_HOST "through-host"

/* The C type of each kind of field. */
#define RM_SAMPLE_TEXT const char *
#define RM_SAMPLE_INT int
#define RM_SAMPLE_COUNT int64_t
#define RM_SAMPLE_REAL double
#define RM_SAMPLE_BOOL bool
#define RM_SAMPLE_ENUM enum rm_origin

/* What does not apply is NULL, -1 or NaN. sample_fields.def explains each field. */
struct rm_sample {
#define FIELD(name, kind, identity) RM_SAMPLE_##kind name;
#include "results/sample_fields.def"
#undef FIELD
    const struct rm_port_name *peers; /* part of a step's identity */
    size_t peer_count;
};

/* A sample with everything unknown. */
struct rm_sample rm_sample_blank(void);

/* The groupings of samples that sample_fields.def describes. */
enum rm_identity { RM_IDENTITY_STEP = 1, RM_IDENTITY_FIGURE = 2, RM_IDENTITY_CURVE = 4 };

/* Equal for two samples if that grouping puts them together. The caller frees it. */
char *rm_sample_identity(const struct rm_sample *sample, enum rm_identity identity);

/* A rate outside these limits is invalid, whatever its unit. */
#define RM_READING_MIN_RATE 1e-12
#define RM_READING_MAX_RATE 1e18
enum { RM_READING_MAX_QPS = 1 << 24 };

/* One repeat of a sweep over QP counts. The rate may be in any unit. */
struct rm_reading {
    int qps;
    double rate;
};

/* Whether its count and its rate are positive, and within the limits above. */
bool rm_reading_usable(struct rm_reading reading);

enum rm_note_kind {
    RM_NOTE_OTHER,   /* of a kind that this release does not know, or cancelled */
    RM_NOTE_SUMMARY, /* a probe's conclusion: a sentence to act on */
    RM_NOTE_FINDING, /* a fault that a probe saw for itself: it fails the verdict */
    RM_NOTE_WARNING, /* worth knowing, and not a fault */
    RM_NOTE_SKIP,    /* the machine lacks the hardware: neither a pass nor a gap */
    RM_NOTE_LIMIT,   /* a limit that was met, such as the id "max-qps", with its value */
    RM_NOTE_COUNTER, /* a port's error counter, named by the id, rose by the value, or is stuck */
    RM_NOTE_SILENT,  /* a host stopped answering */
    RM_NOTE_GAP,     /* work that was wanted and not done: the verdict is incomplete */
    RM_NOTE_DONE,    /* the probe ran to its end, which cancels its earlier gaps */
};

struct rm_note {
    enum rm_note_kind kind;
    const char *probe;
    struct rm_finding finding; /* the id and text; only a finding or a warning has a kind */
    double value, low, high;   /* a figure and its 95% interval */
};

/* The first makes a fault or a warning, by the kind's severity; the second always a warning. */
struct rm_note rm_note_finding(enum rm_finding_id kind);
struct rm_note rm_note_warning(enum rm_finding_id kind);

/* A note of another kind, with everything else unknown. */
struct rm_note rm_note_blank(enum rm_note_kind kind, const char *id);

/* The JSON keys of both. A sample's peers are not among them. */
extern const struct rm_field rm_sample_fields[], rm_note_fields[];
