/*
 * Functions of a shared library that the program calls as usual, but neither links nor needs in
 * order to start. Each is one jump through a pointer, which rm_late_load sets.
 */
#pragma once

#include <stdbool.h>

#if defined(__aarch64__)
#define RM_LATE_JUMP(to) "adrp x16, " to "\n ldr x16, [x16, :lo12:" to "]\n br x16"
#else
#define RM_LATE_JUMP(to) "jmp *" to "(%rip)"
#endif

/* Defines the pointer rm_late_NAME. */
#define RM_LATE_POINTER(name) __attribute__((visibility("hidden"))) void *rm_late_##name;

/* Defines the function too. It is hidden, so that other libraries still call the real one. */
#define RM_LATE_FUNCTION(name)                                                                     \
    RM_LATE_POINTER(name)                                                                          \
    __asm__(".pushsection .text\n .p2align 2\n .globl " #name "\n .hidden " #name "\n" #name       \
            ": " RM_LATE_JUMP("rm_late_" #name) "\n .popsection");

/* A table of these ends with a NULL name. */
struct rm_late_symbol {
    const char *name;
    void **pointer;
};

#define RM_LATE_SYMBOL(name) { #name, &rm_late_##name },

/* False if the library or a symbol is missing; dlerror() then says why. It stays loaded. */
bool rm_late_load(const char *file, const struct rm_late_symbol *symbols);
