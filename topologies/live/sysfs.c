#include "topologies/live/sysfs.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

const char *rm_sysfs_root(void)
{
    const char *root = getenv("RAILMAP_SYSROOT");

    return rm_or_empty(root);
}

struct rm_sysfs_text rm_sysfs_path(const char *format, ...)
{
    struct rm_sysfs_text path;
    va_list arguments;

    va_start(arguments, format);
    if (vsnprintf(path.text, sizeof(path.text), format, arguments) >= (int)sizeof(path.text))
        path.text[0] = '\0';
    va_end(arguments);
    return path;
}

static ssize_t read_start(const char *folder, const char *name, void *bytes, size_t size)
{
    int file = open(rm_sysfs_path("%s/%s", folder, name).text, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, bytes, size);

    if (file >= 0)
        close(file);
    return length;
}

struct rm_sysfs_text rm_sysfs_read(const char *folder, const char *name)
{
    struct rm_sysfs_text value;
    ssize_t length = read_start(folder, name, value.text, sizeof(value.text) - 1);

    while (length > 0 && isspace((unsigned char)value.text[length - 1]))
        length--;
    value.text[length > 0 ? length : 0] = '\0';
    return value;
}

double rm_sysfs_number(const char *folder, const char *name)
{
    struct rm_sysfs_text value = rm_sysfs_read(folder, name);

    return isdigit((unsigned char)value.text[0]) ? strtod(value.text, NULL) : NAN;
}

int rm_sysfs_int(const char *folder, const char *name)
{
    double number = rm_sysfs_number(folder, name);

    return number <= INT_MAX ? (int)number : -1;
}

/* The name comes first, then the read-only fields. Each of these has a header of three bytes. */
struct rm_sysfs_text rm_sysfs_vpd(const char *device, const char *keyword)
{
    unsigned char vpd[1024] = { 0 };
    ssize_t length = read_start(device, "vpd", vpd, sizeof(vpd));

    for (ssize_t at = 6 + vpd[1] + 256 * vpd[2]; at + 3 <= length && at + 3 + vpd[at + 2] <= length;
         at += 3 + vpd[at + 2])
        if (memcmp(vpd + at, keyword, 2) == 0)
            return rm_sysfs_path("%.*s", vpd[at + 2], (const char *)vpd + at + 3);
    return (struct rm_sysfs_text){ "" };
}

bool rm_sysfs_has(const char *folder, const char *name)
{
    return access(rm_sysfs_path("%s/%s", folder, name).text, F_OK) == 0;
}

struct rm_sysfs_text rm_sysfs_resolve(const char *folder, const char *name)
{
    char *real = realpath(rm_sysfs_path("%s/%s", folder, name).text, NULL);
    struct rm_sysfs_text path = rm_sysfs_path("%s", rm_or_empty(real));

    free(real);
    return path;
}

static int compare_entries(const struct dirent **a, const struct dirent **b)
{
    return rm_text_natural_order((*a)->d_name, (*b)->d_name);
}

bool rm_sysfs_list(const char *folder, const char *name, struct rm_names *entries)
{
    struct dirent **found;
    int count = scandir(rm_sysfs_path("%s/%s", folder, name).text, &found, NULL, compare_entries);

    if (count < 0)
        return false;
    for (int i = 0; i < count; i++) {
        if (found[i]->d_name[0] != '.')
            rm_names_add(entries, found[i]->d_name);
        free(found[i]);
    }
    free(found);
    return true;
}

int rm_sysfs_lanes(const char *folder, const char *name)
{
    int lanes = rm_sysfs_int(folder, name);

    return lanes > 0 && lanes <= 32 ? lanes : -1;
}
