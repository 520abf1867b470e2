#include "daemon/model/dump.h"

void dump_free(struct dump *dump)
{
    ARRAY_FREE(&dump->processes);
    ARRAY_FREE(&dump->frames);
    text_table_free(&dump->names);
    *dump = (struct dump){0};
}

const char *dump_note_text(enum dump_note note)
{
    switch (note) {
    case DUMP_LACKS_PROCESSES:
        return "Processes may be missing: the VM kept moving its objects, or a part of its heap made no sense.";
    case DUMP_PAST_LIMIT:
        return "The VM has more Processes or frames than a dump holds, so some are left out.";
    case DUMP_LACKS_RUNNING:
        return "The stack of the running Process could not be caught.";
    case DUMP_SWITCHED:
        return "The VM switches Processes faster than they can be read, so none may show as running, or several.";
    case DUMP_IN_COLLECTION:
        return "The VM is stopped within a collection, so Processes may be missing; let it go on for a moment.";
    }
    return NULL;
}
