/* The readers behind rm_host_parse. Each fills an empty host, or rejects the input by line. */
#pragma once

#include "base/input.h"
#include "topologies/host.h"

/* The deepest nesting of XML elements, and of bridges. */
enum { RM_MAX_NESTING = 64 };

struct rm_xml;

/* `live` identifies devices that have no class. If it is NULL, such devices are rejected. */
bool rm_read_nccl_xml(struct rm_host *host, const struct rm_xml *xml, const struct rm_host *live,
                      struct rm_error *err);
bool rm_read_hwloc_xml(struct rm_host *host, const struct rm_xml *xml, struct rm_error *err);

/* Finds and reads `nvidia-smi topo -m` output. Input with no matrix is rejected as unknown. */
bool rm_read_matrix(struct rm_host *host, struct rm_input *input, struct rm_error *err);
