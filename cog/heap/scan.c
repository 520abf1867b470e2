#include "cog/heap/scan.h"

#include "cog/x86_64.h"

enum {
    MAX_READ_BYTES = 256 * 1024,
    MAX_SEGMENTS = 16384,
    MAX_GAPS = 256 * 1024,
    MAX_REREADS = 3,
    BRIDGE_BYTES = 2 * WORD, /* ends each segment */
    SMALLEST_OBJECT = 2 * WORD,
    LARGEST_YOUNG_OBJECT = (1 << 19) + 2 * WORD,
};

struct segment_info {
    u64 start, size, unused[4];
};

enum outcome {
    DONE,
    MOVED,
    MALFORMED,
    INTERRUPTED,
};

struct pass {
    struct cog_scan *scan;
    struct cog_reader *reader;
    struct cog_epoch epoch;
    u64 *words;
};

static void note_gap(struct cog_scan *scan, u64 start, u64 end)
{
    if (scan->gaps.count < MAX_GAPS)
        ARRAY_PUSH(&scan->gaps, (struct cog_range){start, end});
    else
        scan->has_lost_gaps = true;
}

/* Visits the objects that begin in a copy of the range's first `size` bytes, and moves its start past them. */
static void visit_copy(struct cog_scan *scan, enum cog_space space, struct cog_range *range, const u64 *words, u64 size)
{
    u64 at = 0, base = range->start, room = range->end - base;
    while (at + SMALLEST_OBJECT <= size) {
        u64 header = words[at / WORD], slots = header_slots(header), prefix = 0;
        if (slots == OVERFLOW_SLOTS) {
            slots = overflow_slots(header);
            /* A slim bridge fills one or two words that a shortened young object has left. */
            if (slots <= 1 && space != COG_OLD_SPACE) {
                at += (slots + 1) * WORD;
                continue;
            }
            prefix = WORD;
            header = words[at / WORD + 1];
            if (header_slots(header) != OVERFLOW_SLOTS)
                break;
        }
        u64 bytes = prefix + WORD + (slots ? slots : 1) * WORD;
        if (!header || bytes > room - at)
            break;
        bool is_free = header_class_index(header) == CLASS_INDEX_FREE;
        const u64 *copy = bytes <= size - at ? &words[(at + prefix) / WORD + 1] : NULL;
        if (!is_free && !scan->visit(scan, space, (struct spur_object){base + at + prefix, header}, bytes, copy))
            break;
        if (is_free && space == COG_OLD_SPACE)
            note_gap(scan, base + at, base + at + bytes);
        else if (space == COG_OLD_SPACE && scan->forget_old_from)
            cog_signposts_note(&scan->signposts, (struct spur_object){base + at + prefix, header}, base + at, bytes);
        at += bytes;
    }
    range->start += at;
}

static bool has_moved(const struct pass *pass, enum cog_space space)
{
    struct cog_epoch now = cog_epoch_read(&pass->reader->vm);
    return space == COG_OLD_SPACE || space == COG_PERM_SPACE ? !cog_epoch_keeps_old_objects(&pass->epoch, &now)
                                                             : !cog_epoch_keeps_objects(&pass->epoch, &now);
}

/* Reads grow while objects are small, and shrink again after one that is skipped. */
static enum outcome scan_range(struct pass *pass, enum cog_space space, struct cog_range *range)
{
    struct cog_memory *memory = pass->reader->vm.memory;
    u64 wanted = space == COG_OLD_SPACE ? MEMORY_PAGE_SIZE : MAX_READ_BYTES;
    for (int rereads = 0; range->start + SMALLEST_OBJECT <= range->end;) {
        u64 start = range->start, size = range->end - start < wanted ? range->end - start : wanted;
        if (memory->read(memory, pass->words, size, start))
            visit_copy(pass->scan, space, range, pass->words, size);
        bool is_stuck = range->start == start;
        if ((is_stuck || size == MAX_READ_BYTES) && has_moved(pass, space))
            return MOVED;
        /* The VM may have been about to write this header. */
        rereads = is_stuck ? rereads + 1 : 0;
        if (rereads > MAX_REREADS)
            return MALFORMED;
        if (!pass->reader->may_go_on(pass->reader, is_stuck))
            return INTERRUPTED;
        wanted = range->start - start > 2 * size ? MEMORY_PAGE_SIZE : wanted < MAX_READ_BYTES ? 2 * wanted : wanted;
    }
    return DONE;
}

