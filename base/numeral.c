#include "base/numeral.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"

#define DIGITS "0123456789"

static char other_mark(char mark)
{
    return mark == '.' ? ',' : '.';
}

char rm_numeral_doubtful_mark(const char *text)
{
    text += *text == '-' || *text == '+';

    size_t whole = strspn(text, DIGITS);
    const char *mark = text + whole;

    if (whole < 1 || whole > 3 || *text == '0' || (*mark != '.' && *mark != ','))
        return 0;
    return strspn(mark + 1, DIGITS) == 3 && !mark[4] ? *mark : 0;
}

char rm_numeral_proves(const char *text)
{
    const char *mark = strpbrk(text, ".,");
    double value;

    if (!mark || rm_numeral_doubtful_mark(text))
        return 0;
    if (rm_numeral_parse(text, *mark, &value))
        return *mark;
    return rm_numeral_parse(text, other_mark(*mark), &value) ? other_mark(*mark) : 0;
}

/* The length of the thousands separator at `text`, or 0. */
static size_t grouping_length(const char *text, char decimal_mark)
{
    if (*text == other_mark(decimal_mark) || *text == ' ' || *text == '\'')
        return 1;
    /* A narrow no-break space, and a typographer's apostrophe. */
    return rm_text_starts(text, "\xe2\x80\xaf") || rm_text_starts(text, "\xe2\x80\x99") ? 3 : 0;
}

bool rm_numeral_parse(const char *text, char decimal_mark, double *value)
{
    char plain[64];
    size_t sign = *text == '-' || *text == '+', digits = strspn(text + sign, DIGITS);
    size_t length = sign + digits, skip;
    bool may_group = digits >= 1 && digits <= 3 && text[sign] != '0';

    if (strlen(text) >= sizeof(plain))
        return false;
    memcpy(plain, text, length);
    for (text += length; may_group && (skip = grouping_length(text, decimal_mark));) {
        if (strspn(text + skip, DIGITS) != 3)
            return false;
        memcpy(plain + length, text + skip, 3);
        length += 3;
        text += skip + 3;
    }
    for (; *text; text++) {
        if (*text == other_mark(decimal_mark))
            return false;
        plain[length++] = *text == decimal_mark ? '.' : *text;
    }
    plain[length] = '\0';
    return rm_parse_real(plain, value);
}
