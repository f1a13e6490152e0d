/* PCI addresses and IDs, and what they say of a device. */
#pragma once

#include <stdbool.h>

struct rm_pci_address {
    char text[20]; /* "0000:1b:00.0" */
};

/* Takes any letter case, and a domain of up to eight digits or none. */
bool rm_pci_parse(const char *text, struct rm_pci_address *address);

/* Like strcmp, for addresses that rm_pci_parse wrote. NULL comes last. */
int rm_pci_order(const char *a, const char *b);

/* `class_code` is the class and subclass, 0x0302. A vendor of 0 is unknown. */
bool rm_pci_is_gpu(unsigned class_code, unsigned vendor);

/* Whether the device is made for RDMA, whether or not a verbs device is seen on it. */
bool rm_pci_is_rdma(unsigned class_code, unsigned vendor, unsigned device);

/* The product name for a PCI ID such as "15b3:1021", or NULL. Accepts NULL. */
const char *rm_pci_model(const char *pci_id);
