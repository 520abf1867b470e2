#include "daemon/store/room.h"

#include "daemon/store/history.h"

enum {
    SEGMENT_SHARE = 12,
    MIN_SEGMENT_BYTES = 8 << 10,
    MAX_SEGMENT_BYTES = 4 << 20,
    LOG_BYTES = 64 << 10, /* what the log holds between checkpoints, and a transaction's pages of indexes */
    /* The store leaves this much of a disk to others. */
    SPARE_SHARE = 16,
    MAX_SPARE_BYTES = 64 << 20,
    MIN_DISK_BYTES = 256 << 10, /* on a smaller one, a store that is taken out would not fit back */
};

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static uint64_t less(uint64_t bytes, uint64_t taken)
{
    return bytes - smaller(bytes, taken);
}

static struct room room_within(uint64_t limit_bytes)
{
    uint64_t segment_bytes = larger(MIN_SEGMENT_BYTES, smaller(limit_bytes / SEGMENT_SHARE, MAX_SEGMENT_BYTES));
    return (struct room){limit_bytes, less(limit_bytes, LOG_BYTES + segment_bytes), segment_bytes, segment_bytes,
                         false};
}

static uint64_t spare_of(const struct disk_usage *usage)
{
    return smaller(usage->disk_bytes / SPARE_SHARE, MAX_SPARE_BYTES);
}

bool room_is_overgrown(const struct disk_usage *usage)
{
    return usage->disk_bytes >= MIN_DISK_BYTES && usage->free_bytes < 2ULL * MAX_SEGMENT_BYTES &&
           usage->database_bytes + usage->log_bytes > usage->disk_bytes - spare_of(usage);
}

bool room_fits_copy(const struct disk_usage *usage)
{
    return !usage->disk_bytes || usage->database_bytes <= room_within(usage->free_bytes).database_bytes;
}

struct room room_for(uint64_t max_bytes, const struct disk_usage *usage)
{
    struct room wanted = room_within(max_bytes);
    uint64_t within_reach = usage->database_bytes + usage->log_bytes + usage->free_bytes;
    bool is_own_disk = within_reach >= usage->disk_bytes / 2;
    /* A young store on a disk that others have filled would give up all that it has for a few new samples. */
    if (!usage->disk_bytes || (within_reach < HISTORY_MIN_BYTES && !is_own_disk))
        return wanted;

    uint64_t spare = spare_of(usage);
    bool is_halved = usage->needs_copy && is_own_disk;
    struct room room = room_within(smaller(max_bytes, less(within_reach, spare) / (is_halved ? 2 : 1)));
    /* Pages that the database has are never given up to what fills the disk, which would take them and leave still
     * less. New samples then take the place of the oldest. */
    uint64_t kept =
        smaller(usage->database_bytes, room_within(smaller(max_bytes, usage->disk_bytes - spare)).database_bytes);
    if (!is_halved && kept > room.database_bytes) {
        room = room_within(smaller(max_bytes, kept + LOG_BYTES));
        room.database_bytes = kept;
    }
    room.is_set_by_disk = room.database_bytes < wanted.database_bytes;
    room.write_bytes =
        smaller(room.segment_bytes, larger(MIN_SEGMENT_BYTES, (usage->log_bytes + usage->free_bytes) / 2));
    return room;
}