static bool is_plausible(struct cog_range range)
{
    return is_pointer(range.start) && range.end % WORD == 0 && range.start <= range.end && range.end >> 56 == 0;
}

static u64 size_of(struct cog_range range)
{
    return is_plausible(range) ? range.end - range.start : 0;
}

static bool is_known_segment(const struct cog_scan *scan, size_t likely_index, u64 start)
{
    for (size_t i = 0; i < scan->segments.count; i++) {
        if (scan->segments.items[(likely_index + i) % scan->segments.count] == start)
            return true;
    }
    return false;
}

/* The VM moves and shifts its table as it grows, so it counts only if it reads the same twice. */
static enum outcome add_new_segments(struct cog_scan *scan, const struct cog_vm *vm)
{
    u64 count = cog_vm_global(vm, COG_SEGMENT_COUNT);
    if (count == 0 || count > MAX_SEGMENTS)
        return MALFORMED;
    AUTO_FREE struct segment_info *table = xcalloc(2 * count, sizeof *table);
    for (int copy = 0; copy < 2; copy++) {
        if (!vm->memory->read(vm->memory, table + copy * count, count * sizeof *table, cog_vm_global(vm, COG_SEGMENTS)))
            return MALFORMED;
    }
    if (memcmp(table, table + count, count * sizeof *table) != 0)
        return MALFORMED;
    for (u64 i = 0, previous_end = 0; i < count; i++) {
        struct cog_range range = {table[i].start, table[i].start + table[i].size - BRIDGE_BYTES};
        if (!is_plausible(range) || range.start < previous_end)
            return MALFORMED;
        previous_end = range.end;
        if (is_known_segment(scan, i, range.start))
            continue;
        if (scan->segments.count == MAX_SEGMENTS)
            return MALFORMED;
        ARRAY_PUSH(&scan->segments, range.start);
        if (scan->segments.count == 1) {
            range.start = scan->kept_end > range.start && scan->kept_end <= range.end ? scan->kept_end : range.start;
            scan->signposts.run_end = range.start;
        }
        ARRAY_PUSH(&scan->pending, range);
    }
    return DONE;
}

static void forget_old(struct cog_scan *scan, const struct cog_vm *vm)
{
    if (!scan->knows_old || scan->is_damaged || !scan->segments.count)
        scan->signposts.sure_count = 0;
    scan->kept_end = cog_signposts_rewind(&scan->signposts, vm, scan->segments.count ? scan->segments.items[0] : 0);
    scan->knows_old = scan->knows_young = scan->has_lost_gaps = scan->is_damaged = false;
    scan->segments.count = scan->pending.count = scan->gaps.count = 0;
    for (int space = 0; space < COG_SPACE_COUNT; space++) {
        scan->damaged_bytes[space] = 0;
        if (space == COG_OLD_SPACE && scan->kept_end)
            scan->forget_old_from(scan, scan->kept_end);
        else if (space != COG_PERM_SPACE)
            scan->forget(scan, space);
    }
}

/* Free bytes that were not found lie in what was taken as unmoved. The VM may have used or gained some meanwhile. */
static bool has_found_all_free_bytes(const struct cog_scan *scan, const struct cog_vm *vm)
{
    u64 found = 0;
    ARRAY_FOREACH (gap, &scan->gaps)
        found += gap->end - gap->start;
    return found >= scan->free_old_bytes || found >= cog_vm_global(vm, COG_FREE_OLD_BYTES);
}

