/* Rows hold the sum over the window. Each slice remembers what it added, and takes that away when it is dropped. */
#include "daemon/record/top_table.h"

#include "daemon/model/marker_frames.h"
#include "daemon/model/sample_counts.h"
#include "daemon/record/process_label.h"
#include "profile/detail.h"
#include "profile/summary.h"
#include "util/clock.h"
#include "util/map.h"

#include <stdio.h>

struct row {
    struct top_row shown; /* first, so that the two can be cast */
    enum top_view view;
    uint64_t key;
    uint64_t last_stack;      /* the last stack counted in its total, so that recursion counts once */
    struct top_amounts fresh; /* from the slice that is being added */
    uint64_t reading_ns;      /* the last reading that found one of its Processes, and how many it found */
    uint32_t in_reading;
};

struct contribution {
    struct row *row;
    struct top_amounts amounts;
};

struct slice {
    struct top_totals totals;
    ARRAY(struct contribution) contributions;
};

struct top_table {
    uint32_t window;
    uint64_t stacks_counted;
    size_t row_bytes, contribution_bytes;
    struct charge bytes;
    struct map rows[TOP_VIEW_COUNT];
    ARRAY(struct slice) slices; /* the oldest first; without a window, a single one with totals but no contributions */
};

struct top_table *top_table_new(uint32_t window, struct account *account)
{
    struct top_table *table = xcalloc(1, sizeof *table);
    table->window = window;
    table->bytes = (struct charge){account, RESOURCE_RECORDED_BYTES, 0};
    return table;
}

static void charge_growth(struct top_table *table)
{
    size_t bytes = table->row_bytes + table->contribution_bytes + ARRAY_BYTES(&table->slices);
    for (int view = 0; view < TOP_VIEW_COUNT; view++)
        bytes += map_bytes(&table->rows[view]);
    charge_set(&table->bytes, bytes);
}

/* A VM always gets its row, since one without is shown as having no samples. */
static bool has_room_for_row(const struct top_table *table, enum top_view view)
{
    bool has_room = view == TOP_VMS || account_has_room(table->bytes.account, RESOURCE_RECORDED_BYTES);
    return table->rows[view].count < (has_room ? TOP_MAX_ROWS : TOP_ASSURED_ROWS);
}

static size_t bytes_of(const struct row *row)
{
    return allocation_bytes(sizeof *row) + allocation_bytes(strlen(row->shown.name) + 1) +
           (row->shown.origin ? allocation_bytes(strlen(row->shown.origin) + 1) : 0);
}

static void free_row(struct row *row)
{
    free((char *)row->shown.name);
    free((char *)row->shown.origin);
    free(row);
}

void top_table_free(struct top_table *table)
{
    if (!table)
        return;
    for (int view = 0; view < TOP_VIEW_COUNT; view++) {
        MAP_FOREACH (entry, &table->rows[view])
            free_row(entry->pointer);
        map_free(&table->rows[view]);
    }
    ARRAY_FOREACH (slice, &table->slices)
        ARRAY_FREE(&slice->contributions);
    ARRAY_FREE(&table->slices);
    charge_set(&table->bytes, 0);
    free(table);
}

/* A hash says more than an origin, which a stack that is cut lacks. */
static const char *origin_as_key(const struct top_row *row)
{
    return row->origin && !row->process_id ? row->origin : "";
}

static bool is_same_row(const struct top_row *a, const struct top_row *b)
{
    return a->kind == b->kind && a->process_id == b->process_id && a->priority == b->priority &&
           strcmp(a->name, b->name) == 0 && strcmp(a->vm_id, b->vm_id) == 0 &&
           strcmp(origin_as_key(a), origin_as_key(b)) == 0;
}

/* Returns NULL if the row is absent, and then leaves `*key` at a free key for it. */
static struct row *find_row(const struct map *rows, const struct top_row *wanted, uint64_t *key)
{
    *key = hash_word(hash_text(hash_text(hash_text(wanted->kind, wanted->name), wanted->vm_id), origin_as_key(wanted)),
                     (uint64_t)wanted->process_id << 32 | wanted->priority);
    struct row *row;
    while ((row = map_get_pointer(rows, *key)) && !is_same_row(&row->shown, wanted))
        ++*key;
    return row;
}

