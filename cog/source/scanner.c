#include "cog/source/scanner.h"

#include "util/text.h"

/* The chunk ends in a 0, which is in no class. So a look ahead stops there by itself. */
static bool is_one_of(wchar_t character, const wchar_t *characters)
{
    return character && wcschr(characters, character);
}

static bool is_space(wchar_t character)
{
    return is_one_of(character, L" \t\n\f\u00A0");
}

static bool is_binary(wchar_t character)
{
    bool is_unicode_operator = character > L'←' && character <= 0x2BFF;
    return is_unicode_operator || is_one_of(character, L"!%&*+,-/<=>?@\\^|~«¬\u00AD¯°±·»×÷");
}

static bool is_letter(wchar_t character)
{
    if (character < 0x80)
        return character == '_' || ((character | 0x20) >= 'a' && (character | 0x20) <= 'z');
    return character != L'←' && !is_space(character) && !is_binary(character);
}

static bool is_digit_in(wchar_t character, u32 radix)
{
    if (character >= '0' && character <= '9')
        return (u32)character - '0' < radix;
    return character < 0x80 && character != '_' && is_letter(character) && (u32)(character | 0x20) - 'a' + 10 < radix;
}

static bool is_digit(wchar_t character)
{
    return is_digit_in(character, 10);
}

/* Each `past_` function answers the end of what starts at `at`. */
static const wchar_t *past_name(const wchar_t *at)
{
    for (bool starts = is_letter(*at); starts && (is_letter(*at) || is_digit(*at));)
        at++;
    return at;
}

static const wchar_t *past_digits(const wchar_t *at, u32 radix)
{
    while (is_digit_in(*at, radix) || (*at == '_' && is_digit_in(at[1], radix)))
        at++;
    return at;
}

static const wchar_t *past_number(const wchar_t *at)
{
    u32 radix = 10;
    const wchar_t *end = past_digits(at, radix);
    if (*end == 'r' && end - at <= 2) {
        u32 named = wcstoul(at, NULL, 10);
        const wchar_t *digits = end + 1 + (end[1] == '-');
        if (is_digit_in(*digits, named))
            end = past_digits(digits, radix = named);
    }
    if (*end == '.' && is_digit_in(end[1], radix))
        end = past_digits(end + 1, radix);
    if (is_one_of(*end, L"edqp") && is_digit(end[1 + (end[1] == '-')]))
        end = past_digits(end + 2, 10);
    if (*end == 's' && !is_letter(end[1]) && end[1] != ':')
        end = past_digits(end + 1, 10);
    return end;
}

static const wchar_t *break_off(struct cog_scanner *scanner)
{
    scanner->is_broken = true;
    return scanner->end;
}

/* A string, a comment, or what Cuis evaluates as it compiles. */
static const wchar_t *past_quoted(struct cog_scanner *scanner, const wchar_t *at)
{
    for (wchar_t quote = *at; *at == quote; at++) {
        if (!(at = wmemchr(at + 1, quote, scanner->end - at - 1)))
            return break_off(scanner);
    }
    return at;
}

static const wchar_t *past_space(struct cog_scanner *scanner, const wchar_t *at)
{
    while (is_space(*at) || *at == '"')
        at = *at == '"' ? past_quoted(scanner, at) : at + 1;
    return at;
}

static const wchar_t *past_character(struct cog_scanner *scanner, const wchar_t *at)
{
    return at + 1 < scanner->end ? at + 2 : break_off(scanner);
}

/* A literal array, whose words do not matter. */
static const wchar_t *past_brackets(struct cog_scanner *scanner, const wchar_t *at, wchar_t closing)
{
    wchar_t opening = *at;
    for (size_t depth = 0; at < scanner->end;) {
        depth += *at == opening;
        if (*at == closing && --depth == 0)
            return at + 1;
        at = is_one_of(*at, L"'\"") ? past_quoted(scanner, at) : *at == '$' ? past_character(scanner, at) : at + 1;
    }
    return break_off(scanner);
}

