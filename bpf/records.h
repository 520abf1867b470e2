/* The records and map entries that the kernel programs share with the daemon. */
#pragma once

#include "cog/followed.h"
#include "cog/stack.h"
#include "cog/target.h"
#include "cog/x86_64.h"

enum {
    MAX_VMS = 1024,
    NAME_TABLES = 32, /* VMs share a table only when there are more of them */
    FP_TABLES = 64,   /* one for each different executable that is running */
    ANCHOR_LANES = 4, /* working space for uprobes, which can be preempted and so cannot use the CPU's */
    MAX_KERNEL_FRAMES = 127,
    /* A longer C stack keeps both ends: the JIT compiler has a large buffer in the middle. */
    NATIVE_INNER_BYTES = 28 * 1024,
    NATIVE_OUTER_BYTES = 4 * 1024,
    THREAD_NAME_SIZE = 16,
    KERNEL_NAME_SIZE = 256,
};

enum record_kind {
    RECORD_SAMPLE,
    RECORD_ANCHOR, /* the stack at the start of a compaction */
    RECORD_EXEC,   /* a header alone: the VM's process now runs another program */
    RECORD_RESUME, /* a header alone: the thread is back on a CPU after `amount` ns, or 0 if that is not known */
    RECORD_FATE,   /* a header alone: the object whose id is `amount` has met the enum cog_fate in `cause` */
};

/* Why a sample was taken, and what its `amount` is. */
enum sample_cause {
    CAUSE_TIMER,      /* ns of CPU time */
    CAUSE_BLOCKED,    /* none: a RECORD_RESUME will tell */
    CAUSE_PREEMPTED,  /* the same */
    CAUSE_ALLOCATION, /* bytes */
};

enum measure {
    MEASURE_CPU_NS,
    MEASURE_WAIT_NS,
    MEASURE_BYTES,
    MEASURE_COUNT,
};

struct losses {
    u64 count, amount;
    /* Parts of the count. The rest found no room in the ring. */
    u64 skipped; /* ticks that the timer left out */
    u64 paused;  /* while the slot was paused */
};

enum record_flag {
    RECORD_HAS_USER_STATE = 1 << 0, /* not so while a process exits */
    RECORD_HAS_NATIVE = 1 << 1,
    RECORD_HAS_OBJECT = 1 << 2, /* its last bytes are a `struct new_object` */
};

/* A `struct cog_stack` and its items follow. Then, each aligned to 8 bytes: the kernel frames, innermost first; and
 * with RECORD_HAS_NATIVE a `struct native_header` and the two parts of the C stack. */
struct record_header {
    u64 serial; /* of the VM */
    u64 time_ns, amount, pc;
    u32 tid;
    u16 slot, cpu;
    u8 kind, cause, flags, kernel_frames;
    u16 share; /* which one its size was added to */
    char thread_name[THREAD_NAME_SIZE] __attribute__((aligned(8)));
};

struct native_header {
    struct registers registers;
    u64 outer_start; /* the inner part starts at the stack pointer */
    u32 inner_size, outer_size;
};

/* What an allocation made. */
struct new_object {
    u64 id;          /* unique among all VMs; 0 if no fate will follow */
    u32 class_index; /* 0 if it is not known, or the daemon has not been sent its name */
    u32 fate;        /* enum cog_fate */
};

/* A thread as the task iterator found it. The registers and frames hold only if it was, and stayed, off the CPU. */
struct thread_state {
    struct registers registers;
    u64 switches; /* how often it has left a CPU */
    u32 is_on_cpu, kernel_state, kernel_frame_count;
    u64 kernel_frames[MAX_KERNEL_FRAMES];
};

/* Bits of `kernel_state`, which is 0 in a thread that could run: stopped by a signal, or by a tracer. */
enum {
    THREAD_HALTED = 4 | 8
};

enum anchor_kind {
    ANCHOR_NONE,
    ANCHOR_FULL_GC,
    ANCHOR_CODE_COMPACTION,
};

/* Alloc mode. The processor has four watchpoints: three on words of eden, and one on the count of free old space. */
enum {
    EDEN_WATCHES = 3
};

/* Its address was drawn evenly from `width` bytes of eden, which begin at the offset `from` and wrap around. While it
 * is being moved, its width is 0 and its hits are no samples. */
struct eden_watch {
    u64 address, from, width;
    u64 spent_cycle; /* the filling of eden in which the word is known to be allocated already */
};

struct allocation_watches {
    u64 eden_start, eden_size, free_start_address, free_old_address;
    struct eden_watch eden[EDEN_WATCHES];
    u64 old_hits;
    s64 free_old_bytes;         /* at the last hit */
    u64 old_cycle;              /* of eden, then; 0 if that was within a collection */
    s64 last_taken, given_back; /* the VM subtracts before it knows whether there is room */
};

/* Never 0. Eden is emptied by every collection. */
static inline u64 eden_cycle(u64 scavenges, u64 full_collections)
{
    return scavenges + full_collections + 1;
}

/* One VM. The daemon maps the array of these. */
struct vm_slot {
    u64 serial; /* 0 if the slot is free */
    struct cog_target target;
    u32 name_table, fp_table;
    u16 share; /* its user's, in `ring_shares` */
    bool is_cog, wants_waits, wants_lines;
    bool wants_classes, wants_fates; /* of the objects that it allocates */
    bool has_uprobes;                /* so each full collection and code compaction is seen to begin */
    bool is_paused; /* its user is over their share of the daemon, so its records are counted as lost and not sent */
    u64 period_ns;  /* that was asked of its timers; 0 while it has none */
    u64 waits_delivered_ns; /* the daemon has charged waits that go on up to this time */

    /* From here on the kernel writes. The daemon may set `smalltalk_tid` until `has_started`, and adds to the lost
     * bytes. */
    bool has_started;
    bool is_calm; /* no uprobe has fired since the VM was last seen outside its run-time */
    u32 anchor_kind;
    u32 smalltalk_tid;
    u64 anchor_count;                     /* how many of that kind had ended when the anchor was taken */
    u64 salt[2];                          /* by record kind: each has its own copy of the names in the daemon */
    u64 last_compaction_ns, next_tick_ns; /* the earliest that the Smalltalk thread's timer can fire */
    struct losses lost[MEASURE_COUNT];
    u64 wait_window_ns, waits_in_window;
    u64 waits_without_stack;
    u64 objects_numbered;
    u32 followed_objects, untold_fates;

    /* Both sides write these; in the daemon, only the follower of allocations writes the watches. */
    u64 slow_tick_ns; /* 0 unless the Smalltalk thread's last sample was slow */
    u64 slow_tick_sleeps;
    struct allocation_watches watches;
};

/* Of a resource that the kernel side shares out, a user may hold so many times what is still free. One user alone thus
 * gets three quarters, and however many take all that they can, some is left for the next. */
enum {
    SHARE_OF_FREE = 3
};

/* The daemon hears of new programs late and in batches, unless the kernel side rings. It rings for the first few runs
 * of any executable, and always for one that has been a VM. */
enum doorbell {
    DOORBELL_PROCESS,
    DOORBELL_CPU,
};

enum {
    RINGS_FOR_UNKNOWN_EXECUTABLE = 8,
    RING_ALWAYS = 1 << 30,
};

struct executable_key {
    u64 inode, size;
    u64 uid; /* the real one, so that no user can use up the rings of another */
};
