#include "util/timestamp.h"

#include "util/clock.h"
#include "util/duration.h"
#include "util/memory.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    HOUR_S = 3600,
    DAY_S = 24 * HOUR_S,
    FIRST_YEAR = 1970,
    LAST_YEAR = 2286,
    /* A shorter number is more likely an hour, a duration or a date. */
    FEWEST_UNIX_DIGITS = 9,
    MOST_UNIX_DIGITS = 10,
};

#define DIGITS "0123456789"

/* A reading of a calendar and a clock. */
struct wall_time {
    struct tm fields;
    uint64_t fraction_ns;
    long offset_s;
    bool has_date, has_zone;
};

static bool take(const char **text, const char *word)
{
    bool found = strncasecmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    return found;
}

static bool take_digits(const char **text, int fewest, int most, int *number)
{
    int count = 0;
    for (*number = 0; count < most && isdigit((unsigned char)**text); count++)
        *number = *number * 10 + (*(*text)++ - '0');
    return count >= fewest;
}

static uint64_t take_fraction(const char **text)
{
    uint64_t ns = 0;
    if (**text != '.' || !isdigit((unsigned char)(*text)[1]))
        return 0;
    ++*text;
    for (uint64_t place = NS_PER_S / 10; isdigit((unsigned char)**text); ++*text, place /= 10)
        ns += place * (**text - '0');
    return ns;
}

/* Sets the date to the one on which `ns` falls in the time's own zone, plus some days. */
static void set_date(struct wall_time *time, uint64_t ns, int days)
{
    struct tm day;
    time_t seconds = (time_t)(ns / NS_PER_S) + time->offset_s;
    (time->has_zone ? gmtime_r : localtime_r)(&seconds, &day);
    day.tm_mday += days;
    timegm(&day);
    time->fields.tm_year = day.tm_year;
    time->fields.tm_mon = day.tm_mon;
    time->fields.tm_mday = day.tm_mday;
}

static bool take_date(const char **text, struct tm *date)
{
    const char *next = *text;
    int year, month, day;
    if (!take_digits(&next, 4, 4, &year) || !take(&next, "-") || !take_digits(&next, 1, 2, &month) ||
        !take(&next, "-") || !take_digits(&next, 1, 2, &day) || year < FIRST_YEAR || year > LAST_YEAR)
        return false;
    struct tm normal = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    timegm(&normal);
    if (normal.tm_mon != month - 1 || normal.tm_mday != day)
        return false;
    *date = normal;
    *text = next;
    return true;
}

static bool take_clock(const char **text, struct wall_time *time)
{
    struct tm *clock = &time->fields;
    if (!take_digits(text, 1, 2, &clock->tm_hour))
        return false;
    bool has_minutes = take(text, ":");
    if (has_minutes && !take_digits(text, 2, 2, &clock->tm_min))
        return false;
    if (has_minutes && take(text, ":")) {
        if (!take_digits(text, 2, 2, &clock->tm_sec))
            return false;
        time->fraction_ns = take_fraction(text);
    }
    take(text, " ");
    bool is_pm = take(text, "pm");
    if (is_pm || take(text, "am")) {
        if (clock->tm_hour < 1 || clock->tm_hour > 12)
            return false;
        clock->tm_hour = clock->tm_hour % 12 + (is_pm ? 12 : 0);
    } else if (!has_minutes) {
        return false;
    }
    return clock->tm_hour < 24 && clock->tm_min < 60 && clock->tm_sec < 60;
}

static bool take_zone(const char **text, struct wall_time *time)
{
    take(text, " ");
    time->has_zone = **text != '\0';
    if (!time->has_zone || take(text, "Z") || take(text, "UTC"))
        return true;
    int sign = take(text, "+") ? 1 : take(text, "-") ? -1 : 0, hours, minutes = 0;
    if (!sign || !take_digits(text, 2, 2, &hours))
        return false;
    if ((take(text, ":") || **text) && !take_digits(text, 2, 2, &minutes))
        return false;
    time->offset_s = sign * (hours * 60L + minutes) * 60;
    return hours < 24 && minutes < 60;
}

static bool read_wall_time(const char *text, uint64_t now_ns, struct wall_time *time)
{
    *time = (struct wall_time){0};
    bool is_yesterday = take(&text, "yesterday");
    bool is_named_day = is_yesterday || take(&text, "today");
    time->has_date = is_named_day || take_date(&text, &time->fields);
    if (time->has_date && *text && !take(&text, "T") && !take(&text, " "))
        return false;
    if ((*text || !time->has_date) && (!take_clock(&text, time) || !take_zone(&text, time) || *text))
        return false;
    if (is_named_day)
        set_date(time, now_ns, is_yesterday ? -1 : 0);
    return true;
}

/* The instants at which a clock reads `time`, the earliest first: none or two where summer time starts or ends. */
static int find_instants(const struct wall_time *time, uint64_t instants_ns[2])
{
    struct tm fields = time->fields;
    time_t as_utc = timegm(&fields);
    int count = 0;
    for (time_t nearby = as_utc - DAY_S; nearby <= as_utc + DAY_S; nearby += 2L * DAY_S) {
        struct tm local;
        long offset_s = time->has_zone ? time->offset_s : localtime_r(&nearby, &local)->tm_gmtoff;
        time_t instant = as_utc - offset_s;
        uint64_t ns = (instant > 0 ? instant : 0) * NS_PER_S + time->fraction_ns;
        if ((time->has_zone || localtime_r(&instant, &local)->tm_gmtoff == offset_s) &&
            (count == 0 || instants_ns[0] != ns))
            instants_ns[count++] = ns;
    }
    return count;
}

