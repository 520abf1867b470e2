/* Turns a reading of a VM's Processes into a sample for each one that did not run. */
#pragma once

#include "cog/heap/processes.h"
#include "daemon/model/sample.h"

struct known_process {
    uint64_t key;
    char *name;
    uint32_t id, priority, namesake;
};

/* A zeroed struct is empty. */
struct process_samples {
    const struct cog_processes *read;
    uint64_t first_serial; /* of the frames in `read` */
    ARRAY(struct planned_sample {
        struct known_process who;
        const struct cog_process *process; /* NULL if its time is lost */
    })
    planned;
    size_t process_count; /* of the VM, as far as is known */
    bool has_whole_count; /* a walk of the heap has finished */
    size_t left_out;      /* of those, by the last reading */
    size_t unread;        /* of those, how many are not among the known ones either */

    ARRAY(struct known_process) known; /* the Processes of the last reading that missed none */
    uint64_t running_key,
        running_switches; /* who ran when the reading was due, or 0; the VM's count of switches then */
    ARRAY(struct sample_frame) frames;
    ARRAY(struct profile_frame) details;
};

/* Notes which Process is running. Call it at the moment that the reading is to stand for. */
void process_samples_begin(struct process_samples *samples, struct cog_processes *processes);

/* Fills `planned`. A Process that was known, and that `read` could not read, gets [lost], and so does each
 * that was only counted. `read` is NULL if there was no reading.
 *
 * A reading that collections delay tends to finish just when the Process that made the garbage stops. So if it
 * `is_late`, the Process that ran at its beginning still counts as running, and the one that has taken its place gets
 * [lost]. */
void process_samples_plan(struct process_samples *samples, const struct cog_processes *read, bool is_late);

size_t process_samples_count(const struct process_samples *samples);

/* Returns one of the planned samples, with its frames, its flags and the Process's part of its track. It lasts
 * until the next call, and `read` must not have changed. */
struct sample process_samples_at(struct process_samples *samples, size_t index);

void process_samples_clear(struct process_samples *samples);
