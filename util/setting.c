#include "util/setting.h"

#include "util/memory.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

static const char digits[] = "0123456789";

int setting_parse_flag(const char *text, bool *value, struct error *error)
{
    static const char *const words[][2] = {{"0", "1"}, {"false", "true"}, {"no", "yes"}, {"off", "on"}};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i][0]) == 0 || strcasecmp(text, words[i][1]) == 0) {
            *value = strcasecmp(text, words[i][1]) == 0;
            return 0;
        }
    }
    return error_set(error, -EINVAL, "'%.60s' is neither true nor false", text);
}

int setting_parse_number(const char *text, uint32_t min, uint32_t max, uint32_t *value, struct error *error)
{
    bool is_hex = strncasecmp(text, "0x", 2) == 0;
    const char *start = is_hex ? text + 2 : text;
    size_t length = strspn(start, is_hex ? "0123456789abcdefABCDEF" : digits);
    unsigned long long number = strtoull(start, NULL, is_hex ? 16 : 10);
    if (length == 0 || start[length] || number < min || number > max)
        return error_set(error, -EINVAL, "'%.60s' is not a whole number from %u to %u", text, min, max);
    *value = (uint32_t)number;
    return 0;
}

/* 0 for what is no unit. */
static double bytes_in(const char *unit)
{
    static const char prefixes[] = "KMGT";
    if (!*unit || strcasecmp(unit, "B") == 0)
        return 1;
    const char *prefix = strchr(prefixes, toupper((unsigned char)*unit));
    bool is_decimal = strcasecmp(unit + 1, "B") == 0;
    if (!prefix || (!is_decimal && unit[1] && strcasecmp(unit + 1, "iB") != 0))
        return 0;
    double bytes = 1;
    for (const char *step = prefixes; step <= prefix; step++)
        bytes *= is_decimal ? 1000 : 1024;
    return bytes;
}

int setting_parse_size(const char *text, uint64_t *bytes, struct error *error)
{
    size_t whole = strspn(text, digits);
    size_t length = text[whole] == '.' ? whole + 1 + strspn(text + whole + 1, digits) : whole;
    double unit = bytes_in(text + length + strspn(text + length, " "));
    if (whole == 0 || unit == 0)
        return error_set(error, -EINVAL, "'%.60s' is not a size; write it like 500MiB or 1.5GiB", text);
    double size = strtod(text, NULL) * unit;
    if (size >= (double)INT64_MAX)
        return error_set(error, -EINVAL, "'%.60s' is too large a size", text);
    *bytes = (uint64_t)size;
    return 0;
}
