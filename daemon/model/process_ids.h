/* Gives each Process the id that it had in its VM's last dump.
 *
 * Few Processes have an identity hash, and nothing may be written into the VM. So a Process is known again by its
 * address if no collection can have moved it, or else by its hash, or else by its likeness. The last is an inference,
 * and is marked as one. */
#pragma once

#include "daemon/model/dump.h"

enum process_clue {
    CLUE_PLACE,
    CLUE_HASH,
    CLUE_STACK, /* with its name and priority */
    CLUE_ORIGIN_AND_PRIORITY,
    CLUE_ORIGIN, /* with its name */
    CLUE_NAME,
    CLUE_COUNT,
};

struct known_process {
    uint64_t clues[CLUE_COUNT]; /* 0 where it has none */
    uint64_t era;               /* in which its place holds */
    uint32_t id;
    bool is_old, is_inferred;
};

/* Of one VM. Zeroed, it knows no Process. */
struct process_ids {
    ARRAY(struct known_process) known;
    uint64_t collections; /* that the VM had made by its latest dump */
    uint32_t dumps;
};

/* Sets every `id` and `is_id_inferred`. No two Processes of the dump get the same id, and none gets 0. */
void process_ids_assign(struct process_ids *ids, struct dump *dump);
void process_ids_clear(struct process_ids *ids);
