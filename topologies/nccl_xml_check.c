/* What NCCL's parser (xmlGetNode in src/graph/xml.cc) rejects or misreads in well-formed XML. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "topologies/nccl_xml.h"

enum { MAX_ATTRIBUTES = 16, LONGEST_VALUE = 253 };

struct scan {
    const char *text, *at;
    struct rm_nccl_xml_fault fault;
};

/* Returns whether the scan may go on. */
static bool note(struct scan *scan, bool fatal, const char *cause)
{
    if (fatal || !scan->fault.cause) {
        scan->fault = (struct rm_nccl_xml_fault){ cause, 1, fatal };
        for (const char *at = scan->text; at < scan->at; at++)
            scan->fault.line += *at == '\n';
    }
    return !fatal;
}

static bool is_known_speed(const char *value)
{
    static const char *const speeds[] = {
        "2.5 GT/s",      "5 GT/s",        "8 GT/s",         "16 GT/s",        "32 GT/s",
        "5.0 GT/s PCIe", "8.0 GT/s PCIe", "16.0 GT/s PCIe", "32.0 GT/s PCIe", "64.0 GT/s PCIe",
    };

    for (size_t i = 0; i < RM_COUNT(speeds); i++)
        if (rm_text_starts(value, speeds[i]))
            return true;
    return *value < '0' || *value > '9'; /* a VM's link has no speed */
}

static bool check_value(struct scan *scan, const char *tag, const char *name, const char *value,
                        size_t length)
{
    if (length > LONGEST_VALUE)
        return note(scan, true, "a value of more than 253 characters");
    if (rm_text_starts(tag, "system ") && rm_text_starts(name, "version=") &&
        !(length == 1 && strchr("12", *value)))
        return note(scan, true, "a version other than NCCL's 1 and RCCL's 2");
    if (rm_text_starts(name, "affinity=") && strspn(value, "0123456789abcdefABCDEF,") < length)
        return note(scan, false, "an affinity that is a list, where NCCL reads a hexadecimal mask");
    if (rm_text_starts(name, "link_speed=") && !is_known_speed(value))
        return note(scan, false, "a link_speed that NCCL does not know, and takes for PCIe 3");
    return true;
}

static bool scan_attribute(struct scan *scan, const char *tag)
{
    const char *name = scan->at;

    scan->at += strcspn(scan->at, "= \t\r\n/>");
    if (scan->at[0] != '=' || !scan->at[1] || !strchr("\"'", scan->at[1]))
        return note(scan, true, "an attribute that is not name=\"value\", with no spaces");

    const char *value = scan->at + 2, *end = strchr(value, scan->at[1]);

    if (!end)
        return note(scan, true, "a value that never ends");
    if (!check_value(scan, tag, name, value, (size_t)(end - value)))
        return false;
    scan->at = end + 1;
    return true;
}

static bool scan_tag(struct scan *scan)
{
    const char *tag = ++scan->at;

    if (*tag == '?' || *tag == '!')
        return note(scan, true, "an <?xml?> prolog or a DOCTYPE");
    scan->at += *tag == '/';
    scan->at += strcspn(scan->at, " \t\r\n/>");
    for (int attributes = 0;; attributes++) {
        scan->at += strspn(scan->at, " ");
        if (*scan->at == '>' || rm_text_starts(scan->at, "/>"))
            break;
        if (!*scan->at)
            return note(scan, true, "a tag that never ends");
        if (strchr("\t\r\n", *scan->at))
            return note(scan, true, "a line break or a tab between attributes");
        if (attributes == MAX_ATTRIBUTES)
            return note(scan, true, "an element with more than 16 attributes");
        if (!scan_attribute(scan, tag))
            return false;
    }
    scan->at = strchr(scan->at, '>') + 1;
    return true;
}

static bool scan_comment(struct scan *scan)
{
    const char *end = strstr(scan->at, "-->");

    if (!end)
        return note(scan, true, "a comment that never ends");
    scan->at = end + strlen("-->");
    return true;
}

static const char *stray_text(const struct scan *scan)
{
    if (!strchr(scan->text, '<') && strstr(scan->text, "GPU0"))
        return "the matrix of nvidia-smi, which NCCL never reads";
    if (*scan->at == '\t')
        return "a tab for indentation";
    if (scan->at == scan->text && strchr("\xef\xfe\xff", *scan->at))
        return "a byte-order mark";
    return "text outside its tags";
}

struct rm_nccl_xml_fault rm_nccl_xml_check(const char *text)
{
    struct scan scan = { text, text };
    int elements = 0, depth = 0;

    for (bool going = true; going && *(scan.at += strspn(scan.at, " \r\n"));) {
        bool closes = scan.at[0] == '<' && scan.at[1] == '/';

        if (*scan.at != '<')
            going = note(&scan, true, stray_text(&scan));
        else if (rm_text_starts(scan.at, "<!--"))
            going = scan_comment(&scan);
        else if (!closes && ++elements > RM_NCCL_MAX_ELEMENTS)
            going = note(&scan, true, "more than 256 elements");
        else if ((going = scan_tag(&scan)))
            depth += closes ? -1 : scan.at[-2] != '/';
    }
    if (!scan.fault.fatal && (depth || !elements))
        note(&scan, elements, elements ? "an element that never ends" : "no element");
    return scan.fault;
}
