/* The live table on a terminal. */
#pragma once

#include "client/top/rows.h"

struct screen;

enum screen_wish {
    SCREEN_CONTINUE,
    SCREEN_RESET, /* start counting afresh */
    SCREEN_QUIT,
};

/* NULL where there is no terminal that can do it. */
struct screen *screen_open(const struct top_settings *settings);
void screen_close(struct screen *screen);

/* Takes the table over. While the screen is paused it is kept for later. */
void screen_show(struct screen *screen, cJSON *table);

/* Marks the table as old, until the next one comes. */
void screen_note_silence(struct screen *screen);

/* Handles the keys that wait and a change of size, and draws what changed. */
enum screen_wish screen_update(struct screen *screen);

enum top_view screen_view(const struct screen *screen);
enum frame_detail screen_details(const struct screen *screen);

/* Someone is looking at a table, or typing, and would not want it taken away. */
bool screen_is_held(const struct screen *screen);
