/* Numbers with units, read from users and written for them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each parses all of `text` or returns false, and sets its output only on success. */
bool rm_parse_int(const char *text, int64_t *value);
bool rm_parse_real(const char *text, double *value);   /* decimal and finite */
bool rm_parse_size(const char *text, int64_t *bytes);  /* 8, 4K, 1MiB; K, KB and KiB are 1,024 */
bool rm_parse_time(const char *text, double *seconds); /* 0.5, 250ms, 90s, 10m, 2h */

/* Returned by value, so that printf("%s", rm_show_size(n).text) needs no buffer. */
struct rm_shown {
    char text[40];
};

/* The functions that take a double show NaN as "unknown". */
struct rm_shown rm_show_count(int64_t count);          /* 16,384 */
struct rm_shown rm_show_size(int64_t bytes);           /* 8 B, 4 KiB, 1.5 MiB */
struct rm_shown rm_show_time(double seconds);          /* 1.8 us, 12 s, 4 min 10 s */
struct rm_shown rm_show_gbps(double bytes_per_s);      /* 391 Gb/s, 212 Mb/s */
struct rm_shown rm_show_bandwidth(double bytes_per_s); /* 48.9 GB/s */
struct rm_shown rm_show_rate(double msgs_per_s);       /* 21.0 M msg/s */

/* Seconds on the monotonic clock. */
double rm_now_s(void);
