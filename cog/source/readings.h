/* The ways in which the text so far can account for the first landmarks of an outline. Compilers differ in what they
 * inline and in which order, so the matcher offers every form, and the bytecodes rule out the others. */
#pragma once

#include "cog/source/outline.h"

/* A run of steps, by their rising `taken`. A zeroed one has no reading. */
struct cog_readings {
    u32 first, count;
    bool is_unreached; /* nothing runs the text here, so its landmarks may have been left out */
};

/* What the text says comes next. */
struct cog_expectation {
    enum cog_landmark landmark;
    u32 line;
    const char *selector; /* of a send */
    u32 argument_count;
    u32 block_node;
    enum cog_operation jump; /* of a branch, if it matters */
    bool stores_nil;
    const struct cog_readings *loop_head;
};

/* A reading is a chain of these. One that joins two chains takes no landmark. */
struct cog_step {
    u32 taken; /* how many landmarks, with this one */
    u32 previous, joined;
    u32 line, block_node;
    bool is_in_whole_reading;
};

struct cog_search {
    struct cog_outline *outline;
    ARRAY(struct cog_step) steps;
    size_t work;
    bool has_wide_selector;
};

struct cog_readings cog_search_start(struct cog_search *search, struct cog_outline *outline, const char *selector);

/* Counts a unit of work. Once it has returned false, no reading goes on. */
bool cog_search_may_go_on(struct cog_search *search);

struct cog_readings cog_expect(struct cog_search *search, struct cog_readings readings, struct cog_expectation next);
struct cog_readings cog_either(struct cog_search *search, struct cog_readings some, struct cog_readings others);

/* Ends the search. Each landmark gets the line on which all the whole readings agree, and the listing its block
 * numbers. */
enum cog_listing_fault cog_search_finish(struct cog_search *search, struct cog_readings whole,
                                         struct cog_listing *listing);
