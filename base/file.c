#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

static bool write_failed(const char *path, const char *step, struct rm_error *err)
{
    bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;

    return rm_fail(err, "%s: cannot %s: %s; %s", path, step, strerror(errno),
                   full ? "free some space, or write to another disk"
                        : "choose a place that you can write to");
}

bool rm_file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool rm_file_is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool rm_file_is_special(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

bool rm_folder_create(const char *path, struct rm_error *err)
{
    char *partial = rm_format("%s/", path);
    bool made = *path || rm_reject(err, "the output folder's name is empty");

    for (char *slash = partial; made && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (!rm_file_is_folder(partial) && mkdir(partial, 0777) != 0) {
            if (errno != EEXIST)
                made = write_failed(partial, "create the folder", err);
            else if (!rm_file_is_folder(partial))
                made = rm_reject(err, "%s: it is a file, and a folder is needed", partial);
        }
        *slash = '/';
    }
    free(partial);
    return made;
}

bool rm_file_append(int descriptor, const char *path, const char *bytes, size_t length,
                    struct rm_error *err)
{
    while (length) {
        ssize_t written = write(descriptor, bytes, length);

        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return write_failed(path, "write", err);
        bytes += written;
        length -= (size_t)written;
    }
    return true;
}

static bool write_whole(const char *path, int flags, const char *name, const char *bytes,
                        size_t length, struct rm_error *err)
{
    int descriptor = open(path, O_WRONLY | O_CLOEXEC | flags, 0666);

    if (descriptor < 0)
        return write_failed(name, "write", err);

    bool written = rm_file_append(descriptor, name, bytes, length, err);

    if (close(descriptor) != 0 && written)
        return write_failed(name, "write", err);
    return written;
}

bool rm_file_write(const char *path, const char *bytes, size_t length, struct rm_error *err)
{
    struct stat status;

    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return write_whole(path, O_CREAT | O_TRUNC, path, bytes, length, err);

    char *draft = rm_format("%s.%ld.tmp", path, (long)getpid());
    bool written = write_whole(draft, O_CREAT | O_TRUNC | O_NOFOLLOW, path, bytes, length, err) &&
                   (rename(draft, path) == 0 || write_failed(path, "replace it", err));

    if (!written)
        unlink(draft);
    free(draft);
    return written;
}

bool rm_file_write_in(const char *folder, const char *name, const char *text, struct rm_error *err)
{
    char *path = rm_format("%s/%s", folder, name);
    bool written = rm_folder_create(folder, err) && rm_file_write(path, text, strlen(text), err);

    free(path);
    return written;
}

char *rm_sibling_program(const char *name)
{
    char *self = realpath("/proc/self/exe", NULL);
    char *path = self ? rm_format("%s/%s", dirname(self), name) : rm_strdup(name);

    free(self);
    return path;
}
