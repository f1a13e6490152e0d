/*
 * A document: a list of blocks, which a back end writes for a terminal, as Markdown or as HTML.
 * Every string is plain text. Markup comes from a block's kind, never from its text.
 */
#pragma once

#include "findings/finding.h"
#include "reports/document/chart.h"
#include "reports/document/sheet.h"

enum rm_tone { RM_TONE_PLAIN, RM_TONE_GOOD, RM_TONE_WARN, RM_TONE_BAD };

enum rm_block_kind {
    RM_BLOCK_TITLE,
    RM_BLOCK_SECTION,
    RM_BLOCK_SUBSECTION,
    RM_BLOCK_TEXT,
    RM_BLOCK_ASIDE,
    RM_BLOCK_BANNER, /* the conclusion */
    RM_BLOCK_NOTICE, /* a caveat on the conclusion */
    RM_BLOCK_TABLE,  /* if it has a text, it is folded under that title */
    RM_BLOCK_FIGURE,
    RM_BLOCK_CARD, /* a heading that forms a group with the card lines after it */
    RM_BLOCK_CARD_LINE,

    /* Consecutive blocks of one of these kinds form a group. */
    RM_BLOCK_ITEM,
    RM_BLOCK_TILE,  /* a headline figure */
    RM_BLOCK_FIELD, /* a labelled line */
    RM_BLOCK_CODE,  /* one preformatted line */
};

/* Any string may be NULL. The first four are shown in this order. */
struct rm_block {
    enum rm_block_kind kind;
    const char *lead, *value, *text; /* a label in bold, a tile's figure, and prose */
    const char *code;                /* for pasting, so it is never wrapped */
    enum rm_tone tone;
    struct rm_sheet table;
    const char *name; /* of a figure's files, without the extension */
    char *svg, *csv;
};

/* Starts zeroed, apart from the first two members. */
struct rm_document {
    bool brief;        /* for a terminal: it takes no title, figure or folded table */
    const char *label; /* a prefix for each terminal line; it also drops empty lines */
    struct rm_block *blocks;
    size_t count;
    struct rm_names strings;
    struct rm_error no_plots; /* set once gnuplot has failed; it is then not tried again */
};

/* Copies the block's strings. A block with neither text nor code is left out. */
void rm_doc_add(struct rm_document *doc, struct rm_block block);

#define RM_DOC(doc, kind, ...) rm_doc_add(doc, (struct rm_block){ RM_BLOCK_##kind, __VA_ARGS__ })
#define rm_doc_section(doc, title) RM_DOC(doc, SECTION, .text = (title))
#define rm_doc_subsection(doc, title) RM_DOC(doc, SUBSECTION, .text = (title))
#define rm_doc_text(doc, ...) RM_DOC(doc, TEXT, .text = rm_say(doc, __VA_ARGS__))
#define rm_doc_aside(doc, ...) RM_DOC(doc, ASIDE, .text = rm_say(doc, __VA_ARGS__))
#define rm_doc_item(doc, lead, ...) RM_DOC(doc, ITEM, lead, .text = rm_say(doc, __VA_ARGS__))
#define rm_doc_field(doc, lead, ...) RM_DOC(doc, FIELD, lead, .text = rm_say(doc, __VA_ARGS__))
#define rm_doc_tile(doc, lead, value, ...) RM_DOC(doc, TILE, lead, value, rm_say(doc, __VA_ARGS__))

/* Both take over the sheet, and add nothing if it has no rows. The title may be NULL. */
void rm_doc_table(struct rm_document *doc, const char *title, struct rm_sheet sheet);
void rm_doc_folded_table(struct rm_document *doc, const char *title, struct rm_sheet sheet);

/* Takes over `svg` and `csv`, either of which may be NULL. */
void rm_doc_figure(struct rm_document *doc, const char *name, const char *title, char *svg,
                   char *csv);

/* Draws the chart, with `data` as its CSV file, and clears both. */
void rm_doc_chart(struct rm_document *doc, struct rm_chart *chart, struct rm_sheet *data);

/*
 * Puts a notice above the first section if plots are missing, and adds it to `notices`. `redraw` is
 * the command that draws them in a copy of the run's folder, or NULL if this is no run's report.
 */
void rm_doc_finish(struct rm_document *doc, const char *redraw, struct rm_findings *notices);

void rm_doc_clear(struct rm_document *doc);

/* Strings that live as long as the document. */

#define rm_say(doc, ...) rm_names_keepf(&(doc)->strings, __VA_ARGS__)

/* Takes over `text`, which may be NULL. */
const char *rm_own(struct rm_document *doc, char *text);

/* Joins the strings that are not NULL. NULL if there are none. */
#define rm_join(doc, separator, ...) rm_join_all(doc, separator, RM_TEXTS(__VA_ARGS__))
const char *rm_join_all(struct rm_document *doc, const char *separator, const char *const *parts,
                        size_t count);

/* The back ends. The caller frees the strings that they return. */

/*
 * Prints and clears the document. Control characters become spaces. Prose is wrapped only if the
 * stream is a terminal, so that grep finds a whole sentence.
 */
void rm_doc_print(struct rm_document *doc, FILE *stream);

/* The same for a single table. */
void rm_sheet_print(struct rm_sheet *sheet, FILE *stream);

char *rm_doc_markdown(const struct rm_document *doc);
char *rm_doc_html(const struct rm_document *doc);      /* a page that loads nothing */
char *rm_doc_html_body(const struct rm_document *doc); /* only the blocks, styled by base.css */

/* The index after the group of blocks that starts at `first`, and that group's Markdown. */
size_t rm_doc_group_end(const struct rm_document *doc, size_t first);
char *rm_doc_group_markdown(const struct rm_document *doc, size_t first);