static struct row *row_for(struct top_table *table, enum top_view view, const struct top_row *wanted)
{
    static const struct top_row other = {.name = TOP_OTHER_NAME, .kind = FRAME_MISSING};
    struct map *rows = &table->rows[view];
    uint64_t key;
    struct row *row = find_row(rows, wanted, &key);
    if (!row && !has_room_for_row(table, view)) {
        wanted = &other;
        row = find_row(rows, wanted, &key);
    }
    if (!row) {
        row = xmemdup(&(struct row){.shown = *wanted, .view = view, .key = key}, sizeof *row);
        row->shown.name = xstrdup(wanted->name);
        row->shown.origin = NULL;
        map_put_pointer(rows, key, row);
        table->row_bytes += bytes_of(row);
        charge_growth(table);
    }
    if (wanted->origin && !row->shown.origin) {
        table->row_bytes -= bytes_of(row);
        row->shown.origin = xstrdup(wanted->origin);
        table->row_bytes += bytes_of(row);
    }
    return row;
}

/* Several of a slice's frames can have one name, as do two pcs of one line. They then share a row. */
static const char *name_with(struct buffer *spelled, const struct profile_frame *frame, enum frame_detail details)
{
    if (details)
        detail_append_name(spelled, frame, details);
    return spelled->data ?: frame->name;
}

static struct row *method_row(struct top_table *table, const struct profile_frame *frame, enum frame_detail details)
{
    AUTO_BUFFER struct buffer spelled = {0};
    return row_for(table, TOP_METHODS,
                   &(struct top_row){.name = name_with(&spelled, frame, details), .kind = frame->kind});
}

static struct row *class_row(struct top_table *table, const struct profile_frame *frame, enum frame_detail details)
{
    AUTO_BUFFER struct buffer spelled = {0};
    const char *start = method_of_frame_name(name_with(&spelled, frame, details & DETAIL_RECEIVER));
    const char *end = strstr(start, ">>");
    AUTO_FREE char *name = xasprintf("%.*s", end ? (int)(end - start) : (int)strlen(start), start);
    return row_for(table, TOP_CLASSES, &(struct top_row){.name = name});
}

static void count_toward(const struct top_table *table, struct row *row, uint64_t weight, bool is_own)
{
    row->fresh.own += is_own ? weight : 0;
    row->fresh.total += row->last_stack == table->stacks_counted ? 0 : weight;
    row->last_stack = table->stacks_counted;
}

static bool is_marker(const struct profile_frame *frame)
{
    return (frame->kind == FRAME_VM || frame->kind == FRAME_GC) && frame->name[0] == '[';
}

/* The rows of one of the slice's frames, once they have been looked up. */
struct frame_rows {
    struct row *method, *class;
};

/* What a stack says about its Process. */
struct stack_facts {
    const char *origin;
    enum cog_process_state state; /* COG_STATE_COUNT if it does not say */
    bool is_gc;
};

static enum cog_process_state state_marked_by(const struct profile_frame *frame)
{
    enum cog_process_state state = 0;
    while (state < COG_STATE_COUNT && strcmp(frame->name, process_state_frame(state).frame->name) != 0)
        state++;
    return state;
}

static const struct profile_frame *innermost_frame(const struct profile *slice, uint32_t stack)
{
    return &slice->frames.items[slice->stacks.items[stack].frame];
}

static struct stack_facts count_stack(struct top_table *table, const struct profile *slice, struct frame_rows *known,
                                      uint32_t stack, uint64_t weight)
{
    struct stack_facts facts = {.state = COG_STATE_COUNT};
    if (stack != PROFILE_EMPTY_STACK)
        facts.state = state_marked_by(innermost_frame(slice, stack));
    /* The time of a wait goes to the method that waits, and not to the marker of the state. */
    if (facts.state != COG_STATE_COUNT && slice->stacks.items[stack].parent != PROFILE_EMPTY_STACK)
        stack = slice->stacks.items[stack].parent;

    const char *outermost[PROCESS_ORIGIN_DEPTH] = {0};
    bool has_method = false, has_class = false;
    table->stacks_counted++;
    for (uint32_t at = stack; at != PROFILE_EMPTY_STACK; at = slice->stacks.items[at].parent) {
        const struct profile_frame *frame = innermost_frame(slice, at);
        struct frame_rows *rows = &known[slice->stacks.items[at].frame];
        bool can_own = frame->kind == FRAME_SMALLTALK || is_marker(frame);
        facts.is_gc |= frame->kind == FRAME_GC;
        memmove(outermost + 1, outermost, sizeof outermost - sizeof *outermost);
        outermost[0] = frame->name;
        if (can_own || frame->kind == FRAME_MISSING) {
            rows->method = rows->method ? rows->method : method_row(table, frame, slice->details);
            count_toward(table, rows->method, weight, can_own && !has_method);
            has_method |= can_own;
        }
        if (frame->kind == FRAME_SMALLTALK) {
            rows->class = rows->class ? rows->class : class_row(table, frame, slice->details);
            count_toward(table, rows->class, weight, !has_class);
            has_class = true;
        }
    }
    if (!has_method && stack != PROFILE_EMPTY_STACK)
        count_toward(table, method_row(table, innermost_frame(slice, stack), slice->details), weight, true);
    facts.origin = process_origin(outermost);
    return facts;
}