/* The VM sometimes joins a free chunk to the one before, which undoes a gap. So only a fault that a fresh scan meets
 * again is damage. Returns whether to go on past it. */
static bool accept_damage(struct cog_scan *scan)
{
    scan->is_damaged = scan->knows_old = scan->is_second_try;
    scan->is_second_try = true;
    return scan->is_damaged;
}

static enum outcome scan_pending(struct pass *pass)
{
    struct cog_scan *scan = pass->scan;
    for (; scan->pending.count; scan->pending.count--) {
        struct cog_range *range = &scan->pending.items[scan->pending.count - 1];
        enum outcome outcome = scan_range(pass, COG_OLD_SPACE, range);
        if (outcome != DONE && (outcome != MALFORMED || !accept_damage(scan)))
            return outcome;
        scan->damaged_bytes[COG_OLD_SPACE] += outcome == MALFORMED ? size_of(*range) : 0;
    }
    return DONE;
}

static enum outcome update_old(struct pass *pass)
{
    struct cog_scan *scan = pass->scan;
    u64 free_bytes = cog_vm_global(&pass->reader->vm, COG_FREE_OLD_BYTES);
    bool has_grown = free_bytes != scan->free_old_bytes;
    if (!scan->knows_old || !cog_epoch_keeps_old_objects(&scan->old_epoch, &pass->epoch) ||
        (has_grown && scan->has_lost_gaps)) {
        forget_old(scan, &pass->reader->vm);
        /* What holds the scan up may change while it runs. */
        scan->lost_young_tries /= 2;
        scan->knows_old = has_grown = true;
        scan->old_epoch = pass->epoch;
    }
    if (has_grown) {
        scan->free_old_bytes = free_bytes;
        ARRAY_FOREACH (gap, &scan->gaps)
            ARRAY_PUSH(&scan->pending, *gap);
        scan->gaps.count = 0;
        if (add_new_segments(scan, &pass->reader->vm) != DONE && !accept_damage(scan))
            return MALFORMED;
    }
    enum outcome outcome = scan_pending(pass);
    if (outcome != DONE || !scan->forget_old_from || has_moved(pass, COG_OLD_SPACE))
        return outcome;
    if (scan->kept_end && (scan->is_damaged || !has_found_all_free_bytes(scan, &pass->reader->vm))) {
        scan->knows_old = false;
        return MOVED;
    }
    scan->kept_end = 0;
    scan->signposts.sure_count = scan->signposts.all.count;
    return DONE;
}

/* Nothing there is ever collected or moved, so each object is visited once. */
static enum outcome update_perm(struct pass *pass)
{
    struct cog_scan *scan = pass->scan;
    struct cog_range range = {scan->perm_position, pass->epoch.perm_end};
    if (range.start == range.end)
        return DONE;
    range.start = range.start ? range.start : cog_vm_global(&pass->reader->vm, COG_PERM_START);
    enum outcome outcome = is_plausible(range) ? scan_range(pass, COG_PERM_SPACE, &range) : MALFORMED;
    scan->perm_position = range.start;
    scan->damaged_bytes[COG_PERM_SPACE] = outcome == MALFORMED ? size_of(range) : 0;
    /* An object that is moving there has its room before it has a header. */
    return outcome == MALFORMED && accept_damage(scan) ? DONE : outcome;
}

/* An allocation takes its room before it writes its header, and the VM may have lost its CPU in between. */
static void note_young_damage(struct cog_scan *scan, enum cog_space space, struct cog_range rest)
{
    scan->has_young_damage[space] = space != COG_EDEN || rest.end - rest.start > LARGEST_YOUNG_OBJECT;
    scan->damaged_bytes[space] = scan->has_young_damage[space] ? size_of(rest) : 0;
}

