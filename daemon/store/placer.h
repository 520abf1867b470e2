/* Gives the frames of a query their lines and their blocks' numbers, and its profile the texts of their methods. */
#pragma once

#include "daemon/store/line_table.h"
#include "daemon/store/text_table.h"
#include "profile/profile.h"
#include "util/log.h"

struct store;

struct wanted_text {
    uint64_t method; /* in the profile */
    uint64_t key;
    int64_t segment;
    uint32_t uid, number, tag;
    struct text_place place;
};

/* Start with a zeroed placer, and set `profile`, whose `details` say what the frames keep. */
struct placer {
    struct profile *profile;
    bool has_damage;

    int64_t segment;
    uint32_t uid;
    bool is_segment_damaged;
    struct line_records records;
    struct map owner_by_method; /* by a method's id in the profile: its uid + 1 */
    ARRAY(struct wanted_text) texts;
};

/* Frees the rows. */
void placer_begin_segment(struct placer *placer, int64_t segment, uint32_t uid, struct line_rows *rows);

/* `frame` is as the decoder gives it. */
void placer_place(struct placer *placer, struct profile_frame *frame);

int placer_add_texts(struct placer *placer, struct store *store, uint64_t *generation, struct error *error);
void placer_free(struct placer *placer);
