/* Visits every object of a running VM's heap once, in large reads, and keeps up with it afterwards.
 *
 * Between full collections old objects stay where they are, and new ones appear only in what was free. So the scan
 * remembers the free chunks, and goes over those alone when objects have been tenured. Likewise eden only grows between
 * scavenges. What a scavenge makes it repeat is therefore small enough to be done before the next. */
#pragma once

#include "cog/heap/epoch.h"
#include "cog/heap/signposts.h"
#include "util/array.h"

enum cog_space {
    COG_OLD_SPACE,
    COG_PAST_SPACE, /* young objects that have survived a scavenge */
    COG_EDEN,
    COG_PERM_SPACE, /* only Pharo has it; it only grows */
    COG_SPACE_COUNT,
};

enum {
    CLASS_INDEX_FREE = 0,
    CLASS_INDEX_LAST_HIDDEN = 31, /* up to here an object is the VM's own */
};

struct cog_range {
    u64 start, end;
};

/* Embed it, zeroed but for the callbacks. */
struct cog_scan {
    /* `slots` is a copy of the object's, or NULL if the scan has not read them all. Returns false if the reader gave up
     * meanwhile. The next update then offers the object again. */
    bool (*visit)(struct cog_scan *scan, enum cog_space space, struct spur_object object, u64 bytes, const u64 *slots);
    /* All that was visited there has moved. */
    void (*forget)(struct cog_scan *scan, enum cog_space space);
    /* Optional. Takes the place of `forget` where the old objects below `address` have not moved. */
    void (*forget_old_from)(struct cog_scan *scan, u64 address);
    /* An update may then return with `knows_young` false, for a user to whom the old objects alone are of use. */
    bool may_lack_young;

    struct cog_epoch epoch; /* in which the young objects were visited */
    bool is_damaged;        /* in old space or perm space */
    bool has_young_damage[COG_SPACE_COUNT];
    u64 damaged_bytes[COG_SPACE_COUNT];
    u64 lost_young_tries; /* of late, that had the old objects and that a scavenge then spoiled */

    struct cog_epoch old_epoch;
    bool knows_old, knows_young, is_second_try, has_lost_gaps;
    ARRAY(u64) segments;
    ARRAY(struct cog_range) pending, gaps;
    u64 free_old_bytes; /* when the gaps were last gone over */
    u64 eden_position, perm_position;
    struct cog_signposts signposts;
    u64 kept_end; /* of what was not read again after a full collection, until that has been checked; or 0 */
};

enum cog_reach {
    COG_WITH_EDEN,
    COG_WITHOUT_EDEN,  /* it is left for a later update, by a user who needs no object made since the last scavenge */
    COG_WITHOUT_YOUNG, /* for a user who copies the young objects, and gives them to cog_scan_copy() */
};

/* Returns true once the visited objects are those of the heap in `scan->epoch`. If the reader gives up first, a later
 * call goes on from there. */
bool cog_scan_update(struct cog_scan *scan, struct cog_reader *reader, enum cog_reach reach);

/* Visits the objects of a young space in a memory that no longer changes. */
void cog_scan_copy(struct cog_scan *scan, struct cog_memory *memory, enum cog_space space, struct cog_range range);

/* Whether a part of the heap made no sense and was left out, and of how many bytes that is known. */
bool cog_scan_is_damaged(const struct cog_scan *scan);
u64 cog_scan_damaged_bytes(const struct cog_scan *scan);
/* Has the next update read again what made no sense, since the VM may only have been writing there. */
void cog_scan_retry_damage(struct cog_scan *scan);

void cog_scan_clear(struct cog_scan *scan);
