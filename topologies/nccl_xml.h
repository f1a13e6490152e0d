/* Files for NCCL_TOPO_FILE, whose parser accepts only a subset of XML. */
#pragma once

#include "topologies/host.h"

/*
 * The file's text, which the caller frees. NULL, with the reason in err, if the host's source gave
 * no PCI addresses, if its paths are unknown, or if it would pass the limits of NCCL's parser.
 */
char *rm_host_to_nccl_xml(const struct rm_host *host, struct rm_error *err);

/* NCCL's limit on elements, including those that NCCL's detection adds. */
enum { RM_NCCL_MAX_ELEMENTS = 256 };

struct rm_nccl_xml_fault {
    const char *cause; /* a phrase that follows "it has"; NULL if NCCL reads the text as meant */
    size_t line;
    bool fatal; /* NCCL stops; else it goes on with a wrong value */
};

/* Checks a file's raw text. Returns its first fatal fault, or else its first non-fatal one. */
struct rm_nccl_xml_fault rm_nccl_xml_check(const char *text);
