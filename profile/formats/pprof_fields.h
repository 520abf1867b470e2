/* The field numbers of pprof's profile.proto, and the names that its writer and its reader share. */
#pragma once

enum {
    PPROF_SAMPLE_TYPE = 1,
    PPROF_SAMPLE = 2,
    PPROF_MAPPING = 3,
    PPROF_LOCATION = 4,
    PPROF_FUNCTION = 5,
    PPROF_STRING = 6,
    PPROF_TIME = 9,
    PPROF_DURATION = 10,
    PPROF_PERIOD_TYPE = 11,
    PPROF_PERIOD = 12,
    PPROF_COMMENT = 13,
    PPROF_DEFAULT_SAMPLE_TYPE = 14,

    PPROF_ID = 1, /* of a mapping, a location and a function */

    PPROF_TYPE_NAME = 1,
    PPROF_TYPE_UNIT = 2,

    PPROF_SAMPLE_LOCATIONS = 1,
    PPROF_SAMPLE_VALUES = 2,
    PPROF_SAMPLE_LABEL = 3,

    PPROF_LABEL_KEY = 1,
    PPROF_LABEL_TEXT = 2,
    PPROF_LABEL_NUMBER = 3,

    PPROF_MAPPING_START = 2,
    PPROF_MAPPING_LIMIT = 3,
    PPROF_MAPPING_OFFSET = 4,
    PPROF_MAPPING_FILE = 5,
    PPROF_MAPPING_HAS_FUNCTIONS = 7,
    PPROF_MAPPING_HAS_INLINE_FRAMES = 10,

    PPROF_LOCATION_MAPPING = 2,
    PPROF_LOCATION_ADDRESS = 3,
    PPROF_LOCATION_LINE = 4,

    PPROF_LINE_FUNCTION = 1,
    PPROF_LINE_NUMBER = 2,

    PPROF_FUNCTION_NAME = 2,
    PPROF_FUNCTION_SYSTEM_NAME = 3,
    PPROF_FUNCTION_FILE = 4,
};

/* st-spy's own fields, for a profile with details. Other readers pass over them, and a tool that writes the profile
 * anew drops them all, which leaves names that only look detailed. Texts are indices of strings, but for a method's. */
enum {
    PPROF_DETAILS = 7001,
    PPROF_SOURCE = 7002,
    PPROF_LOCATION_DETAIL = 7001,

    PPROF_DETAILS_KEYS = 1,
    PPROF_DETAILS_HAS_ONLY_INNERMOST_LINES = 2,

    PPROF_SOURCE_METHOD = 1,
    PPROF_SOURCE_TEXT = 2,
    PPROF_SOURCE_REASON = 3,

    PPROF_DETAIL_PLAIN_NAME = 1,
    PPROF_DETAIL_RECEIVER = 2,
    PPROF_DETAIL_BLOCK = 3,
    PPROF_DETAIL_PC = 4,
    PPROF_DETAIL_METHOD = 5,
};

/* The mappings of frames that have no file. pprof looks for no binary behind a name in brackets. */
#define PPROF_KERNEL_MAPPING "[kernel.kallsyms]"
#define PPROF_SMALLTALK_MAPPING "[smalltalk]"
#define PPROF_VM_MAPPING "[vm]"
#define PPROF_OTHER_MAPPING "[other]"
