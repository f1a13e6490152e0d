/* The prefixes that launchers put before each line of a job's output. */
#include <ctype.h>
#include <string.h>

#include "base/input.h"
#include "base/text.h"

/* The length of a tag in square brackets, such as mpirun's, torchrun's or kubectl's; else 0. */
static size_t tag_length(const char *text)
{
    size_t length = text[0] == '[' ? strcspn(text, "] \t\n") : 0;

    if (!length || text[length++] != ']')
        return 0;
    if (rm_text_starts(text + length, "<stdout>") || rm_text_starts(text + length, "<stderr>"))
        return length + 8 + (text[length + 8] == ':');
    if (text[length] == ':')
        return length + 1;
    return strchr(" \n", text[length]) ? length : 0;
}

/* The length of srun's label, a rank and a colon; else 0. */
static size_t label_length(const char *text)
{
    size_t spaces = strspn(text, " "), digits = strspn(text + spaces, "0123456789");
    const char *colon = text + spaces + digits;

    if (!digits || *colon != ':' || (colon[1] && !isspace((unsigned char)colon[1])))
        return 0;
    return spaces + digits + 1;
}

char *rm_skip_launcher_prefix(char *line)
{
    for (size_t length; (length = tag_length(line)) || (length = label_length(line));)
        line += length + (line[length] == ' ');
    return line;
}

/* Whether the launcher writes no space after its prefix. A space there is then indentation. */
static bool has_tight_prefix(char *text)
{
    for (char *line = text; *line; line = strchrnul(line, '\n'), line += *line != '\0') {
        const char *rest = rm_skip_launcher_prefix(line);

        if (rest > line && rest[-1] != ' ' && !strchr("\n", *rest))
            return true;
    }
    return false;
}

void rm_input_drop_prefixes(struct rm_input *input)
{
    bool tight = has_tight_prefix(input->text);
    char *out = input->text;

    for (char *line = input->text; *line;) {
        char *rest = rm_skip_launcher_prefix(line), *end = strchrnul(rest, '\n');

        rest -= tight && rest > line && rest[-1] == ' ';
        end += *end != '\0';
        memmove(out, rest, (size_t)(end - rest));
        out += end - rest;
        line = end;
    }
    *out = '\0';
    input->length = (size_t)(out - input->text);
}

const char *rm_input_find_object(const struct rm_input *input)
{
    for (char *line = input->text; *line; line = strchrnul(line, '\n'), line += *line != '\0') {
        line = rm_skip_launcher_prefix(line);
        line += strspn(line, " \t");
        if (*line == '{')
            return line;
    }
    return NULL;
}
