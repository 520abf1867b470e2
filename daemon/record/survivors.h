/* A retained-mode recording's samples, held back until it is known which of their objects are alive. It has no lock of
 * its own. A zeroed one is empty. */
#pragma once

#include "daemon/record/gatherer.h"
#include "daemon/record/note_list.h"
#include "util/log.h"
#include "util/map.h"

/* All of a recording's allocated bytes, by what is known of them. */
struct survival {
    uint64_t bytes[COG_FATE_COUNT];
    uint64_t alive_samples;
    uint32_t unfollowable_vms;
    struct error first_unfollowable; /* its pid and the reason */
};

uint64_t survival_alive_bytes(const struct survival *survival);
void survival_note_unfollowable(struct survival *survival, uint32_t pid, const char *reason);
void survival_list_notes(const struct survival *survival, note_list *notes);

struct held_sample {
    uint64_t object_id, vm_key;
    struct profile_sample sample;
    enum cog_fate fate;
};

struct survivors {
    struct survival *survival; /* set it first; it is kept up to date */
    ARRAY(struct held_sample) held;
    struct map held_by_object; /* indexes + 1 */
};

void survivors_add(struct survivors *survivors, struct gatherer *gatherer, const struct sample *sample);
/* As a sink's `on_fate`. */
void survivors_note_fate(struct survivors *survivors, const struct vm_info *vm, uint64_t object_id, enum cog_fate fate);
size_t survivors_bytes(const struct survivors *survivors);

/* Adds the samples of the objects that are alive, and clears. */
void survivors_move(struct survivors *survivors, struct gatherer *gatherer);
void survivors_clear(struct survivors *survivors);
