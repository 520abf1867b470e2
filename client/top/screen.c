#include "client/top/screen.h"

#include "client/table.h"
#include "profile/detail.h"
#include "profile/summary.h"
#include "util/timestamp.h"

#include <curses.h>
#include <langinfo.h>
#include <limits.h>
#include <locale.h>
#include <poll.h>
#include <wchar.h>
#include <wctype.h>

enum {
    TITLE_LINE,
    SUMMARY_LINE,
    MEMORY_LINE,
    RATES_LINE,
    NOTICE_LINE,
    TABS_LINE,
    HEADINGS_LINE,
    FIRST_ROW_LINE,
};

enum {
    BAR_WIDTH = 10,
    COLUMNS_FOR_TIMES = 64,
    COLUMNS_FOR_BAR = 100,
    ESCAPE = 27,
    ESCAPE_DELAY_MS = 25,
};

struct screen {
    SCREEN *terminal;
    struct top_settings settings;
    cJSON *shown, *waiting;
    long first_row;
    bool is_paused, is_unanswered, is_typing, is_stale, is_utf8;
};

static const short kind_colours[FRAME_KIND_COUNT] = {
    [FRAME_SMALLTALK] = -1,     [FRAME_VM] = COLOR_CYAN,
    [FRAME_GC] = COLOR_MAGENTA, [FRAME_LIBRARY] = COLOR_GREEN,
    [FRAME_KERNEL] = COLOR_RED, [FRAME_MISSING] = COLOR_YELLOW,
    [FRAME_GROUP] = -1,
};

static attr_t colour_of(enum frame_kind kind)
{
    return COLOR_PAIR(1 + kind);
}

static attr_t colour_named(const char *name)
{
    for (enum frame_kind kind = FRAME_SMALLTALK; kind < FRAME_KIND_COUNT; kind++) {
        if (strcmp(name, frame_kind_name(kind)) == 0)
            return colour_of(kind);
    }
    return A_NORMAL;
}

struct screen *screen_open(const struct top_settings *settings)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return NULL;
    setlocale(LC_CTYPE, "");
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (!terminal)
        return NULL;
    struct screen *screen = xcalloc(1, sizeof *screen);
    *screen = (struct screen){.terminal = terminal, .settings = *settings, .is_stale = true};
    screen->is_utf8 = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    if (!tigetstr("cup")) {
        screen_close(screen);
        return NULL;
    }

    cbreak();
    noecho();
    nodelay(stdscr, true);
    keypad(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    const char *no_colour = getenv("NO_COLOR");
    if (has_colors() && !(no_colour && *no_colour) && start_color() == OK && use_default_colors() == OK) {
        for (int kind = 0; kind < FRAME_KIND_COUNT; kind++)
            init_pair((short)(1 + kind), kind_colours[kind], -1);
    }
    return screen;
}

void screen_close(struct screen *screen)
{
    if (!screen)
        return;
    endwin();
    delscreen(screen->terminal);
    cJSON_Delete(screen->shown);
    cJSON_Delete(screen->waiting);
    free(screen);
}

void screen_show(struct screen *screen, cJSON *table)
{
    cJSON_Delete(screen->waiting);
    screen->waiting = table;
    screen->is_unanswered = false;
    screen->is_stale = true;
}

void screen_note_silence(struct screen *screen)
{
    screen->is_unanswered = screen->is_stale = true;
}

enum top_view screen_view(const struct screen *screen)
{
    return screen->settings.view;
}

enum frame_detail screen_details(const struct screen *screen)
{
    return screen->settings.details;
}

bool screen_is_held(const struct screen *screen)
{
    return screen->is_paused || screen->is_typing;
}

/* At the cursor, cut before the last column so that nothing wraps. */
__attribute__((format(printf, 2, 3))) static void put(attr_t attributes, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *at = text; MB_CUR_MAX == 1 && *at; at++)
        *at = (char)(*at & 0x80 ? '?' : *at);
    int room = COLS - 1 - getcurx(stdscr);
    text[text_bytes_fitting(text, room > 0 ? room : 0)] = '\0';
    attrset(attributes);
    addstr(text);
}