static int resolve(const char *text, const struct wall_time *time, uint64_t *ns, struct error *error)
{
    uint64_t instants_ns[2];
    int count = find_instants(time, instants_ns);
    if (count == 0)
        return error_set(error, -EINVAL, "the clocks skipped '%.60s' when summer time began; add a zone, such as Z",
                         text);
    if (count == 2)
        return error_set(error, -EINVAL, "'%.60s' is ambiguous, as the clocks went back; write '%s' or '%s'", text,
                         timestamp_format_with_zone(instants_ns[0]).text,
                         timestamp_format_with_zone(instants_ns[1]).text);
    *ns = instants_ns[0];
    return 0;
}

static bool is_after(const struct wall_time *time, uint64_t ns)
{
    uint64_t instants_ns[2];
    return find_instants(time, instants_ns) > 0 && instants_ns[0] > ns;
}

static int parse_number(const char *text, uint64_t *ns, struct error *error)
{
    size_t digits = strspn(text, DIGITS);
    uint64_t seconds = strtoull(text, NULL, 10);
    if (digits > MOST_UNIX_DIGITS)
        return error_set(error, -EINVAL, "'%.60s' is too large for Unix seconds; if it is milliseconds, divide by 1000",
                         text);
    if (digits < FEWEST_UNIX_DIGITS && seconds != 0 && !text[digits])
        return error_set(error, -EINVAL,
                         "'%.60s' is ambiguous; write a time (03:00), a date (2026-03-01), '10m ago' or Unix seconds",
                         text);
    const char *rest = text + digits;
    *ns = seconds * NS_PER_S + take_fraction(&rest);
    return 0;
}

static bool is_number(const char *text)
{
    const char *rest = text + strspn(text, DIGITS);
    take_fraction(&rest);
    return isdigit((unsigned char)*text) && !*rest;
}

static bool read_time_ago(const char *text, uint64_t *ago_ns)
{
    *ago_ns = 0;
    if (strcasecmp(text, "now") == 0)
        return true;
    if (take(&text, "-") || take(&text, "now-"))
        return duration_parse(text, ago_ns, NULL) == 0;
    AUTO_FREE char *duration = xstrdup(text);
    char *space = strchr(duration, ' ');
    if (!space || strcasecmp(space, " ago") != 0)
        return false;
    *space = '\0';
    return duration_parse(duration, ago_ns, NULL) == 0;
}

int timestamp_parse(const char *text, uint64_t now_ns, uint64_t *ns, struct error *error)
{
    uint64_t ago_ns;
    struct wall_time time;
    if (is_number(text))
        return parse_number(text, ns, error);
    if (read_time_ago(text, &ago_ns)) {
        *ns = ago_ns < now_ns ? now_ns - ago_ns : 0;
        return 0;
    }
    if (strchr(text, '/'))
        return error_set(error, -EINVAL, "'%.60s' is ambiguous; write a date as YEAR-MONTH-DAY", text);
    if (!read_wall_time(text, now_ns, &time))
        return error_set(error, -EINVAL,
                         "'%.60s' is not a time; write 03:00, 'yesterday 23:30', 2026-03-01T03:00 (with a zone or "
                         "without), '10m ago' or Unix seconds",
                         text);
    if (!time.has_date) {
        set_date(&time, now_ns, 0);
        if (is_after(&time, now_ns))
            set_date(&time, now_ns, -1);
    }
    return resolve(text, &time, ns, error);
}

/* 23:50 to 00:10 crosses midnight, but 04:00 to 03:00 is a slip. */
static int parse_end_of_range(const char *text, uint64_t now_ns, struct time_range *range, struct error *error)
{
    struct wall_time time;
    if (!read_wall_time(text, now_ns, &time) || time.has_date)
        return timestamp_parse(text, now_ns, &range->to_ns, error);
    set_date(&time, range->from_ns, 0);
    struct wall_time next_day = time;
    set_date(&next_day, range->from_ns, 1);
    bool crosses_midnight = !is_after(&next_day, range->from_ns + NS_PER_S * DAY_S * 3 / 4);
    return resolve(text, crosses_midnight && !is_after(&time, range->from_ns) ? &next_day : &time, &range->to_ns,
                   error);
}

int timestamp_parse_range(const char *from, const char *to, uint64_t now_ns, struct time_range *range,
                          struct error *error)
{
    range->to_ns = now_ns;
    int result = timestamp_parse(from, now_ns, &range->from_ns, error);
    if (result == 0 && to)
        result = parse_end_of_range(to, now_ns, range, error);
    if (result == 0 && range->to_ns <= range->from_ns)
        return error_set(error, -EINVAL, "the range starts at %s, which is not before its end at %s",
                         timestamp_format_with_zone(range->from_ns).text,
                         timestamp_format_with_zone(range->to_ns).text);
    return result;
}

static struct timestamp_text format_local(uint64_t ns, bool with_zone)
{
    struct timestamp_text out;
    struct tm local;
    time_t seconds = (time_t)(ns / NS_PER_S);
    size_t size = strftime(out.text, sizeof out.text, "%Y-%m-%d %H:%M:%S", localtime_r(&seconds, &local));
    int minutes = abs((int)local.tm_gmtoff) / 60;
    if (with_zone)
        snprintf(out.text + size, sizeof out.text - size, " %c%02d:%02d", local.tm_gmtoff < 0 ? '-' : '+', minutes / 60,
                 minutes % 60);
    return out;
}

struct timestamp_text timestamp_format(uint64_t ns)
{
    return format_local(ns, false);
}

struct timestamp_text timestamp_format_with_zone(uint64_t ns)
{
    return format_local(ns, true);
}
