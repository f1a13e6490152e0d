/* Numbers as they are written in any country: 1,234.5 or 1.234,5 or 1 234,5. */
#pragma once

#include <stdbool.h>

/* The decimal mark, '.' or ',', if `text` can be read in only one way; else 0. */
char rm_numeral_proves(const char *text);

/* The mark in a number such as 1,234, where it could be for decimals or thousands; else 0. */
char rm_numeral_doubtful_mark(const char *text);

/* Parses all of `text` or returns false. Any other mark must be a thousands separator. */
bool rm_numeral_parse(const char *text, char decimal_mark, double *value);
