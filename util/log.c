#include "util/log.h"

#include "util/memory.h"
#include "util/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

static bool is_verbose, is_quiet;

void log_set_quiet(bool quiet)
{
    is_quiet = quiet;
}

void log_set_verbose(bool verbose)
{
    is_verbose = verbose;
}

/* Messages quote paths and names that other users chose, so they are cleaned. */
__attribute__((format(printf, 2, 0))) static void write_line(const char *level, const char *format, va_list arguments)
{
    char message[2048];
    vsnprintf(message, sizeof message, format, arguments);
    AUTO_FREE char *clean = text_clean(message);
    fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, level, clean);
}

#define WRITE_LINE(level)                                                                                              \
    do {                                                                                                               \
        va_list arguments;                                                                                             \
        va_start(arguments, format);                                                                                   \
        write_line(level, format, arguments);                                                                          \
        va_end(arguments);                                                                                             \
    } while (0)

void log_debug(const char *format, ...)
{
    if (is_verbose)
        WRITE_LINE("debug: ");
}

void log_info(const char *format, ...)
{
    if (!is_quiet)
        WRITE_LINE("");
}

void log_warning(const char *format, ...)
{
    WRITE_LINE("warning: ");
}

void log_error(const char *format, ...)
{
    WRITE_LINE("error: ");
}

int error_set(struct error *error, int code, const char *format, ...)
{
    if (!error)
        return code;
    char message[2 * sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    text_copy_clean(error->message, sizeof error->message, message);
    return code;
}