static void add_amounts(struct top_amounts *sum, const struct top_amounts *added)
{
    sum->own += added->own;
    sum->total += added->total;
    sum->gc += added->gc;
    for (int state = 0; state < COG_STATE_COUNT; state++)
        sum->by_state[state] += added->by_state[state];
}

/* The rows of one of the slice's tracks, once they have been looked up. */
struct track_rows {
    struct row *vm, *process;
    const char *origin; /* for which `process` holds */
};

static void find_track_rows(struct top_table *table, struct track_rows *rows, const struct profile_track *track,
                            const char *origin)
{
    bool has_name = track->process_name && *track->process_name;
    origin = has_name || !track->priority ? NULL : origin;
    if (rows->process && rows->origin == origin)
        return;
    struct top_row wanted = {.name = "", .pid = track->pid};
    snprintf(wanted.vm_id, sizeof wanted.vm_id, "%s", track->vm_id ? track->vm_id : "");
    rows->vm = row_for(table, TOP_VMS, &wanted);

    wanted.is_thread = !track->priority && !has_name;
    wanted.name = (wanted.is_thread ? track->thread_name : track->process_name) ?: "";
    wanted.process_id = track->process_id;
    wanted.priority = track->priority;
    wanted.origin = rows->origin = origin;
    rows->process = row_for(table, TOP_PROCESSES, &wanted);
}

/* The samples of one reading come one after another, and have the same time. */
static void count_in_reading(struct row *row, uint64_t time_ns)
{
    row->in_reading = row->reading_ns == time_ns ? row->in_reading + 1 : 1;
    row->reading_ns = time_ns;
    row->shown.at_once = later_of(row->shown.at_once, row->in_reading);
}

/* Returns the weight of the samples that were taken in the collector. */
static uint64_t count_samples(struct top_table *table, const struct profile *slice)
{
    AUTO_FREE uint64_t *weights = xcalloc(slice->stacks.count, sizeof *weights);
    AUTO_FREE struct stack_facts *by_stack = xcalloc(slice->stacks.count, sizeof *by_stack);
    AUTO_FREE struct frame_rows *known = xcalloc(slice->frames.count + 1, sizeof *known);
    AUTO_FREE struct track_rows *by_track = xcalloc(slice->tracks.count + 1, sizeof *by_track);
    ARRAY_FOREACH (sample, &slice->samples)
        weights[sample->stack] += sample->weight;
    for (uint32_t stack = 0; stack < slice->stacks.count; stack++) {
        if (weights[stack])
            by_stack[stack] = count_stack(table, slice, known, stack, weights[stack]);
    }

    uint64_t all_gc = 0;
    ARRAY_FOREACH (sample, &slice->samples) {
        const struct stack_facts *facts = &by_stack[sample->stack];
        struct track_rows *rows = &by_track[sample->track];
        if (!sample->weight)
            continue;
        find_track_rows(table, rows, &slice->tracks.items[sample->track], facts->origin);
        uint64_t gc = facts->is_gc ? sample->weight : 0;
        struct top_amounts amounts = {.own = sample->weight - gc, .total = sample->weight, .gc = gc};
        if (!rows->process->fresh.total)
            rows->process->shown.at_once = 0;
        if (facts->state != COG_STATE_COUNT)
            amounts.by_state[facts->state] = sample->weight;
        if (facts->state != COG_STATE_COUNT && facts->state != COG_RUNNING)
            count_in_reading(rows->process, sample->time_ns);
        add_amounts(&rows->vm->fresh, &amounts);
        add_amounts(&rows->process->fresh, &amounts);
        all_gc += gc;
    }
    return all_gc;
}

