/* File helpers. A file is replaced atomically, so a reader never sees part of a write. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* Creates the folder and its parents, unless it exists. */
bool rm_folder_create(const char *path, struct rm_error *err);

bool rm_file_exists(const char *path);
bool rm_file_is_folder(const char *path);

/*
 * Whether it is a pipe, a socket or a device. Such a file must not be opened unasked: that may
 * block, or take what was meant for another reader.
 */
bool rm_file_is_special(const char *path);

/* Replaces the file in one step. A device or a pipe, such as /dev/stdout, is written in place. */
bool rm_file_write(const char *path, const char *bytes, size_t length, struct rm_error *err);

/* Writes a string to FOLDER/NAME with rm_file_write, and creates the folder if needed. */
bool rm_file_write_in(const char *folder, const char *name, const char *text, struct rm_error *err);

/* Writes all of `bytes` to an open file; `path` is for the message. */
bool rm_file_append(int descriptor, const char *path, const char *bytes, size_t length,
                    struct rm_error *err);

/* The path of a program installed beside this one. The caller frees it. */
char *rm_sibling_program(const char *name);
