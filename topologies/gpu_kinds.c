/*
 * The links' counts and rates, and the memory, are the vendors' nominal figures as commonly quoted.
 * The caps are those of NCCL's src/graph/tuning.cc, with eight channels in an NVLS tree; AMD's GPUs
 * take those of the NVIDIA generation of their time. The ring and NVLS shares, and Hopper's NVLS
 * tree over two domains, were fitted to public results.
 *
 * These were checked against a source. The MI308X and the other PCIe cards, apart from the RTX
 * 5090, were not.
 *
 * - A100's NVLink rate and payload: https://github.com/NVIDIA/nccl-tests/issues/149
 * - H100's: https://github.com/NVIDIA/nccl-tests/issues/212
 * - H800's and H20's: https://github.com/deepseek-ai/DeepEP/issues/16
 * - A800's links: https://aiwiki.ai/wiki/nvidia_a800
 * - MI250's links: https://rocm.docs.amd.com/en/docs-7.14.0/_sources/reference/gpu-arch/mi250.md
 * - MI325X's and MI350X's generations:
 *   https://rocm.docs.amd.com/en/7.13.0-preview/reference/gpu-specs.html
 * - L40S's PCIe: NVIDIA's aiconfigurator
 * - RTX 3090's PCIe: https://github.com/noonghunna/club-3090/issues/1095
 */
#include "topologies/gpu_kinds.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

// clang-format off
static const struct rm_gpu_generation
    /*             links      GB/s  ring  NVLS  LL    tree            NVLS tree */
    volta     = { "NVLink 2", 25,   0.85, 0,    39,   { 18.5, 10.0 }, { 0, 0 },     false },
    ampere    = { "NVLink 3", 25,   0.79, 0,    87.7, { 23.6, 17.8 }, { 0, 0 },     false },
    ga102     = { "NVLink 3", 14,   0.79, 0,    87.7, { 23.6, 17.8 }, { 0, 0 },     false },
    hopper    = { "NVLink 4", 25,   0.80, 1.23, 141,  { 41.4, 36.0 }, { 480, 364 }, false },
    blackwell = { "NVLink 5", 50,   0.76, 1.06, 282,  { 42.8, 24.0 }, { 768, 640 }, false },
    cdna2     = { "xGMI",     50,   0.72, 0,    39,   { 23.6, 17.8 }, { 0, 0 },     true },
    cdna3     = { "xGMI",     64,   0.72, 0,    141,  { 41.4, 36.0 }, { 0, 0 },     true },
    cdna4     = { "xGMI",     76.8, 0.76, 0,    141,  { 41.4, 36.0 }, { 0, 0 },     true };

#define MESH RM_NVLINK_MESH
#define NONE RM_NVLINK_NONE

