#include "daemon/model/process_ids.h"

#include "util/frame_names.h"

#include <zlib.h>

enum {
    /* Eight digits, and so above every identity hash. */
    FIRST_MADE_ID = 10000000,
    MADE_IDS = 90000000,
    MAX_ORIGIN_FRAMES = 3,
};

struct matching {
    const struct dump *dump;
    struct known_process *earlier, *now; /* one of `now` has the id 0 until it is matched */
    size_t earlier_count;
    bool *is_taken; /* for each earlier one */
    bool is_latest; /* dumps that overlap may end in either order */
};

static const char *outer_frame(const struct dump *dump, const struct dumped_process *process, uint32_t from_root)
{
    uint32_t root = process->first_frame + process->native_count + process->smalltalk_count - 1;
    return dump->names.texts.items[dump->frames.items[root - from_root]];
}

static uint32_t add_text(uint32_t sum, const char *text)
{
    return crc32(sum, (const Bytef *)text, strlen(text) + 1);
}

/* Its name, and its frames from the root to the block that it was forked with. This sum is the same in every run of the
 * daemon. */
static uint32_t origin_of(const struct dump *dump, const struct dumped_process *process)
{
    uint32_t sum = add_text(0, dump->names.texts.items[process->name]);
    for (uint32_t i = 0; i < MAX_ORIGIN_FRAMES && i < process->smalltalk_count; i++) {
        const char *frame = outer_frame(dump, process, i);
        sum = add_text(sum, frame);
        bool is_block = strncmp(frame, BLOCK_PREFIX, strlen(BLOCK_PREFIX)) == 0;
        if (i ? is_block : !strstr(frame, ">>newProcess"))
            break;
    }
    return sum;
}

static struct known_process describe(const struct dump *dump, const struct dumped_process *process,
                                     const uint64_t *name_hashes)
{
    uint64_t name = name_hashes[process->name], origin = hash_word(name, origin_of(dump, process));
    uint64_t stack = hash_word(name, process->priority);
    for (uint32_t i = 0; i < process->smalltalk_count; i++)
        stack = hash_word(stack, name_hashes[dump->frames.items[process->first_frame + process->native_count + i]]);
    return (struct known_process){
        .clues = {[CLUE_PLACE] = process->oop ? cog_place_of(&dump->eras, process->oop) : 0,
                  [CLUE_HASH] = process->hash,
                  [CLUE_STACK] = stack,
                  [CLUE_ORIGIN_AND_PRIORITY] = hash_word(origin, process->priority),
                  [CLUE_ORIGIN] = origin,
                  [CLUE_NAME] = *dump->names.texts.items[process->name] ? name : 0},
        .era = process->oop ? cog_era_of(&dump->eras, process->oop) : 0,
        .is_old = process->oop >= dump->eras.old_space_start,
    };
}

/* A Process never loses its hash, and one that cannot have moved is at its place or gone. */
static bool may_be_inferred(const struct matching *matching, const struct known_process *earlier)
{
    return !earlier->clues[CLUE_HASH] && !cog_eras_include(&matching->dump->eras, earlier->era);
}

/* What is in eden was made after the last scavenge, and what is old stays so. */
static bool may_have_been(const struct matching *matching, size_t index, bool was_old)
{
    uint64_t oop = matching->dump->processes.items[index].oop;
    bool is_old = matching->now[index].is_old || !oop;
    return is_old || !matching->is_latest || (!was_old && oop < matching->dump->eden_start);
}

