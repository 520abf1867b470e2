/* Messages on standard error, one line each, after the program's name. Safe from any thread. */
#pragma once

#include <stdbool.h>

#define LOG_FORMAT __attribute__((format(printf, 1, 2)))

void log_set_verbose(bool verbose);
/* Leaves out all but warnings and errors. */
void log_set_quiet(bool quiet);
void log_debug(const char *format, ...) LOG_FORMAT;
void log_info(const char *format, ...) LOG_FORMAT;
void log_warning(const char *format, ...) LOG_FORMAT;
void log_error(const char *format, ...) LOG_FORMAT;

/* Why a call failed, in words for the user: the cause, and the cure where there is one. */
struct error {
    char message[512];
};

/* Returns `code`, a negative errno, so that a caller can `return error_set(...)`. `error` may be NULL. */
int error_set(struct error *error, int code, const char *format, ...) __attribute__((format(printf, 3, 4)));
