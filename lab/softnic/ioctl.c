/*
 * The two uverbs methods of data-direct, which have no write() form. A device has a DMA function
 * if its uverbs folder has a link `data_direct` to one.
 */
#include <errno.h>
#include <limits.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lab/softnic/commands.h"
#include "lab/softnic/libc.h"
#include "lab/softnic/memory.h"

/* From the kernel's headers of 6.12, so that older ones will do. */
enum { METHOD_DATA_DIRECT_PATH = 0x1001, METHOD_REG_DMABUF = 4 };
enum { HANDLE, DOMAIN, OFFSET, LENGTH, IOVA, DESCRIPTOR, ACCESS, LKEY, RKEY, OF_MLX5 = 0x1000 };
enum { ACCESS_DATA_DIRECT = 1 };

/* `data` holds a small input itself, or the address of an output. */
static struct ib_uverbs_attr *attribute(struct ib_uverbs_ioctl_hdr *call, int id)
{
    static struct ib_uverbs_attr absent;

    for (int i = 0; i < call->num_attrs; i++)
        if (call->attrs[i].attr_id == id)
            return &call->attrs[i];
    return &absent;
}

static int register_dmabuf(struct ib_uverbs_ioctl_hdr *call)
{
    uint64_t bytes = attribute(call, LENGTH)->data;
    uint32_t key = 0;
    void *start =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
             (int)attribute(call, DESCRIPTOR)->data, (off_t)attribute(call, OFFSET)->data);

    if (start == MAP_FAILED)
        return EBADF;
    softnic_lock();

    int cause = softnic_register(attribute(call, DOMAIN)->data, start, bytes,
                                 attribute(call, IOVA)->data, attribute(call, ACCESS)->data, &key);

    softnic_unlock();
    munmap(start, bytes);
    attribute(call, HANDLE)->data = key;
    *(uint32_t *)attribute(call, LKEY)->data = *(uint32_t *)attribute(call, RKEY)->data = key;
    return cause;
}

static int serve(int device, struct ib_uverbs_ioctl_hdr *call)
{
    bool asks =
        call->object_id == UVERBS_OBJECT_DEVICE && call->method_id == METHOD_DATA_DIRECT_PATH;
    bool registers = call->object_id == UVERBS_OBJECT_MR && call->method_id == METHOD_REG_DMABUF &&
                     attribute(call, OF_MLX5)->data & ACCESS_DATA_DIRECT;
    char link[PATH_MAX], function[PATH_MAX];

    if (!asks && !registers)
        return ENOTTY;
    snprintf(link, sizeof(link), "%s/class/infiniband_verbs/uverbs%d/data_direct",
             getenv("SYSFS_PATH"), device);
    if (!realpath(link, function))
        return ENODEV;
    if (registers)
        return register_dmabuf(call);
    snprintf((char *)attribute(call, OF_MLX5)->data, attribute(call, OF_MLX5)->len, "%s",
             strstr(function, "/devices/"));
    return 0;
}

int ioctl(int file, unsigned long request, ...)
{
    va_list rest;

    va_start(rest, request);

    void *argument = va_arg(rest, void *);

    va_end(rest);
    if (softnic_device_of(file) < 0 || request != RDMA_VERBS_IOCTL)
        return (int)syscall(SYS_ioctl, file, request, argument);
    errno = serve(softnic_device_of(file), argument);
    return errno ? -1 : 0;
}
