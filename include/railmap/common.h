/*
 * What all of librailmap shares: errors, flags and the version.
 *
 * A function that takes `err` fails by returning NULL or -1, and accepts a NULL `err`. Any other
 * function only reads. For a NULL handle, an index out of range or an unknown value, it returns
 * NULL, -1, NaN or its enum's UNKNOWN. Text that it returns is valid until the handle is destroyed.
 * No function keeps a pointer to an argument, and destructors accept NULL.
 *
 * Threads may share a handle for calls that take it as const. The library aborts the process if it
 * cannot allocate memory. Later releases may add values to any enum.
 */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

enum railmap_status {
    RAILMAP_OK = 0,
    RAILMAP_BAD_INPUT = 2, /* an argument or a file is wrong */
    RAILMAP_FAILED = 3     /* the system refused, as when a disk is full */
};

/* The caller allocates this, and every call that takes it overwrites it. Its size is fixed. */
struct railmap_error {
    enum railmap_status status;
    char message[1024]; /* for people; empty after a success */
};

/* Bits for a `flags` argument; pass 0 for none. Unknown flags are refused. */
enum railmap_flag {
    /* Read this process's environment and nccl.conf, as the railmap command does. */
    RAILMAP_USE_ENVIRONMENT = 1
};

/* The release of the loaded library, such as "0.1.0". The text is static. */
const char *railmap_version(void);

#ifdef __cplusplus
}
#endif
