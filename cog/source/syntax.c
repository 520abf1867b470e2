#include "cog/source/syntax.h"

#include "cog/source/scanner.h"

enum precedence {
    UNARY,
    BINARY,
    KEYWORD,
};

struct parser {
    struct cog_scanner scanner;
    struct cog_syntax *syntax;
    u32 depth;
    enum cog_listing_fault fault;
};

static u32 parse_expression(struct parser *parser);
static u32 parse_messages(struct parser *parser, u32 receiver, enum precedence loosest);

/* Skipping the rest ends every loop, so callers need not look. */
static void fail(struct parser *parser, enum cog_listing_fault fault)
{
    parser->fault = parser->fault ?: fault;
    parser->scanner.at = parser->scanner.end;
}

static bool accept(struct parser *parser, const wchar_t *word)
{
    return cog_scan_exactly(&parser->scanner, word);
}

static void require(struct parser *parser, bool is_there)
{
    if (!is_there)
        fail(parser, COG_TEXT_DOES_NOT_PARSE);
}

/* It moves when a node is added. */
static struct cog_node *node_at(const struct parser *parser, u32 index)
{
    return &parser->syntax->nodes.items[index];
}

static u32 add_node(struct parser *parser, enum cog_node_kind kind, u32 line)
{
    ARRAY_PUSH(&parser->syntax->nodes, (struct cog_node){.kind = kind, .line = line});
    return parser->syntax->nodes.count - 1;
}

static u32 add_child(struct parser *parser, u32 parent, u32 child)
{
    struct cog_node *node = node_at(parser, parent);
    *(node->last_child ? &node_at(parser, node->last_child)->next : &node->first_child) = child;
    node->last_child = child;
    return parent;
}

static void parse_temporaries(struct parser *parser, u32 block)
{
    if (!accept(parser, L"|"))
        return;
    while (cog_scan_name(&parser->scanner, NULL))
        node_at(parser, block)->temporary_count++;
    require(parser, accept(parser, L"|"));
}

static void parse_pragmas(struct parser *parser)
{
    bool is_primitive;
    for (u32 line = parser->scanner.line; cog_scan_pragma(&parser->scanner, &is_primitive);
         line = parser->scanner.line) {
        if (is_primitive)
            parser->syntax->primitive_line = line;
    }
}

static void parse_statements(struct parser *parser, u32 parent)
{
    struct cog_scanner *scanner = &parser->scanner;
    do {
        if (parent == parser->syntax->body)
            parse_pragmas(parser);
        u32 line = scanner->line;
        if (accept(parser, L"^") || accept(parser, L"↑")) {
            u32 value = parse_expression(parser);
            add_child(parser, parent, add_child(parser, add_node(parser, COG_NODE_RETURN, line), value));
        } else if (!wcschr(L".]}", *scanner->at)) {
            add_child(parser, parent, parse_expression(parser));
        }
    } while (accept(parser, L"."));
}

static void parse_block(struct parser *parser, u32 block)
{
    while (accept(parser, L":")) {
        require(parser, cog_scan_name(&parser->scanner, NULL));
        node_at(parser, block)->argument_count++;
    }
    if (node_at(parser, block)->argument_count && *parser->scanner.at != ']')
        require(parser, accept(parser, L"|"));
    parse_temporaries(parser, block);
    parse_statements(parser, block);
    node_at(parser, block)->end_line = parser->scanner.line;
    require(parser, accept(parser, L"]"));
}

static u32 parse_primary(struct parser *parser)
{
    if (accept(parser, L"(")) {
        u32 inner = parse_expression(parser);
        require(parser, accept(parser, L")"));
        return inner;
    }
    u32 node = add_node(parser, COG_NODE_LEAF, parser->scanner.line);
    if (accept(parser, L"[")) {
        node_at(parser, node)->kind = COG_NODE_BLOCK;
        parse_block(parser, node);
    } else if (accept(parser, L"{")) {
        node_at(parser, node)->kind = COG_NODE_BRACE;
        parse_statements(parser, node);
        require(parser, accept(parser, L"}"));
    } else {
        require(parser, cog_scan_unary(&parser->scanner, NULL) || cog_scan_literal(&parser->scanner));
    }
    return node;
}

