/* Reads the state and the stack of every Smalltalk Process of a running VM.
 *
 * Each Process is read whole at one moment, and again if the VM spoiled that. The moments of two Processes may differ.
 * An old Process keeps its address, so it is retried alone; the young ones must all be read between two scavenges. */
#pragma once

#include "cog/heap/page_cache.h"
#include "cog/heap/process_finder.h"
#include "cog/heap/sites.h"
#include "cog/heap/waits.h"
#include "cog/walker.h"
#include "util/text_table.h"

enum {
    COG_MAX_PROCESSES = 20000,
    COG_MAX_PROCESS_FRAMES = 1 << 20,     /* of all Processes together */
    COG_MAX_PROCESS_NAME_BYTES = 4 << 20, /* of all different frame and Process names */
};

/* History keeps these numbers: add only at the end. */
enum cog_process_state {
    COG_RUNNING,
    COG_RUNNABLE,
    COG_WAITING,
    COG_SUSPENDED,
    COG_STATE_COUNT,
};

#define COG_NO_NAME UINT32_MAX
#define COG_UNKNOWN_SWITCHES UINT64_MAX

struct cog_process {
    u64 oop;
    u32 name, hash, priority; /* the name is an index into `names`, or COG_NO_NAME */
    enum cog_process_state state;
    /* The running Process has no frames here. Another one that could not be read has COG_END_UNSETTLED. */
    enum cog_end end;
    u32 first_frame, frame_count;
    u32 round;              /* the last refresh in which all this was seen to hold */
    struct cog_locks locks; /* zeroed unless they are wanted */
    /* cog/heap/lock_holders.h and deadlocks.h fill these in. */
    u32 holder; /* of what it waits for: 1 more than an index into the reading, or 0 */
    bool is_deadlocked;
};

/* Why a reading is not all that there is. */
enum cog_lack {
    COG_LACKS_CALM = 1 << 0,  /* objects moved at every try, or the reader gave up */
    COG_LACKS_SENSE = 1 << 1, /* a part of the heap is damaged */
    COG_LACKS_COUNT = 1 << 2, /* the heap was not all walked, so `left_out` may be too low */
    COG_PAST_PROCESS_LIMIT = 1 << 3,
    COG_PAST_OBJECT_LIMIT = 1 << 4,
    COG_PAST_FRAME_LIMIT = 1 << 5,
    COG_PAST_NAME_LIMIT = 1 << 6,

    COG_LACKS_SOME = COG_LACKS_CALM | COG_LACKS_SENSE,
    COG_PAST_A_LIMIT = COG_PAST_PROCESS_LIMIT | COG_PAST_OBJECT_LIMIT | COG_PAST_FRAME_LIMIT | COG_PAST_NAME_LIMIT,
};

struct cog_process_frame {
    u32 name; /* an index into `names`; COG_NO_NAME for a method that has none */
    u32 site; /* a number in `sites`, or COG_NO_SITE */
};

struct cog_reading {
    ARRAY(struct cog_process) all;
    ARRAY(struct cog_process_frame) frames; /* innermost first */
    u64 switches;                      /* the VM's count of Process switches when the running one was seen to be so */
    struct cog_process_count left_out; /* found in the heap, but not in `all` */
    struct cog_epoch epoch;            /* in which the Processes had these addresses */
    u32 lacks;                         /* enum cog_lack */
};

/* Whether `a` is the better one to keep: it lacks none, or has more than `b`, which lacks some. */
bool cog_reading_is_fuller(const struct cog_reading *a, const struct cog_reading *b);
void cog_reading_copy(struct cog_reading *to, const struct cog_reading *from);

struct cog_processes {
    /* The result. */
    struct cog_reading last;
    struct text_table names;
    struct cog_sites sites;

    /* Whether to try for the stack of a running Process by waiting a moment for it to stop. */
    bool awaits_running;
    /* Whether to read what each Process waits for and holds. It is for one dump, since `waits` only grows. */
    bool wants_locks;
    struct cog_wait_reader waits;
    u32 round; /* counts the refreshes */

    struct cog_reader *reader;
    struct cog_process_finder *finder;
    struct cog_page_cache *cache;
    struct cog_walker *walker;
    struct cog_vm cached_vm;
    struct cog_epoch epoch; /* in which the cache was filled */
    struct map name_by_serial;
    size_t name_bytes;
    u64 generation;
    struct cog_reading fullest; /* of the results that later tries have replaced */
    ARRAY(struct cog_process) old;
    u32 old_past_limit;
    bool keeps_sites, has_cut_stacks, has_cut_names;
    size_t old_read, old_frames;               /* how many of `old_found` are done, and the frames that they gave */
    ARRAY(struct cog_found_process) old_found; /* the finder's, in `generation` */
};

/* The arguments must outlive it. */
struct cog_processes *cog_processes_new(struct cog_reader *reader, struct cog_process_finder *finder,
                                        const struct cog_target *target);
void cog_processes_free(struct cog_processes *processes);

/* Whether the next readings give each frame a site, and whether that has its pc. At first they do neither. */
void cog_processes_want_sites(struct cog_processes *processes, bool keeps_sites, bool wants_lines);

/* Reads them all. Terminated Processes are left out. */
void cog_processes_read(struct cog_processes *processes);

/* Reads the young ones and the running one anew, and keeps the rest. */
void cog_processes_refresh(struct cog_processes *processes);

/* Replaces an old Process of the result with how it stands now. False if objects have moved since, or the reader gave
 * up. One that has ended or runs by now keeps its earlier stack, and loses its locks. */
bool cog_processes_read_again(struct cog_processes *processes, struct cog_process *process);

/* The locks of the Process that has that address in that epoch, from fresh pages. Nothing is known of them if the epoch
 * has ended. It leaves the result as it is. */
struct cog_locks cog_processes_peek_locks(struct cog_processes *processes, const struct cog_epoch *epoch, u64 oop);

/* Goes back to the try since cog_processes_read() that gave most, if the last one lacks some. Returns whether it did.
 */
bool cog_processes_keep_fullest(struct cog_processes *processes);

/* Who runs at this moment, with no wait for a collection and no walk of the heap. False if that cannot be told. It
 * spoils the last result. */
bool cog_processes_peek_running(struct cog_processes *processes, struct cog_process *running);

const char *cog_process_state_name(enum cog_process_state state);
