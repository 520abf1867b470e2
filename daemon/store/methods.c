#include "daemon/store/methods.h"

#include "daemon/store/stable_hash.h"
#include "util/clock.h"
#include "util/map.h"

#include <sys/param.h>

enum {
    /* Listings that are held count against their user's share of memory, which the ones to come need too. */
    MAX_WAITING_TEXT_BYTES = 512 << 10,
    /* Of the segments that have ended. Only a stalled disk lets them pile up. */
    MAX_ENDED_METHODS = 1 << 16,
    /* Each turn sorts the texts that wait and compresses a batch anew, so one comes only after this many samples. */
    MAX_SAMPLES_BETWEEN_TURNS = 6000,
};

/* Longer than samples wait for a full disk. */
#define PATIENCE_NS (150 * NS_PER_S)

struct method {
    struct method_source *source; /* while something of it is still to be stored */
    uint64_t id, name_hash, uses, samples;
    uint64_t serial; /* of a frame that has its name */
    struct method_progress progress;
};

struct segment_methods {
    uint64_t serial;
    uint32_t uid;
    int64_t row, open_batch;
    uint64_t samples, next_turn; /* in samples */
    uint64_t ended_ns;           /* monotonic */
    bool is_lost;                /* nothing more of it can be stored */
    struct map number_by_key;
    ARRAY(struct method) all;
    ARRAY(uint32_t) waiting; /* the numbers of those with a source */
};

struct method_queue {
    pthread_mutex_t *lock;
    ARRAY(struct segment_methods *) segments;
    size_t ended_methods;
};

static struct method *method_of(const struct segment_methods *methods, uint32_t number)
{
    return &methods->all.items[number - 1];
}

struct method_queue *method_queue_new(pthread_mutex_t *lock)
{
    return xmemdup(&(struct method_queue){.lock = lock}, sizeof(struct method_queue));
}

static void lose(struct method_queue *queue, struct segment_methods *methods)
{
    ARRAY_FOREACH (number, &methods->waiting) {
        method_source_release(method_of(methods, *number)->source);
        method_of(methods, *number)->source = NULL;
    }
    ARRAY_FREE(&methods->waiting);
    methods->is_lost = true;
    if (methods->ended_ns) {
        queue->ended_methods -= methods->all.count;
        ARRAY_FREE(&methods->all);
    }
}

static void free_methods(struct method_queue *queue, struct segment_methods *methods)
{
    lose(queue, methods);
    map_free(&methods->number_by_key);
    ARRAY_FREE(&methods->all);
    free(methods);
}

void method_queue_free(struct method_queue *queue)
{
    ARRAY_FOREACH (methods, &queue->segments)
        free_methods(queue, *methods);
    ARRAY_FREE(&queue->segments);
    free(queue);
}

struct segment_methods *methods_begin(struct method_queue *queue, uint64_t serial, uint32_t uid)
{
    struct segment_methods *methods = xcalloc(1, sizeof *methods);
    *methods = (struct segment_methods){.serial = serial, .uid = uid};
    ARRAY_PUSH(&queue->segments, methods);
    return methods;
}

/* A text is found by its method's name, and a method keeps its id when its class is renamed. */
static uint32_t number_for(struct segment_methods *methods, const struct profile_frame *frame)
{
    uint64_t name_hash = stable_hash_of_method(frame->name), key = frame->method;
    for (uint32_t number; (number = map_get(&methods->number_by_key, key)); key = hash_word(key, name_hash)) {
        if (method_of(methods, number)->id == frame->method && method_of(methods, number)->name_hash == name_hash)
            return number;
    }
    ARRAY_PUSH(&methods->all, (struct method){.id = frame->method, .name_hash = name_hash});
    map_put(&methods->number_by_key, key, methods->all.count);
    return methods->all.count;
}

uint32_t methods_number(struct segment_methods *methods, const struct sample *sample, const struct sample_frame *frame,
                        uint64_t weight)
{
    uint32_t number = map_get(&methods->number_by_key, frame->frame->method);
    if (!number || method_of(methods, number)->id != frame->frame->method ||
        method_of(methods, number)->serial != frame->serial)
        number = number_for(methods, frame->frame);
    struct method *method = method_of(methods, number);
    method->serial = frame->serial;
    method->samples += weight;
    methods->samples += weight;
    /* A listing may have failed for a reason that passes, or have been let go. It is asked for ever more rarely. */
    bool is_due = __builtin_popcountll(++method->uses) == 1;
    if (is_due && !method->source && !method->progress.has_text && !methods->is_lost &&
        (method->source = sources_want(sample->sources, frame->code)))
        ARRAY_PUSH(&methods->waiting, number);
    return number;
}

size_t methods_memory(const struct segment_methods *methods)
{
    return methods->all.count * sizeof(struct method) + map_bytes(&methods->number_by_key);
}

void methods_end(struct method_queue *queue, struct segment_methods *methods)
{
    methods->ended_ns = monotonic_ns();
    map_free(&methods->number_by_key);
    queue->ended_methods += methods->all.count;
    if (!methods->waiting.count || queue->ended_methods > MAX_ENDED_METHODS)
        lose(queue, methods);
}

void methods_set_row(struct method_queue *queue, uint64_t serial, int64_t row)
{
    ARRAY_FOREACH (methods, &queue->segments) {
        if ((*methods)->serial != serial)
            continue;
        (*methods)->row = row;
        if (!row)
            lose(queue, *methods);
    }
}

