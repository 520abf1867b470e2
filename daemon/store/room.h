/* How large the store may be: --max-store, or less where the disk has less room. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct disk_usage {
    uint64_t disk_bytes, free_bytes; /* both 0 if the file system does not tell */
    uint64_t database_bytes, log_bytes;
    bool needs_copy; /* the database was removed, and must fit twice to be put back */
};

struct room {
    uint64_t limit_bytes;    /* of all the files */
    uint64_t database_bytes; /* the part of that which the log does not need */
    uint64_t segment_bytes;  /* the most in one segment, and so in one transaction */
    uint64_t write_bytes;    /* less than that while the disk has no room for the log to grow */
    bool is_set_by_disk;
};

struct room room_for(uint64_t max_bytes, const struct disk_usage *usage);

/* Whether the store by itself takes more of its disk than room_for() would ever allow, and leaves no room to shrink in.
 */
bool room_is_overgrown(const struct disk_usage *usage);

/* Whether a copy of the database would fit, with some room for its log. */
bool room_fits_copy(const struct disk_usage *usage);
