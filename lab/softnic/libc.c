/* The C library's entry points through which libibverbs reaches the kernel. */
#include "lab/softnic/libc.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lab/softnic/commands.h"
#include "lab/softnic/real.h"
#include "lab/softnic/softnic.h"

enum { MAX_FILES = 1 << 16 };

/* One more than each descriptor's device. */
static unsigned char devices[MAX_FILES];

/* Libraries that were built for an older or a fortified C library call these. */
int __xstat(int version, const char *path, struct stat *status);
int __open_2(const char *path, int flags);

static int device_named(const char *path)
{
    static const char prefix[] = "/dev/infiniband/uverbs";

    if (strncmp(path, prefix, strlen(prefix)) != 0)
        return -1;
    return (int)(strtoul(path + strlen(prefix), NULL, 10) % SOFTNIC_MAX_DEVICES);
}

/* The sysfs tree gives each device the numbers of /dev/null, which refuses every ioctl. */
static const char *redirect(const char *path)
{
    return device_named(path) < 0 ? path : "/dev/null";
}

int softnic_device_of(int file)
{
    return file >= 0 && file < MAX_FILES ? devices[file] - 1 : -1;
}

int open(const char *path, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);

    int file = openat(AT_FDCWD, redirect(path), flags, va_arg(rest, int));

    va_end(rest);
    if (file >= 0 && file < MAX_FILES)
        devices[file] = device_named(path) + 1;
    return file;
}

int __open_2(const char *path, int flags)
{
    return open(path, flags, 0);
}

int close(int file)
{
    if (softnic_device_of(file) >= 0)
        devices[file] = 0;
    return (int)syscall(SYS_close, file);
}

int stat(const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, redirect(path), status, 0);
}

int __xstat(int version, const char *path, struct stat *status)
{
    (void)version;
    return stat(path, status);
}

/* Signal handlers call this, so it must not look up the C library's. */
ssize_t write(int file, const void *bytes, size_t count)
{
    int device = softnic_device_of(file);

    if (device < 0)
        return syscall(SYS_write, file, bytes, count);
    softnic_lock();

    int cause = softnic_command(device, bytes);

    softnic_unlock();
    if (!cause)
        return (ssize_t)count;
    errno = cause;
    return -1;
}

/* Doorbell registers are plain memory. */
void *mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset)
{
    if (softnic_device_of(file) >= 0)
        return mmap64(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return mmap64(address, bytes, protection, flags, file, offset);
}

/* Without netlink, libibverbs finds its devices in sysfs. */
int socket(int domain, int type, int protocol)
{
    if (domain != AF_NETLINK || protocol != NETLINK_RDMA)
        return REAL(socket)(domain, type, protocol);
    errno = EPROTONOSUPPORT;
    return -1;
}