/* From after the `#`. */
static const wchar_t *past_symbol(struct cog_scanner *scanner, const wchar_t *at)
{
    if (*at == '(' || *at == '[')
        return past_brackets(scanner, at, *at == '(' ? ')' : ']');
    if (*at == '\'')
        return past_quoted(scanner, at);
    if (at[0] == ':' && at[1] == '=')
        return at + 2;
    bool is_operator = is_binary(*at);
    while (is_operator ? is_binary(*at) : is_letter(*at) || is_digit(*at) || *at == ':')
        at++;
    return at;
}

static void move(struct cog_scanner *scanner, const wchar_t *to)
{
    for (; scanner->at < to; scanner->at++)
        scanner->line += *scanner->at == '\n';
}

static bool take(struct cog_scanner *scanner, const wchar_t *end, struct buffer *selector)
{
    if (end == scanner->at)
        return false;
    for (const wchar_t *at = scanner->at; selector && at < end; at++)
        text_append_character(selector, *at);
    move(scanner, end);
    scanner->last_line = scanner->line;
    move(scanner, past_space(scanner, end));
    return true;
}

struct cog_scanner cog_scanner_start(const struct cog_chunk *chunk)
{
    struct cog_scanner scanner = {.at = chunk->items, .end = chunk->items + chunk->count, .line = 1};
    move(&scanner, past_space(&scanner, scanner.at));
    return scanner;
}

bool cog_scan_exactly(struct cog_scanner *scanner, const wchar_t *word)
{
    size_t size = wcslen(word);
    return wcsncmp(scanner->at, word, size) == 0 && take(scanner, scanner->at + size, NULL);
}

bool cog_scan_name(struct cog_scanner *scanner, struct buffer *selector)
{
    return take(scanner, past_name(scanner->at), selector);
}

static bool ends_keyword(const wchar_t *at)
{
    return at[0] == ':' && at[1] != '=';
}

bool cog_scan_unary(struct cog_scanner *scanner, struct buffer *selector)
{
    const wchar_t *end = past_name(scanner->at);
    return !ends_keyword(end) && take(scanner, end, selector);
}

bool cog_scan_keyword(struct cog_scanner *scanner, struct buffer *selector)
{
    const wchar_t *end = past_name(scanner->at);
    return end > scanner->at && ends_keyword(end) && take(scanner, end + 1, selector);
}

bool cog_scan_binary(struct cog_scanner *scanner, struct buffer *selector)
{
    const wchar_t *end = scanner->at;
    while (is_binary(*end) && (end == scanner->at || *end != '-' || !is_digit(end[1])))
        end++;
    return take(scanner, end, selector);
}

bool cog_scan_assignment(struct cog_scanner *scanner)
{
    if (*scanner->at == '_')
        return past_name(scanner->at) == scanner->at + 1 && take(scanner, scanner->at + 1, NULL);
    return cog_scan_exactly(scanner, L":=") || cog_scan_exactly(scanner, L"←");
}

bool cog_scan_literal(struct cog_scanner *scanner)
{
    const wchar_t *at = scanner->at;
    if (*at == '\'' || *at == '`')
        return take(scanner, past_quoted(scanner, at), NULL);
    if (*at == '$')
        return take(scanner, past_character(scanner, at), NULL);
    if (*at == '#')
        return take(scanner, past_symbol(scanner, past_space(scanner, at + wcsspn(at, L"#"))), NULL);
    if (*at == '-')
        at = past_space(scanner, at + 1);
    return is_digit(*at) && take(scanner, past_number(at), NULL);
}

bool cog_scan_pragma(struct cog_scanner *scanner, bool *is_primitive)
{
    if (!cog_scan_exactly(scanner, L"<"))
        return false;
    /* The last two are foreign calls, which are primitives too. */
    *is_primitive = cog_scan_exactly(scanner, L"primitive:") || cog_scan_exactly(scanner, L"cdecl:") ||
                    cog_scan_exactly(scanner, L"apicall:");
    while (!cog_scan_exactly(scanner, L">")) {
        if (scanner->at == scanner->end) {
            break_off(scanner);
            break;
        }
        if (!cog_scan_literal(scanner) && !cog_scan_name(scanner, NULL))
            take(scanner, scanner->at + 1, NULL);
    }
    return true;
}