/* 0 if no message follows that binds tightly enough. */
static u32 parse_message(struct parser *parser, u32 receiver, enum precedence loosest)
{
    struct cog_scanner *scanner = &parser->scanner;
    AUTO_BUFFER struct buffer selector = {0};
    u32 line = scanner->line;
    enum precedence precedence;
    if (cog_scan_unary(scanner, &selector))
        precedence = UNARY;
    else if (loosest >= BINARY && cog_scan_binary(scanner, &selector))
        precedence = BINARY;
    else if (loosest >= KEYWORD && cog_scan_keyword(scanner, &selector))
        precedence = KEYWORD;
    else
        return 0;

    u32 send = add_child(parser, add_node(parser, COG_NODE_SEND, line), receiver);
    for (bool has_more = precedence != UNARY; has_more;) {
        add_child(parser, send, parse_messages(parser, parse_primary(parser), precedence - 1));
        node_at(parser, send)->argument_count++;
        has_more = precedence == KEYWORD && cog_scan_keyword(scanner, &selector);
    }
    node_at(parser, send)->selector = parser->syntax->selectors.size;
    buffer_append(&parser->syntax->selectors, selector.data, selector.size + 1);
    return send;
}

static u32 parse_messages(struct parser *parser, u32 receiver, enum precedence loosest)
{
    for (u32 send; (send = parse_message(parser, receiver, loosest));)
        receiver = send;
    return receiver;
}

static u32 parse_cascade(struct parser *parser, u32 receiver)
{
    u32 first = parse_messages(parser, receiver, KEYWORD), line = parser->scanner.line;
    if (*parser->scanner.at != ';')
        return first;
    u32 cascade = add_child(parser, add_node(parser, COG_NODE_CASCADE, line), first);
    while (accept(parser, L";")) {
        u32 leaf = add_node(parser, COG_NODE_LEAF, line), send = parse_messages(parser, leaf, KEYWORD);
        require(parser, send != leaf);
        add_child(parser, cascade, send);
    }
    return cascade;
}

static u32 parse_expression(struct parser *parser)
{
    if (++parser->depth > COG_MAX_NESTING)
        fail(parser, COG_TEXT_IS_TOO_LARGE);
    struct cog_scanner ahead = parser->scanner;
    u32 node, arrow_line = cog_scan_name(&ahead, NULL) ? ahead.line : 0;
    if (arrow_line && cog_scan_assignment(&ahead)) {
        parser->scanner = ahead;
        u32 value = parse_expression(parser);
        node = add_child(parser, add_node(parser, COG_NODE_ASSIGNMENT, arrow_line), value);
    } else {
        node = parse_cascade(parser, parse_primary(parser));
        /* Cuis sends what follows to all that went before. */
        while (accept(parser, L"::"))
            node = parse_cascade(parser, node);
    }
    parser->depth--;
    return node;
}

static bool parse_pattern(struct cog_scanner *scanner, struct buffer *selector)
{
    if (cog_scan_unary(scanner, selector))
        return true;
    if (cog_scan_binary(scanner, selector))
        return cog_scan_name(scanner, NULL);
    while (cog_scan_keyword(scanner, selector)) {
        if (!cog_scan_name(scanner, NULL))
            return false;
    }
    return selector->size > 0;
}

enum cog_listing_fault cog_parse_method(const struct cog_chunk *chunk, const char *selector, struct cog_syntax *syntax)
{
    struct parser parser = {.scanner = cog_scanner_start(chunk), .syntax = syntax};
    AUTO_BUFFER struct buffer written = {0};
    u32 line = parser.scanner.line;
    if (!parse_pattern(&parser.scanner, &written) || !cog_is_same_selector(selector, written.data))
        return COG_TEXT_IS_ANOTHER_METHODS;

    add_node(&parser, COG_NODE_LEAF, 0);
    syntax->body = add_node(&parser, COG_NODE_BLOCK, line);
    parse_pragmas(&parser);
    parse_temporaries(&parser, syntax->body);
    parse_statements(&parser, syntax->body);
    node_at(&parser, syntax->body)->end_line = parser.scanner.last_line;
    require(&parser, parser.scanner.at == parser.scanner.end && !parser.scanner.is_broken);
    return parser.fault;
}

void cog_syntax_clear(struct cog_syntax *syntax)
{
    ARRAY_FREE(&syntax->nodes);
    buffer_free(&syntax->selectors);
}

bool cog_is_same_selector(const char *copied, const char *written)
{
    const char *cut = strstr(copied, "…");
    return cut && cut > copied ? strncmp(copied, written, cut - copied) == 0 : strcmp(copied, written) == 0;
}
