/* --detail, for every command that shows frames. */
#pragma once

#include "client/arguments.h"
#include "profile/detail.h"

extern const struct option_spec detail_options[];

/* Repeats add up, but `none` starts afresh. Gives 0 where the option is absent. */
int detail_option_parse(enum frame_detail *details, const struct arguments *arguments, struct error *error);
/* The same for a profile, which may count objects. */
int detail_option_parse_with_class(enum frame_detail *details, const struct arguments *arguments, struct error *error);

/* Adds nothing for 0, so that an older daemon still answers. */
void detail_add_to_query(enum frame_detail details, struct buffer *query);
