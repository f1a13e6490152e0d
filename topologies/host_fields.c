#include "topologies/host_fields.h"

#include "topologies/host.h"

const struct rm_field rm_host_fields[] = {
    RM_FIELD(struct rm_host, name, TEXT),
    RM_FIELD(struct rm_host, machine, TEXT),
    RM_FIELD(struct rm_host, source, TEXT),
    RM_FIELD(struct rm_host, overlay, TEXT),
    RM_FIELD(struct rm_host, paths_hidden, BOOL),
    RM_FIELD(struct rm_host, socket_interface, TEXT),
    RM_FIELD(struct rm_host, nvlinks_known, BOOL),
    RM_FIELD(struct rm_host, nvlink_domain_gpus, INT),
    { 0 },
};

const struct rm_field rm_slot_fields[] = {
    RM_FIELD(struct rm_slot, pci, TEXT),
    RM_FIELD(struct rm_slot, numa, INT),
    RM_FIELD(struct rm_slot, bridge, INT),
    RM_FIELD(struct rm_slot, pci_id, TEXT),
    RM_FIELD(struct rm_slot, lanes, INT),
    RM_FIELD(struct rm_slot, max_lanes, INT),
    RM_FIELD(struct rm_slot, gt_per_s, REAL),
    RM_FIELD(struct rm_slot, max_gt_per_s, REAL),
    RM_FIELD(struct rm_slot, stated_bytes_per_s, REAL),
    { 0 },
};

const struct rm_field rm_gpu_fields[] = {
    RM_FIELD(struct rm_gpu, model, TEXT),     RM_FIELD(struct rm_gpu, uuid, TEXT),
    RM_FIELD(struct rm_gpu, mig, BOOL),       RM_FIELD(struct rm_gpu, mig_known, BOOL),
    RM_FIELD(struct rm_gpu, c2c, BOOL),       RM_FIELD(struct rm_gpu, hidden, BOOL),
    RM_FIELD(struct rm_gpu, cuda_index, INT), { 0 },
};

const struct rm_field rm_nic_fields[] = {
    RM_FIELD(struct rm_nic, name, TEXT),
    RM_FIELD(struct rm_nic, port, INT),
    RM_FIELD(struct rm_nic, named, BOOL),
    RM_ENUM_FIELD(struct rm_nic, role, rm_role_names),
    RM_FIELD(struct rm_nic, role_reason, TEXT),
    RM_ENUM_FIELD(struct rm_nic, state, rm_port_state_names),
    RM_ENUM_FIELD(struct rm_nic, layer, rm_link_layer_names),
    RM_FIELD(struct rm_nic, subnet, TEXT),
    RM_FIELD(struct rm_nic, gbps, REAL),
    RM_FIELD(struct rm_nic, max_qps, INT),
    RM_FIELD(struct rm_nic, model, TEXT),
    RM_FIELD(struct rm_nic, firmware, TEXT),
    RM_FIELD(struct rm_nic, driver, TEXT),
    RM_FIELD(struct rm_nic, netdev, TEXT),
    RM_ENUM_FIELD(struct rm_nic, gpudirect, rm_tristate_names),
    RM_FIELD(struct rm_nic, nvswitch_management, BOOL),
    RM_FIELD(struct rm_nic, software, BOOL),
    RM_FIELD(struct rm_nic, virtual_function, BOOL),
    RM_FIELD(struct rm_nic, physfn, TEXT),
    RM_FIELD(struct rm_nic, hidden, BOOL),
    RM_FIELD(struct rm_nic, data_direct, BOOL),
    { 0 },
};

const struct rm_field rm_rail_fields[] = {
    RM_FIELD(struct rm_nic, name, TEXT),
    RM_FIELD(struct rm_nic, port, INT),
    RM_KEYED_FIELD("pci", struct rm_nic, slot.pci, TEXT),
    RM_KEYED_FIELD("numa", struct rm_nic, slot.numa, INT),
    RM_FIELD(struct rm_nic, physfn, TEXT),
    { 0 },
};
