#include "util/json_scanner.h"

#include "util/memory.h"
#include "util/text.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum {
    DEEPEST_NESTING = 64,
    EXACT_DIGITS = 15,
};

void json_scan_fail(struct json_scanner *json, const char *problem)
{
    if (!json->problem)
        json->problem = json->at < json->end ? problem : "the JSON ends too early; was the file cut short?";
}

void json_scan_seek(struct json_scanner *json, const char *value)
{
    if (!json->problem)
        json->at = value;
}

char json_scan_peek(struct json_scanner *json)
{
    for (; !json->problem && json->at < json->end; json->at++) {
        char next = *json->at;
        if (next != ' ' && next != '\n' && next != '\r' && next != '\t')
            return next;
    }
    return '\0';
}

static inline bool take(struct json_scanner *json, char wanted)
{
    bool is_there = json_scan_peek(json) == wanted;
    json->at += is_there;
    return is_there;
}

static bool take_word(struct json_scanner *json, const char *word)
{
    size_t size = strlen(word);
    bool is_there =
        json_scan_peek(json) == *word && (size_t)(json->end - json->at) >= size && memcmp(json->at, word, size) == 0;
    json->at += is_there ? size : 0;
    return is_there;
}

bool json_scan_enter(struct json_scanner *json, char opening)
{
    if (!take(json, opening))
        json_scan_fail(json, opening == '[' ? "expected an array" : "expected an object");
    return !take(json, opening == '[' ? ']' : '}') && !json->problem;
}

bool json_scan_next(struct json_scanner *json, char closing)
{
    if (take(json, ','))
        return true;
    if (!take(json, closing))
        json_scan_fail(json, closing == ']' ? "expected ',' or ']'" : "expected ',' or '}'");
    return false;
}

/* Reads \uNNNN, or gives -1. */
static long code_unit_at(const char *at, const char *end)
{
    char digits[5] = {0};
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    memcpy(digits, at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

static void read_escape(struct json_scanner *json)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = json->end - json->at > 1 && json->at[1] ? strchr(letters, json->at[1]) : NULL;
    long code = code_unit_at(json->at, json->end);
    if (letter) {
        buffer_append(&json->text, &meanings[letter - letters], 1);
        json->at += 2;
    } else if (code >= 0) {
        long low = code_unit_at(json->at += 6, json->end);
        if (code >> 10 == 0xD800 >> 10 && low >> 10 == 0xDC00 >> 10) {
            code = 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF);
            json->at += 6;
        }
        /* As their short escapes do, since a method's source keeps these two. */
        if (code == '\n' || code == '\t')
            buffer_append(&json->text, &(char){(char)code}, 1);
        else
            text_append_character(&json->text, code);
    } else {
        json_scan_fail(json, "this is no escape of JSON");
    }
}

const char *json_scan_string(struct json_scanner *json)
{
    json->text.size = 0;
    if (!take(json, '"'))
        json_scan_fail(json, "expected a string");
    while (!json->problem) {
        const char *start = json->at;
        while (json->at < json->end && *json->at != '"' && *json->at != '\\' && (unsigned char)*json->at >= ' ')
            json->at++;
        buffer_append(&json->text, start, json->at - start);
        if (json->at == json->end || (unsigned char)*json->at < ' ')
            json_scan_fail(json, "a string is not closed");
        else if (*json->at == '\\')
            read_escape(json);
        else if (take(json, '"'))
            return json->text.data;
    }
    return "";
}

static bool is_in_number(char character)
{
    return isdigit((unsigned char)character) || character == '.' || character == '-' || character == '+' ||
           character == 'e' || character == 'E';
}

double json_scan_number(struct json_scanner *json)
{
    if (!is_in_number(json_scan_peek(json))) {
        json_scan_fail(json, "expected a number");
        return 0;
    }
    const char *at = json->at;
    uint64_t whole = 0;
    for (; at < json->end && *at >= '0' && *at <= '9' && at - json->at < EXACT_DIGITS; at++)
        whole = whole * 10 + (*at - '0');
    if (at == json->end || !is_in_number(*at)) {
        json->at = at;
        return (double)whole;
    }

    while (at < json->end && is_in_number(*at))
        at++;
    json->text.size = 0;
    buffer_append(&json->text, json->at, at - json->at);
    char *rest;
    double number = strtod(json->text.data, &rest);
    if (*rest || !isfinite(number))
        json_scan_fail(json, "this number is damaged or too large");
    json_scan_seek(json, at);
    return json->problem ? 0 : number;
}

static const char *read_key(struct json_scanner *json)
{
    const char *key = json_scan_string(json);
    if (!take(json, ':'))
        json_scan_fail(json, "expected ':'");
    return key;
}

// NOLINTNEXTLINE(misc-no-recursion): DEEPEST_NESTING bounds it
static void skip_at_depth(struct json_scanner *json, unsigned depth)
{
    char first = json_scan_peek(json);
    if (first == '[' || first == '{') {
        if (depth == DEEPEST_NESTING)
            json_scan_fail(json, "the JSON is nested more than 64 deep");
        for (bool more = json_scan_enter(json, first); more; more = json_scan_next(json, first == '[' ? ']' : '}')) {
            if (first == '{')
                read_key(json);
            skip_at_depth(json, depth + 1);
        }
    } else if (first == '"') {
        json_scan_string(json);
    } else if (is_in_number(first)) {
        json_scan_number(json);
    } else if (!take_word(json, "null") && !take_word(json, "true") && !take_word(json, "false")) {
        json_scan_fail(json, "expected a value");
    }
}

void json_scan_skip(struct json_scanner *json)
{
    skip_at_depth(json, 0);
}

void json_scan_expect_end(struct json_scanner *json)
{
    json_scan_peek(json);
    if (json->at < json->end)
        json_scan_fail(json, "there is more after the end of the JSON");
}

void json_scan_members(struct json_scanner *json, const char *const *names, const char **values)
{
    for (size_t i = 0; names[i]; i++)
        values[i] = NULL;
    for (bool more = json_scan_enter(json, '{'); more; more = json_scan_next(json, '}')) {
        const char *key = read_key(json);
        if (take_word(json, "null"))
            continue;
        for (size_t i = 0; names[i]; i++) {
            if (strcmp(key, names[i]) == 0)
                values[i] = json->at;
        }
        json_scan_skip(json);
    }
}

char *json_scan_string_at(struct json_scanner *json, const char *value)
{
    if (!value)
        return NULL;
    const char *place = json->at;
    json_scan_seek(json, value);
    char *text = xstrdup(json_scan_string(json));
    json_scan_seek(json, place);
    return text;
}

double json_scan_number_at(struct json_scanner *json, const char *value)
{
    if (!value)
        return 0;
    const char *place = json->at;
    json_scan_seek(json, value);
    double number = json_scan_number(json);
    json_scan_seek(json, place);
    return number;
}
