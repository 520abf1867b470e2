#include "util/duration.h"

#include "util/clock.h"
#include "util/memory.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    MINUTE_S = 60,
    HOUR_S = 60 * MINUTE_S,
    DAY_S = 24 * HOUR_S,
};

#define LONGEST_NS (NS_PER_S * DAY_S * 36525)

/* Returns the unit at `*text` and moves past it, or returns 0. */
static uint64_t take_unit(const char **text)
{
    static const struct {
        char letter;
        uint64_t seconds;
    } units[] = {{'s', 1}, {'m', MINUTE_S}, {'h', HOUR_S}, {'d', DAY_S}};
    if (strncmp(*text, "ms", 2) == 0) {
        *text += 2;
        return NS_PER_MS;
    }
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (**text == units[i].letter) {
            ++*text;
            return units[i].seconds * NS_PER_S;
        }
    }
    return 0;
}

/* Not strtod, which follows the locale and accepts signs, exponents and "nan". */
static bool take_number(const char **text, long double *number)
{
    size_t digits = 0;
    for (*number = 0; isdigit((unsigned char)**text); ++*text, digits++)
        *number = *number * 10 + (**text - '0');
    if (**text == '.') {
        long double place = 1;
        for (++*text; isdigit((unsigned char)**text); ++*text, digits++) {
            place /= 10;
            *number += place * (**text - '0');
        }
    }
    return digits > 0;
}

int duration_parse(const char *text, uint64_t *ns, struct error *error)
{
    long double total = 0;
    const char *next = text;
    do {
        bool is_first = next == text;
        long double number;
        bool has_number = take_number(&next, &number);
        uint64_t unit = is_first && !*next ? NS_PER_S : take_unit(&next);
        if (!has_number || !unit)
            return error_set(error, -EINVAL, "'%.60s' is not a duration; write seconds, or 90s, 5m, 2h or 7d", text);
        total += number * unit;
    } while (*next);
    if (total > LONGEST_NS)
        return error_set(error, -ERANGE, "'%.60s' is too long a duration; the most is 100 years", text);
    *ns = (uint64_t)(total + 0.5L);
    return 0;
}

struct duration_text duration_format(uint64_t ns)
{
    struct duration_text out;
    uint64_t s = (ns + NS_PER_S / 2) / NS_PER_S;
    if (ns < NS_PER_S)
        snprintf(out.text, sizeof out.text, "%.1f ms", (double)ns / NS_PER_MS);
    else if (s < MINUTE_S)
        snprintf(out.text, sizeof out.text, "%.2f s", (double)ns / NS_PER_S);
    else if (s < HOUR_S)
        snprintf(out.text, sizeof out.text, "%" PRIu64 "m %02" PRIu64 "s", s / MINUTE_S, s % MINUTE_S);
    else if (s < DAY_S)
        snprintf(out.text, sizeof out.text, "%" PRIu64 "h %02" PRIu64 "m", s / HOUR_S, s % HOUR_S / MINUTE_S);
    else
        snprintf(out.text, sizeof out.text, "%" PRIu64 "d %02" PRIu64 "h", s / DAY_S, s % DAY_S / HOUR_S);
    return out;
}