void methods_forget_rows(struct method_queue *queue)
{
    ARRAY_FOREACH (methods, &queue->segments) {
        if ((*methods)->row)
            lose(queue, *methods);
    }
}

void methods_await(struct method_queue *queue, uint32_t uid, uint64_t deadline_ns)
{
    ARRAY(struct method_source *) unread = {0};
    pthread_mutex_lock(queue->lock);
    ARRAY_FOREACH (methods, &queue->segments) {
        ARRAY_FOREACH (number, &(*methods)->waiting) {
            struct method_source *source = method_of(*methods, *number)->source;
            if ((uid == ALL_USERS || uid == (*methods)->uid) && !method_source_listing(source))
                ARRAY_PUSH(&unread, method_source_hold(source));
        }
    }
    pthread_mutex_unlock(queue->lock);
    sources_await(unread.items, unread.count, deadline_ns);
    ARRAY_FOREACH (source, &unread)
        method_source_release(*source);
    ARRAY_FREE(&unread);
}

bool methods_are_awaited(struct method_queue *queue)
{
    bool are_awaited = false;
    pthread_mutex_lock(queue->lock);
    ARRAY_FOREACH (methods, &queue->segments) {
        ARRAY_FOREACH (number, &(*methods)->waiting)
            are_awaited |= (*methods)->ended_ns || !method_of(*methods, *number)->progress.has_record;
    }
    pthread_mutex_unlock(queue->lock);
    return are_awaited;
}

struct method_source *methods_find(struct method_queue *queue, int64_t row, uint32_t number)
{
    struct method_source *found = NULL;
    pthread_mutex_lock(queue->lock);
    ARRAY_FOREACH (methods, &queue->segments) {
        if ((*methods)->row == row && number - 1 < (*methods)->all.count && !found)
            found = method_source_hold(method_of(*methods, number)->source);
    }
    pthread_mutex_unlock(queue->lock);
    return found;
}

static bool has_turn(const struct segment_methods *methods)
{
    bool is_due = methods->ended_ns || methods->samples >= methods->next_turn;
    ARRAY_FOREACH (number, &methods->waiting) {
        const struct method *method = method_of(methods, *number);
        bool has_lines = method->progress.has_record && method->progress.fault == COG_LISTED;
        is_due = is_due || (!has_lines && method_source_listing(method->source));
    }
    return is_due && methods->row;
}

static struct segment_work work_for(struct segment_methods *methods)
{
    struct segment_work work = {methods, methods->row, methods->open_batch, methods->uid, .samples = methods->samples};
    ARRAY_FOREACH (number, &methods->waiting) {
        const struct method *method = method_of(methods, *number);
        if (method_source_listing(method->source))
            ARRAY_PUSH(&work.read, (struct read_method){*number, method->name_hash, method->samples,
                                                        method_source_hold(method->source), method->progress, 0});
    }
    work.has_ended = methods->ended_ns;
    work.is_last_chance = work.has_ended && work.read.count == methods->waiting.count;
    return work;
}

struct methods_work methods_take(struct method_queue *queue)
{
    struct methods_work work = {0};
    uint64_t now_ns = monotonic_ns();
    size_t kept = 0;
    pthread_mutex_lock(queue->lock);
    ARRAY_FOREACH (each, &queue->segments) {
        struct segment_methods *methods = *each;
        if (methods->ended_ns && (!methods->waiting.count || now_ns > methods->ended_ns + PATIENCE_NS)) {
            free_methods(queue, methods);
            continue;
        }
        queue->segments.items[kept++] = methods;
        struct segment_work segment = has_turn(methods) ? work_for(methods) : (struct segment_work){0};
        if (segment.read.count)
            ARRAY_PUSH(&work.segments, segment);
    }
    queue->segments.count = kept;
    pthread_mutex_unlock(queue->lock);
    return work;
}

/* The writer has left the methods in the order in which their texts are due. */
static void keep_progress(struct segment_methods *methods, const struct segment_work *work)
{
    methods->open_batch = work->open_batch;
    methods->next_turn = work->is_unfinished ? 0 : work->samples + MIN(work->samples / 2, MAX_SAMPLES_BETWEEN_TURNS);
    size_t text_bytes = 0, kept = 0;
    ARRAY_FOREACH (read, &work->read) {
        struct method *method = method_of(methods, read->number);
        method->progress = read->progress;
        const struct cog_listing *listing = method_source_listing(method->source);
        bool may_get_text = listing->text && !read->progress.has_text && !work->is_last_chance &&
                            (text_bytes += cog_listing_bytes(listing)) <= MAX_WAITING_TEXT_BYTES;
        if (!may_get_text && !(work->is_unfinished && !read->progress.has_text)) {
            method_source_release(method->source);
            method->source = NULL;
        }
    }
    ARRAY_FOREACH (number, &methods->waiting) {
        if (method_of(methods, *number)->source)
            methods->waiting.items[kept++] = *number;
    }
    methods->waiting.count = kept;
}

void methods_finish(struct method_queue *queue, struct methods_work *work, bool is_committed)
{
    pthread_mutex_lock(queue->lock);
    ARRAY_FOREACH (segment, &work->segments) {
        if (is_committed && !segment->row)
            lose(queue, segment->methods);
        else if (is_committed && !segment->methods->is_lost)
            keep_progress(segment->methods, segment);
    }
    pthread_mutex_unlock(queue->lock);
    ARRAY_FOREACH (segment, &work->segments) {
        ARRAY_FOREACH (read, &segment->read)
            method_source_release(read->source);
        ARRAY_FREE(&segment->read);
    }
    ARRAY_FREE(&work->segments);
}
