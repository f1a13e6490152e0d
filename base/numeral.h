/* Numbers as they are written in any country: 1,234.5 or 1.234,5 or 1 234,5. */
#pragma once

#include <stdbool.h>

/* Returns the decimal mark, '.' or ',', that `text` unambiguously implies; else 0. */
char rm_numeral_proves(const char *text);

/* Returns the mark in an ambiguous number such as 1,234 (decimals or thousands); else 0. */
char rm_numeral_doubtful_mark(const char *text);

/* Parses all of `text` or returns false. Marks other than `decimal_mark` must group thousands. */
bool rm_numeral_parse(const char *text, char decimal_mark, double *value);
