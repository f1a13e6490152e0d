#include "topologies/live/verbs.h"

#include "topologies/live/library.h"

static const struct rm_symbol symbols[] = {
    { "ibv_get_device_list", offsetof(struct rm_verbs, list) },
    { "ibv_free_device_list", offsetof(struct rm_verbs, free_list) },
    { "ibv_get_device_name", offsetof(struct rm_verbs, name) },
    { "ibv_open_device", offsetof(struct rm_verbs, open) },
    { "ibv_close_device", offsetof(struct rm_verbs, close) },
    { "ibv_alloc_pd", offsetof(struct rm_verbs, alloc_pd) },
    { "ibv_dealloc_pd", offsetof(struct rm_verbs, free_pd) },
    { "ibv_reg_dmabuf_mr", offsetof(struct rm_verbs, register_dmabuf), true },
    { 0 },
};

static const struct rm_symbol mlx5_symbols[] = {
    { "mlx5dv_reg_dmabuf_mr", offsetof(struct rm_verbs, register_direct) },
    { "mlx5dv_get_data_direct_sysfs_path", offsetof(struct rm_verbs, direct_path) },
    { 0 },
};

bool rm_verbs_load(struct rm_verbs *verbs)
{
    return rm_library_open("libibverbs.so.1", symbols, verbs);
}

bool rm_verbs_load_data_direct(struct rm_verbs *verbs)
{
    return rm_library_open("libmlx5.so.1", mlx5_symbols, verbs);
}
