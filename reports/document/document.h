/*
 * A document, built block by block and written as Markdown and as HTML. Every string that these
 * functions take is plain text: markup comes from the choice of function, never from the text.
 */
#pragma once

#include "findings/finding.h"
#include "reports/document/chart.h"
#include "reports/document/sheet.h"

enum rm_tone { RM_TONE_PLAIN, RM_TONE_GOOD, RM_TONE_WARN, RM_TONE_BAD };

enum rm_block_kind {
    RM_BLOCK_TITLE,
    RM_BLOCK_SECTION,
    RM_BLOCK_TEXT,
    RM_BLOCK_ASIDE,
    RM_BLOCK_BANNER,
    RM_BLOCK_NOTICE,
    RM_BLOCK_TILES,
    RM_BLOCK_LIST,
    RM_BLOCK_CARD,
    RM_BLOCK_TABLE,
    RM_BLOCK_FIGURE,
};

struct rm_block {
    enum rm_block_kind kind;
    enum rm_tone tone;
    struct rm_buffer markdown;
    char *title;     /* of a section, a figure or a folded table */
    char *name;      /* of a figure's files, without their ending */
    char *svg, *csv; /* of a figure; either may be NULL */
};

/* Starts zeroed. */
struct rm_document {
    struct rm_block *blocks;
    size_t count;
    struct rm_error no_plots; /* set once gnuplot has failed; it is then not tried again */
};

void rm_doc_title(struct rm_document *doc, const char *text);
void rm_doc_section(struct rm_document *doc, const char *text);
void rm_doc_subsection(struct rm_document *doc, const char *text);
RM_PRINTF(2) void rm_doc_text(struct rm_document *doc, const char *format, ...);
RM_PRINTF(2) void rm_doc_aside(struct rm_document *doc, const char *format, ...);
void rm_doc_code(struct rm_document *doc, const char *text);

/* `lead` is set in bold before the text. A banner is the conclusion, and a notice qualifies it. */
void rm_doc_banner(struct rm_document *doc, enum rm_tone tone, const char *lead, const char *text);
void rm_doc_notice(struct rm_document *doc, const char *lead, const char *text);

/* Consecutive items make one list, and consecutive tiles one row. `lead` may be NULL. */
RM_PRINTF(3) void rm_doc_item(struct rm_document *doc, const char *lead, const char *format, ...);
void rm_doc_code_item(struct rm_document *doc, const char *lead, const char *code);
void rm_doc_tile(struct rm_document *doc, const char *label, const char *value, const char *detail);

/* A card gathers the lines and commands that follow it. Those that are NULL are left out. */
void rm_doc_card(struct rm_document *doc, enum rm_tone tone, const char *title);
void rm_doc_card_line(struct rm_document *doc, const char *label, const char *text);
void rm_doc_card_code(struct rm_document *doc, const char *text);

/* Both clear the sheet, and add nothing for one without rows. A folded table opens on a click. */
void rm_doc_table(struct rm_document *doc, struct rm_sheet *sheet);
void rm_doc_folded_table(struct rm_document *doc, const char *title, struct rm_sheet *sheet);

/* Draws the chart, with `data` as its CSV file, and clears both. */
void rm_doc_chart(struct rm_document *doc, struct rm_chart *chart, struct rm_sheet *data);

/* A CSV file with no plot. It clears the sheet. */
void rm_doc_data(struct rm_document *doc, const char *name, const char *title,
                 struct rm_sheet *data);

/* Takes over `svg`. */
void rm_doc_drawing(struct rm_document *doc, const char *name, const char *title, char *svg);

/* Puts a notice under the first banner if plots are missing, and adds it to `notices`. */
void rm_doc_finish(struct rm_document *doc, struct rm_findings *notices);

/* The caller frees these. */
char *rm_doc_markdown(const struct rm_document *doc);
char *rm_doc_html(const struct rm_document *doc);

void rm_doc_clear(struct rm_document *doc);
