/* Memory that was recorded from a real VM, played moment by moment. fixtures/README.md has the format. */
#pragma once

#include "cog/build.h"
#include "cog/walker.h"
#include "util/map.h"

/* Sparse words. Any other word in or next to a page that has one reads as 0, and all else is unmapped. */
struct recorded_memory {
    struct cog_memory memory;
    struct map words, pages;
};

void recorded_memory_init(struct recorded_memory *memory);
void recorded_memory_put(struct recorded_memory *memory, u64 address, u64 word);
void recorded_memory_free(struct recorded_memory *memory);

struct fixture {
    struct recorded_memory memory;
    struct cog_build build; /* with addresses as they were in the process */
    struct cog_target target;
    struct registers registers;
    char *text, *next_line;
};

/* It stands before the first moment. A file that is missing or malformed ends the program. */
struct fixture *fixture_open(const char *path);
void fixture_free(struct fixture *fixture);

/* Moves to the next moment, if there is one. */
bool fixture_advance(struct fixture *fixture);

struct cog_walker *fixture_new_walker(struct fixture *fixture);

/* All that a walk says, as text, so that two can be compared. */
char *describe_walk(const struct cog_frames *walked);