static enum outcome scan_young_range(struct pass *pass, enum cog_space space, struct cog_range *range)
{
    enum outcome outcome = is_plausible(*range) ? scan_range(pass, space, range) : MALFORMED;
    pass->scan->has_young_damage[space] = false;
    pass->scan->damaged_bytes[space] = 0;
    if (outcome != MALFORMED)
        return outcome;
    if (has_moved(pass, space))
        return MOVED;
    note_young_damage(pass->scan, space, *range);
    return DONE;
}

static enum outcome update_young(struct pass *pass, enum cog_reach reach)
{
    struct cog_scan *scan = pass->scan;
    const struct cog_vm *vm = &pass->reader->vm;
    struct cog_range eden = {scan->eden_position, cog_vm_global(vm, COG_EDEN_END)};
    if (!scan->knows_young || !cog_epoch_keeps_objects(&scan->epoch, &pass->epoch)) {
        scan->forget(scan, COG_PAST_SPACE);
        scan->forget(scan, COG_EDEN);
        scan->has_young_damage[COG_EDEN] = false;
        scan->epoch = pass->epoch;
        eden.start = cog_vm_global(vm, COG_EDEN_START);
        struct cog_range past = {pass->epoch.past_start, cog_vm_global(vm, COG_PAST_END)};
        enum outcome outcome = scan_young_range(pass, COG_PAST_SPACE, &past);
        scan->knows_young = outcome == DONE;
        if (outcome != DONE)
            return outcome;
    }
    enum outcome outcome = reach == COG_WITHOUT_EDEN ? DONE : scan_young_range(pass, COG_EDEN, &eden);
    scan->eden_position = eden.start;
    return outcome;
}

bool cog_scan_update(struct cog_scan *scan, struct cog_reader *reader, enum cog_reach reach)
{
    AUTO_FREE u64 *words = xreallocarray(NULL, MAX_READ_BYTES, 1);
    struct pass pass = {scan, reader, .words = words};
    while (cog_epoch_await(reader, &pass.epoch)) {
        if (update_old(&pass) != DONE || update_perm(&pass) != DONE)
            continue;
        bool has_young = reach != COG_WITHOUT_YOUNG && !has_moved(&pass, COG_EDEN) &&
                         update_young(&pass, reach) == DONE && !has_moved(&pass, COG_EDEN);
        if (!has_young && has_moved(&pass, COG_OLD_SPACE))
            continue;
        if (has_young || scan->may_lack_young) {
            scan->knows_young = has_young;
            scan->is_second_try = scan->is_damaged;
            return true;
        }
        scan->lost_young_tries++;
    }
    return false;
}

void cog_scan_copy(struct cog_scan *scan, struct cog_memory *memory, enum cog_space space, struct cog_range range)
{
    AUTO_FREE u64 *words = xreallocarray(NULL, MAX_READ_BYTES, 1);
    for (u64 start = 0; is_plausible(range) && range.start != start && size_of(range) >= SMALLEST_OBJECT;) {
        u64 size = size_of(range) < MAX_READ_BYTES ? size_of(range) : MAX_READ_BYTES;
        start = range.start;
        if (memory->read(memory, words, size, start))
            visit_copy(scan, space, &range, words, size);
    }
    if (size_of(range) >= SMALLEST_OBJECT)
        note_young_damage(scan, space, range);
}

bool cog_scan_is_damaged(const struct cog_scan *scan)
{
    return scan->is_damaged || scan->has_young_damage[COG_PAST_SPACE] || scan->has_young_damage[COG_EDEN];
}

u64 cog_scan_damaged_bytes(const struct cog_scan *scan)
{
    u64 bytes = 0;
    for (int space = 0; space < COG_SPACE_COUNT; space++)
        bytes += scan->damaged_bytes[space];
    return bytes;
}

void cog_scan_retry_damage(struct cog_scan *scan)
{
    scan->knows_old &= !cog_scan_is_damaged(scan);
}

void cog_scan_clear(struct cog_scan *scan)
{
    ARRAY_FREE(&scan->segments);
    ARRAY_FREE(&scan->pending);
    ARRAY_FREE(&scan->gaps);
    ARRAY_FREE(&scan->signposts.all);
}