static void drop_oldest_slice(struct top_table *table)
{
    struct slice *oldest = &table->slices.items[0];
    ARRAY_FOREACH (contribution, &oldest->contributions) {
        struct top_amounts *amounts = &contribution->row->shown.amounts;
        amounts->own -= contribution->amounts.own;
        amounts->total -= contribution->amounts.total;
        amounts->gc -= contribution->amounts.gc;
        for (int state = 0; state < COG_STATE_COUNT; state++)
            amounts->by_state[state] -= contribution->amounts.by_state[state];
        if (amounts->total == 0) {
            map_put_pointer(&table->rows[contribution->row->view], contribution->row->key, NULL);
            table->row_bytes -= bytes_of(contribution->row);
            free_row(contribution->row);
        }
    }
    table->contribution_bytes -= ARRAY_BYTES(&oldest->contributions);
    ARRAY_FREE(&oldest->contributions);
    ARRAY_REMOVE(&table->slices, 0);
}

static void add_totals(struct top_totals *sum, const struct top_totals *added)
{
    sum->covered_ns += added->covered_ns;
    sum->gc += added->gc;
    sum->weight += added->weight;
    sum->counts.taken += added->counts.taken;
    sum->counts.lost += added->counts.lost;
    sum->counts.incomplete += added->counts.incomplete;
    sum->counts.truncated += added->counts.truncated;
}

void top_table_skip_slice(struct top_table *table)
{
    if (table->window && table->slices.count == table->window)
        drop_oldest_slice(table);
    if (table->window || table->slices.count == 0)
        ARRAY_PUSH(&table->slices, (struct slice){0});
    charge_growth(table);
}

void top_table_add_slice(struct top_table *table, const struct profile *profile, uint64_t length_ns)
{
    top_table_skip_slice(table);
    struct slice *slice = &table->slices.items[table->slices.count - 1];
    add_totals(&slice->totals, &(struct top_totals){length_ns, sample_counts_of(profile), count_samples(table, profile),
                                                    profile_summarize(profile).total});

    for (int view = 0; view < TOP_VIEW_COUNT; view++) {
        MAP_FOREACH (entry, &table->rows[view]) {
            struct row *row = entry->pointer;
            if (table->window && row->fresh.total)
                ARRAY_PUSH(&slice->contributions, (struct contribution){row, row->fresh});
            add_amounts(&row->shown.amounts, &row->fresh);
            row->fresh = (struct top_amounts){0};
        }
    }
    table->contribution_bytes += ARRAY_BYTES(&slice->contributions);
    charge_growth(table);
}

struct top_totals top_table_totals(const struct top_table *table)
{
    struct top_totals sum = {0};
    ARRAY_FOREACH (slice, &table->slices)
        add_totals(&sum, &slice->totals);
    return sum;
}

static int falling(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

static int by_total(const void *left, const void *right)
{
    const struct top_row *a = *(const struct top_row *const *)left, *b = *(const struct top_row *const *)right;
    int order = falling(a->amounts.total, b->amounts.total);
    return order ? order : strcmp(a->name, b->name);
}

static int by_own(const void *left, const void *right)
{
    const struct top_row *a = *(const struct top_row *const *)left, *b = *(const struct top_row *const *)right;
    int order = falling(a->amounts.own, b->amounts.own);
    return order ? order : by_total(left, right);
}

size_t top_table_row_count(const struct top_table *table, enum top_view view)
{
    return table->rows[view].count;
}

const struct top_row **top_table_rows(const struct top_table *table, enum top_view view, size_t limit, size_t *count)
{
    const size_t item_size = sizeof(const struct top_row *);
    const struct top_row **rows = xcalloc(table->rows[view].count + 1, item_size);
    *count = 0;
    MAP_FOREACH (entry, &table->rows[view])
        rows[(*count)++] = entry->pointer;

    qsort(rows, *count, item_size, by_total);
    if (*count > limit) {
        /* Keep the top `limit` rows by own time, and of the others those that are in the top `limit` by total time. */
        const struct top_row *last_by_total = rows[limit - 1];
        qsort(rows, *count, item_size, by_own);
        size_t kept = limit;
        for (size_t i = limit; i < *count && kept < 2 * limit; i++) {
            if (by_total(&rows[i], &last_by_total) <= 0)
                rows[kept++] = rows[i];
        }
        *count = kept;
    }
    qsort(rows, *count, item_size, by_own);
    return rows;
}