/* Of models with equally many links, the commonest comes first. */
const struct rm_gpu_kind rm_gpu_kinds[] = {
    /* name, generation, links, NVLink, GT/s, GPUs, NICs, Gb/s, no peer access, data-direct, GiB */
    { "H100",         &hopper,    18, 8,    32, 8, 8, 400, false, false, 80 },
    { "H200",         &hopper,    18, 8,    32, 8, 8, 400, false, false, 141 },
    { "H800",         &hopper,    8,  8,    32, 8, 8, 400, false, false, 80 },
    { "H20",          &hopper,    18, 8,    32, 8, 4, 400, false, false, 96 },
    { "GH200",        &hopper,    18, MESH, 32, 4, 4, 200, false, false, 96 },
    { "A100",         &ampere,    12, 8,    16, 8, 8, 200, false, false, 40 },
    { "A800",         &ampere,    8,  8,    16, 8, 4, 200, false, false, 80 },
    { "V100",         &volta,     6,  MESH, 8,  8, 4, 100, false, false, 16 },
    { "B200",         &blackwell, 18, 8,    32, 8, 8, 400, false, false, 180 },
    { "B300",         &blackwell, 18, 8,    64, 8, 8, 800, false, false, 268 },
    { "GB200",        &blackwell, 18, 72,   32, 4, 4, 400, false, false, 185 },
    { "GB300",        &blackwell, 18, 72,   64, 4, 4, 800, false, true,  278 },
    { "MI300X",       &cdna3,     7,  MESH, 32, 8, 8, 400, false, false, 192 },
    { "MI308X",       &cdna3,     7,  MESH, 32, 8, 8, 400, false, false, 192 },
    { "MI325X",       &cdna3,     7,  MESH, 32, 8, 8, 400, false, false, 256 },
    { "MI350X",       &cdna4,     7,  MESH, 32, 8, 8, 400, false, false, 288 },
    { "MI355X",       &cdna4,     7,  MESH, 32, 8, 8, 400, false, false, 288 },
    { "A40",          &ga102,     4,  NONE, 16, 0, 0, 0,   false, false, 48 },
    { "RTX-A6000",    &ga102,     4,  NONE, 16, 0, 0, 0,   false, false, 48 },
    { "RTX-3090",     &ga102,     4,  NONE, 16, 0, 0, 0,   true,  false, 24 },
    /* Each die is a GPU. Of its links, rings can use those to other packages. */
    { "MI250X",       &cdna2,     4,  MESH, 16, 8, 4, 200, false, false, 64 },
    { "MI250",        &cdna2,     4,  MESH, 16, 8, 4, 200, false, false, 64 },
    { "MI200-OAM",    &cdna2,     4,  MESH, 16, 8, 4, 200, false, false, 64 }, /* lspci's name for both */
    { "MI210",        &cdna2,     3,  NONE, 16, 0, 0, 0,   false, false, 64 },
    { "H100-PCIe",    &hopper,    12, NONE, 32, 0, 0, 0,   false, false, 80 },
    { "H100-NVL",     &hopper,    12, NONE, 32, 0, 0, 0,   false, false, 94 },
    { "H200-NVL",     &hopper,    18, NONE, 32, 0, 0, 0,   false, false, 141 },
    { "H800-PCIe",    &hopper,    8,  NONE, 32, 0, 0, 0,   false, false, 80 },
    { "H800-NVL",     &hopper,    8,  NONE, 32, 0, 0, 0,   false, false, 94 },
    { "A100-PCIe",    &ampere,    12, NONE, 16, 0, 0, 0,   false, false, 40 },
    { "A800-PCIe",    &ampere,    8,  NONE, 16, 0, 0, 0,   false, false, 80 },
    { "A30",          &ampere,    4,  NONE, 16, 0, 0, 0,   false, false, 24 },
    { "V100-PCIe",    &volta,     0,  NONE, 8,  0, 0, 0,   false, false, 16 },
    { "T4",           &volta,     0,  NONE, 8,  0, 0, 0,   false, false, 16 },
    { "A10",          &ampere,    0,  NONE, 16, 0, 0, 0,   false, false, 24 },
    { "L4",           &ampere,    0,  NONE, 16, 0, 0, 0,   false, false, 24 },
    { "L20",          &ampere,    0,  NONE, 16, 0, 0, 0,   false, false, 48 },
    { "L40",          &ampere,    0,  NONE, 16, 0, 0, 0,   false, false, 48 },
    { "L40S",         &ampere,    0,  NONE, 16, 0, 0, 0,   false, false, 48 },
    { "RTX-6000-Ada", &ampere,    0,  NONE, 16, 0, 0, 0,   false, false, 48 },
    { "RTX-PRO-6000", &blackwell, 0,  NONE, 32, 0, 0, 0,   false, false, 96 },
    { "RTX-4090",     &ampere,    0,  NONE, 16, 0, 0, 0,   true,  false, 24 },
    { "RTX-5090",     &blackwell, 0,  NONE, 32, 0, 0, 0,   true,  false, 32 },
    { 0 },
};
// clang-format on

const struct rm_gpu_kind rm_gpu_kind_unknown = { .generation = &ampere };

static bool runs_on(char a, char b)
{
    return (isalpha((unsigned char)a) && isalpha((unsigned char)b)) ||
           (isdigit((unsigned char)a) && isdigit((unsigned char)b));
}

/* "H200" is a word of "H200NVL", but not of "GH200". */
static bool has_word(const char *text, const char *word, size_t length)
{
    for (const char *at = text; *at; at++)
        if (strncasecmp(at, word, length) == 0 && (at == text || !runs_on(at[-1], *at)) &&
            !runs_on(at[length - 1], at[length]))
            return true;
    return false;
}

static bool has_words(const char *text, const char *words)
{
    size_t length = strcspn(words, "-");

    return has_word(text, words, length) && (!words[length] || has_words(text, words + length + 1));
}

const struct rm_gpu_kind *rm_gpu_kind_of(const char *model)
{
    const struct rm_gpu_kind *longest = NULL;

    for (const struct rm_gpu_kind *kind = rm_gpu_kinds; model && kind->name; kind++)
        if (has_words(model, kind->name) &&
            (!longest || strlen(kind->name) > strlen(longest->name)))
            longest = kind;
    return longest;
}

const struct rm_gpu_kind *rm_gpu_kind_with_links(int links)
{
    for (const struct rm_gpu_kind *kind = rm_gpu_kinds; links && kind->name; kind++)
        if (kind->links == links)
            return kind;
    return NULL;
}

int rm_gpu_memory_gib(const char *model)
{
    const struct rm_gpu_kind *kind = rm_gpu_kind_of(model);
    const char *unit = model ? strstr(model, "GB") : NULL, *digits = unit;

    while (digits && digits > model && isdigit((unsigned char)digits[-1]))
        digits--;
    if (digits != unit && unit - digits <= 3)
        return (int)strtol(digits, NULL, 10);
    return kind ? kind->memory_gib : 0;
}