/* Among those with equal clues, the first is taken for the first. Compaction keeps that order. */
static void match_by(struct matching *matching, enum process_clue clue, bool was_old)
{
    struct map first = {0};
    AUTO_FREE size_t *next = xcalloc(matching->earlier_count + 1, sizeof *next);
    for (size_t i = matching->earlier_count; i-- > 0;) {
        const struct known_process *earlier = &matching->earlier[i];
        if (!matching->is_taken[i] && earlier->clues[clue] && earlier->is_old == was_old &&
            (clue <= CLUE_HASH || may_be_inferred(matching, earlier)))
            next[i] = map_put(&first, earlier->clues[clue], i + 1);
    }
    for (size_t i = 0; first.count && i < matching->dump->processes.count; i++) {
        struct known_process *now = &matching->now[i];
        bool is_open = !now->id && now->clues[clue] && (clue == CLUE_PLACE || may_have_been(matching, i, was_old));
        size_t number = is_open ? map_get(&first, now->clues[clue]) : 0;
        if (!number)
            continue;
        map_put(&first, now->clues[clue], next[number - 1]);
        matching->is_taken[number - 1] = true;
        now->id = matching->earlier[number - 1].id;
        now->is_inferred = matching->earlier[number - 1].is_inferred || clue > CLUE_HASH || next[number - 1];
    }
    map_free(&first);
}

/* A made id follows from what the Process looks like, so that a daemon's first dump of a VM gives the ids that another
 * daemon's first dump gave. */
static void give_new_ids(const struct matching *matching, uint32_t earlier_dumps)
{
    const struct dump *dump = matching->dump;
    struct map used = {0}, tries = {0};
    for (size_t i = 0; i < matching->earlier_count; i++)
        map_put(&used, matching->earlier[i].id, true);
    for (size_t i = 0; i < dump->processes.count; i++) {
        const struct dumped_process *process = &dump->processes.items[i];
        if (matching->now[i].id)
            continue;
        uint32_t id = process->hash, origin = origin_of(dump, process);
        uint64_t look = (uint64_t)process->priority << 32 | origin;
        while (!id || map_get(&used, id)) {
            uint32_t salt[] = {process->priority, earlier_dumps, map_get(&tries, look)};
            map_put(&tries, look, salt[2] + 1);
            id = FIRST_MADE_ID + crc32(origin, (const Bytef *)salt, sizeof salt) % MADE_IDS;
        }
        map_put(&used, id, true);
        matching->now[i].id = id;
    }
    map_free(&used);
    map_free(&tries);
}

void process_ids_assign(struct process_ids *ids, struct dump *dump)
{
    AUTO_FREE uint64_t *name_hashes = xcalloc(dump->names.texts.count + 1, sizeof *name_hashes);
    for (size_t i = 0; i < dump->names.texts.count; i++)
        name_hashes[i] = hash_text(0, dump->names.texts.items[i]);
    struct process_ids later = {.collections = dump->collections, .dumps = ids->dumps + 1};
    ARRAY_FOREACH (process, &dump->processes)
        ARRAY_PUSH(&later.known, describe(dump, process, name_hashes));

    AUTO_FREE bool *is_taken = xcalloc(ids->known.count + 1, sizeof *is_taken);
    struct matching matching = {
        dump, ids->known.items, later.known.items, ids->known.count, is_taken, dump->collections >= ids->collections};
    for (enum process_clue clue = 0; clue < CLUE_COUNT; clue++) {
        match_by(&matching, clue, true);
        match_by(&matching, clue, false);
    }
    give_new_ids(&matching, ids->dumps);
    for (size_t i = 0; i < later.known.count; i++) {
        dump->processes.items[i].id = later.known.items[i].id;
        dump->processes.items[i].is_id_inferred = later.known.items[i].is_inferred;
    }

    /* Those that this dump lacks may be in the next. */
    bool is_partial = dump_may_lack_more(dump) || dump->left_out.alive || dump->left_out.maybe_alive;
    for (size_t i = 0; is_partial && i < ids->known.count && later.known.count < COG_MAX_PROCESSES; i++) {
        if (!is_taken[i])
            ARRAY_PUSH(&later.known, ids->known.items[i]);
    }
    process_ids_clear(matching.is_latest ? ids : &later);
    if (matching.is_latest)
        *ids = later;
}

void process_ids_clear(struct process_ids *ids)
{
    ARRAY_FREE(&ids->known);
}
