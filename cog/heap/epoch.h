/* Tells whether a running VM has spoiled what was read of it: take an epoch, read, take another, and compare. */
#pragma once

#include "cog/objects.h"

/* A VM that is read while it runs. */
struct cog_reader {
    struct cog_vm vm;
    /* Asked between steps. Work that is told no returns with what it has. It first sleeps a moment if `should_pause`.
     */
    bool (*may_go_on)(struct cog_reader *reader, bool should_pause);
    bool is_frozen; /* the VM is stopped, so a collection that it is in will not end */
};

struct cog_epoch {
    u64 gc_mode, gc_phase;
    u64 full_gcs, scavenges, code_compactions, process_switches, page_divorces;
    u64 past_start; /* changes in every scavenge, also in those that are not counted */
    u64 perm_end;   /* changes when objects move to perm space */
};

struct cog_epoch cog_epoch_read(const struct cog_vm *vm);

/* Waits for an epoch in which no objects move. False if the reader gave up first. */
bool cog_epoch_await(struct cog_reader *reader, struct cog_epoch *epoch);

bool cog_epoch_is_collecting(const struct cog_epoch *epoch);
bool cog_is_frozen_in_collection(const struct cog_reader *reader);

/* Whether a full collection has ended between the two, or runs in the later one. */
bool cog_epoch_met_full_gc(const struct cog_epoch *before, const struct cog_epoch *after);
/* Whether scavenges are what held up a reading that lost so many tries at the young objects between the two. A VM that
 * scavenges that often also collects fully now and then. */
bool cog_epoch_blames_scavenges(const struct cog_epoch *before, const struct cog_epoch *after, u64 lost_tries);

/* An object's address means something only within an era: for an old object the time between two full collections, and
 * for a young one that between two scavenges. Its place joins the two, so equal places are one object. Neither is 0,
 * and both are hashes: never store one. */
struct cog_eras {
    u64 old, young;
    u64 old_space_start;
};

struct cog_eras cog_epoch_eras(const struct cog_epoch *epoch, u64 old_space_start);
u64 cog_era_of(const struct cog_eras *eras, u64 oop);
u64 cog_place_of(const struct cog_eras *eras, u64 oop);

static inline bool cog_eras_include(const struct cog_eras *eras, u64 era)
{
    return era == eras->old || era == eras->young;
}

/* Each includes the ones before it. */
bool cog_epoch_keeps_old_objects(const struct cog_epoch *before, const struct cog_epoch *after);
bool cog_epoch_keeps_objects(const struct cog_epoch *before, const struct cog_epoch *after);
bool cog_epoch_keeps_code(const struct cog_epoch *before, const struct cog_epoch *after);
bool cog_epoch_keeps_waiting_stacks(const struct cog_epoch *before, const struct cog_epoch *after);
