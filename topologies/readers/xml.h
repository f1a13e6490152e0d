/* An XML document as a list of elements, for the readers of NCCL's and hwloc's files. */
#pragma once

#include "base/input.h"

enum { RM_MAX_XML_ELEMENTS = 500000 };

struct rm_element {
    char *strings; /* the name, then each attribute's name and value, then an empty string */
    char *text;    /* NULL if it has none */
    size_t line;
    size_t descendants; /* they follow it in the list */
};

/* Starts zeroed. The first element is the root. */
struct rm_xml {
    const char *name; /* of the input, borrowed */
    struct rm_element *elements;
    size_t count;
};

/* Text before the document and after it, such as a prompt or a Markdown fence, is skipped. */
bool rm_xml_parse(struct rm_xml *xml, const struct rm_input *input, struct rm_error *err);

/* Whether a line of the text starts an XML document. */
bool rm_xml_recognise(const struct rm_input *input);

void rm_xml_clear(struct rm_xml *xml);

/* Names match in any letter case. An attribute that is missing is "". */
bool rm_element_is(const struct rm_element *element, const char *name);
const char *rm_element_get(const struct rm_element *element, const char *attribute);

/* The attribute as a whole number from 0, decimal or 0x; -1 if it is not one. */
int rm_element_int(const struct rm_element *element, const char *attribute);

/* The number that the attribute starts with, if that is positive; else NaN. */
double rm_element_real(const struct rm_element *element, const char *attribute);

/* The child after `child`, the first for NULL, and NULL after the last. */
const struct rm_element *rm_element_next(const struct rm_element *parent,
                                         const struct rm_element *child);

/* The first child with that name, or NULL. */
const struct rm_element *rm_element_child(const struct rm_element *parent, const char *name);

/* Rejects the document for having more than `limit` of `what`, such as "GPUs". Returns false. */
bool rm_xml_too_many(const struct rm_xml *xml, const struct rm_element *at, struct rm_error *err,
                     int limit, const char *what);

/* Rejects the document with "NAME:LINE: ...". Yields false. */
#define rm_xml_reject(xml, element, err, ...)                                                      \
    rm_input_reject(&((struct rm_input){ .name = (char *)(xml)->name, .line = (element)->line }),  \
                    err, __VA_ARGS__)
