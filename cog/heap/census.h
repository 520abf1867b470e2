/* Counts a running VM's objects by class. Garbage that has not been collected is counted too. */
#pragma once

#include "cog/heap/scan.h"

enum {
    COG_MAX_COUNTED_CLASSES = 1 << 17, /* by class index; the rest count as one */
    COG_MAX_CLASS_NAME_BYTES = 8 << 20,
};

struct cog_amount {
    u64 instances, bytes;
};

static inline void cog_amount_add(struct cog_amount *sum, struct cog_amount amount)
{
    sum->instances += amount.instances;
    sum->bytes += amount.bytes;
}

struct cog_class_count {
    char *name;
    u32 class_index; /* with the name, it identifies the class in another census of the same VM */
    struct cog_amount all, in_eden;
};

struct cog_census {
    ARRAY(struct cog_class_count) classes; /* by rising index */
    u64 hidden_bytes;                      /* the VM's own objects, and forwarders */
    u64 full_gcs, scavenges;
    bool is_damaged;
    u64 damaged_bytes;  /* at least */
    u32 names_left_out; /* past COG_MAX_CLASS_NAME_BYTES */
};

enum cog_census_outcome {
    COG_CENSUS_TAKEN,
    COG_CENSUS_FROZEN_IN_COLLECTION,
    /* The reader gave up, and this is what it met until then. */
    COG_CENSUS_MET_FULL_GC,
    COG_CENSUS_MET_SCAVENGES, /* they came before the young objects were all read */
    COG_CENSUS_UNFINISHED,
};

/* The counts are those of one moment. Unless it is taken, there are none. */
enum cog_census_outcome cog_census_take(struct cog_census *census, struct cog_reader *reader);
void cog_census_clear(struct cog_census *census);
