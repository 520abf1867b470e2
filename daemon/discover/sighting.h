/* Finds the very file that a process has mapped, also where only its user may open it. Every call may block. */
#pragma once

#include "daemon/host/mapped_code.h"
#include "daemon/symbolize/binary.h"

/* A mapped file as it was found at one moment. For the vDSO, the identity is zero. */
struct sighting {
    struct file_identity identity;
    u64 stamp;
    struct reader reader;
};

/* Returns a hash that identifies the file even when it is not held open. */
u64 file_identify(const struct stat *file, struct file_identity *identity);

/* Both fail with a negative errno, which is -EINVAL for what is no regular file. The second returns a descriptor for a
 * parser, and its caller closes the reader's user namespace, also after a failure. */
int sighting_look(struct spawner *spawner, const struct task *task, const struct mapped_file *file,
                  struct sighting *seen);
int sighting_open(struct spawner *spawner, const struct task *task, const struct mapped_file *file,
                  struct sighting *seen);