static void draw_bar(const struct screen *screen, double percent, attr_t colour)
{
    static const char *const eighths[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    int left = (int)(percent / 100 * BAR_WIDTH * 8 + 0.5);
    put(A_NORMAL, "  ");
    for (int cell = 0; cell < BAR_WIDTH; cell++, left -= 8) {
        int fill = left < 0 ? 0 : left > 8 ? 8 : left;
        put(colour, "%s", screen->is_utf8 ? eighths[fill] : fill >= 4 ? "#" : " ");
    }
}

static void draw_row(const struct screen *screen, const struct top_row *row)
{
    enum top_order order = screen->settings.order;
    put(order == TOP_BY_OWN ? A_BOLD : A_NORMAL, "%6.1f", row->own_percent);
    put(order == TOP_BY_TOTAL ? A_BOLD : A_NORMAL, "%8.1f", row->total_percent);
    if (COLS >= COLUMNS_FOR_TIMES)
        put(A_NORMAL, "%8.2fs%8.2fs", row->own_s, row->total_s);
    if (top_view_has_gc(screen->settings.view))
        put(A_NORMAL, "%7.1f", row->gc_percent);
    if (COLS >= COLUMNS_FOR_BAR)
        draw_bar(screen, order == TOP_BY_TOTAL ? row->total_percent : row->own_percent, colour_named(row->kind));
    put(colour_named(row->kind), "  %s", row->name);
}

static void draw_headings(const struct screen *screen)
{
    static const char *const tabs[TOP_VIEW_COUNT] = {"Methods", "Classes", "Processes", "VMs"};
    const struct top_settings *settings = &screen->settings;
    move(TABS_LINE, 0);
    for (enum top_view view = TOP_METHODS; view < TOP_VIEW_COUNT; view++)
        put(view == settings->view ? A_REVERSE | A_BOLD : A_NORMAL, " %u %s ", view + 1, tabs[view]);
    put(A_NORMAL, "   by %s", top_order_names[settings->order]);
    if (settings->details)
        put(A_NORMAL, "   detail: %s", details_format(settings->details).text);
    if (*settings->filter)
        put(A_BOLD, "   filter: %s", settings->filter);
    uint64_t left_out = top_rows_left_out(screen->shown, settings->view);
    if (left_out)
        put(A_NORMAL, "   smaller rows left out: %llu", (unsigned long long)left_out);

    move(HEADINGS_LINE, 0);
    put(A_REVERSE, "%6s%8s%s%s%*s  %-*s", "OWN%", "TOTAL%", COLS >= COLUMNS_FOR_TIMES ? "      OWN    TOTAL" : "",
        top_view_has_gc(settings->view) ? "    GC%" : "", COLS >= COLUMNS_FOR_BAR ? BAR_WIDTH + 2 : 0, "", COLS,
        top_view_headings[settings->view]);
}

static void draw_summary(const struct screen *screen)
{
    AUTO_FREE char *title = top_title(screen->shown), *summary = top_summary(screen->shown);
    put(A_BOLD, "  %s  ", title);
    if (screen->is_paused)
        put(A_REVERSE, " PAUSED ");
    if (json_flag(screen->waiting ? screen->waiting : screen->shown, "target_ended"))
        put(A_REVERSE, " ENDED ");
    move(SUMMARY_LINE, 0);
    put(A_NORMAL, "%s", summary);
    AUTO_FREE char *memory = top_memory(screen->shown), *rates = top_rates(screen->shown);
    move(MEMORY_LINE, 0);
    put(A_NORMAL, "%s", memory);
    move(RATES_LINE, 0);
    put(A_NORMAL, "%s", rates);
    move(NOTICE_LINE, 0);
    const cJSON *vm, *note;
    cJSON_ArrayForEach (note, json_field(screen->waiting ? screen->waiting : screen->shown, "notes"))
        put(colour_of(FRAME_MISSING), "%s  ", cJSON_GetStringValue(note) ?: "");
    cJSON_ArrayForEach (vm, json_field(screen->shown, "vms")) {
        if (*json_text(vm, "reason"))
            put(colour_of(FRAME_MISSING), "pid %.0f: %s  ", json_number(vm, "pid"), json_text(vm, "reason"));
    }
}

static long rows_that_fit(void)
{
    return LINES > FIRST_ROW_LINE + 1 ? LINES - FIRST_ROW_LINE - 1 : 0;
}

static void draw_rows(struct screen *screen)
{
    top_rows rows = top_rows_of(screen->shown, &screen->settings);
    long last_first = (long)rows.count - rows_that_fit();
    screen->first_row = screen->first_row < last_first ? screen->first_row : last_first;
    screen->first_row = screen->first_row > 0 ? screen->first_row : 0;
    for (long i = 0; i < rows_that_fit() && screen->first_row + i < (long)rows.count; i++) {
        move(FIRST_ROW_LINE + (int)i, 0);
        draw_row(screen, &rows.items[screen->first_row + i]);
    }
    if (rows.count == 0 && move(FIRST_ROW_LINE, 2) == OK)
        put(A_DIM, "%s",
            !screen->shown                                          ? "Sampling..."
            : !cJSON_GetArraySize(json_field(screen->shown, "vms")) ? "No VM is running."
            : *screen->settings.filter                              ? "Nothing matches the filter; Esc clears it."
                                                                    : "Nothing is using the CPU.");
    const char *caveat = top_caveat(screen->shown, screen->settings.view);
    if (caveat && (long)rows.count < rows_that_fit() && move(LINES - 2, 0) == OK)
        put(A_DIM, "%s", caveat);
    top_rows_free(&rows);
}

static void draw(struct screen *screen)
{
    static const char *const keys[][2] = {{"1-4", "view"},    {"s", "sort"},  {"/", "filter"}, {"d", "detail"},
                                          {"Space", "pause"}, {"r", "reset"}, {"q", "quit"}};
    erase();
    move(TITLE_LINE, 0);
    put(A_NORMAL, "st-spy");
    if (screen->is_unanswered) {
        put(A_NORMAL, "  ");
        put(A_REVERSE, " NO ANSWER FROM THE DAEMON ");
        if (screen->shown)
            put(A_NORMAL, " This table is from %s.", timestamp_format(json_ns(screen->shown, "time")).text);
    }
    if (screen->shown && LINES > NOTICE_LINE)
        draw_summary(screen);
    if (LINES > FIRST_ROW_LINE) {
        draw_headings(screen);
        draw_rows(screen);
        move(LINES - 1, 0);
        for (size_t i = 0; !screen->is_typing && i < COUNT_OF(keys); i++) {
            put(A_BOLD, "%s", keys[i][0]);
            put(A_NORMAL, " %s  ", keys[i][1]);
        }
        if (screen->is_typing)
            put(A_NORMAL, "Filter: %s", screen->settings.filter);
    }
    curs_set(screen->is_typing);
    refresh();
}

static void type_into_filter(struct screen *screen, wint_t key, bool is_special)
{
    char *filter = screen->settings.filter;
    size_t size = strlen(filter);
    if (is_special ? key == KEY_BACKSPACE : key == '\b' || key == 0x7F) {
        while (size > 0 && (filter[--size] & 0xC0) == 0x80)
            continue;
    } else if (is_special ? key == KEY_ENTER : key == '\n' || key == ESCAPE) {
        screen->is_typing = false;
        size = key == ESCAPE ? 0 : size;
    } else if (!is_special && iswprint(key) && size + MB_LEN_MAX < sizeof screen->settings.filter) {
        int added = wctomb(filter + size, (wchar_t)key);
        size += added > 0 ? added : 0;
    }
    filter[size] = '\0';
    screen->first_row = 0;
}

static void change_view(struct screen *screen, unsigned view)
{
    screen->settings.view = view % TOP_VIEW_COUNT;
    screen->first_row = 0;
}

static void press_special(struct screen *screen, wint_t key)
{
    if (key == KEY_UP || key == KEY_DOWN)
        screen->first_row += key == KEY_UP ? -1 : 1;
    else if (key == KEY_PPAGE || key == KEY_NPAGE)
        screen->first_row += key == KEY_PPAGE ? -rows_that_fit() : rows_that_fit();
    else if (key == KEY_HOME || key == KEY_END)
        screen->first_row = key == KEY_HOME ? 0 : INT_MAX;
    else if (key == KEY_RIGHT || key == KEY_LEFT || key == KEY_BTAB)
        change_view(screen, screen->settings.view + (key == KEY_RIGHT ? 1 : TOP_VIEW_COUNT - 1));
}

/* Each detail alone, then all, then none. */
static enum frame_detail next_details(enum frame_detail details)
{
    switch (details) {
    case DETAIL_RECEIVER:
        return DETAIL_BLOCK;
    case DETAIL_BLOCK:
        return DETAIL_LINE;
    case DETAIL_ALL:
        return 0;
    default:
        return details ? DETAIL_ALL : DETAIL_RECEIVER;
    }
}

static enum screen_wish press(struct screen *screen, wint_t key)
{
    struct top_settings *settings = &screen->settings;
    if (key >= '1' && key < '1' + TOP_VIEW_COUNT)
        change_view(screen, key - '1');
    else if (key == '\t')
        change_view(screen, settings->view + 1);
    else if (key == 's')
        settings->order = (settings->order + 1) % TOP_ORDER_COUNT;
    else if (key == 'o' || key == 't' || key == 'n')
        settings->order = key == 'o' ? TOP_BY_OWN : key == 't' ? TOP_BY_TOTAL : TOP_BY_NAME;
    else if (key == '/')
        screen->is_typing = true;
    else if (key == ESCAPE)
        settings->filter[0] = '\0';
    else if (key == ' ' || key == 'p')
        screen->is_paused = !screen->is_paused && screen->shown;
    else if (key == '\f')
        clearok(curscr, true);
    else if (key == 'r' || key == 'd') {
        settings->details = key == 'd' ? next_details(settings->details) : settings->details;
        screen_show(screen, NULL);
        cJSON_Delete(screen->shown);
        screen->shown = NULL;
        screen->is_paused = false;
        return SCREEN_RESET;
    }
    return key == 'q' ? SCREEN_QUIT : SCREEN_CONTINUE;
}

static bool has_hung_up(void)
{
    struct pollfd input = {.fd = STDIN_FILENO};
    return poll(&input, 1, 0) > 0;
}

enum screen_wish screen_update(struct screen *screen)
{
    enum screen_wish wish = has_hung_up() ? SCREEN_QUIT : SCREEN_CONTINUE;
    wint_t key;
    for (int type; wish == SCREEN_CONTINUE && (type = get_wch(&key)) != ERR; screen->is_stale = true) {
        if (screen->is_typing)
            type_into_filter(screen, key, type == KEY_CODE_YES);
        else if (type == KEY_CODE_YES)
            press_special(screen, key);
        else
            wish = press(screen, key);
    }
    if (screen->waiting && !screen->is_paused) {
        cJSON_Delete(screen->shown);
        screen->shown = screen->waiting;
        screen->waiting = NULL;
    }
    if (screen->is_stale)
        draw(screen);
    screen->is_stale = false;
    return wish;
}
