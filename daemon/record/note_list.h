/* Sentences for the reader of a profile or a table. */
#pragma once

#include "util/array.h"

/* A zeroed list is empty. */
typedef ARRAY(char *) note_list;

#define NOTE_ADD(list, ...) ARRAY_PUSH(list, xasprintf(__VA_ARGS__))

static inline void note_list_free(note_list *list)
{
    ARRAY_FOREACH (note, list)
        free(*note);
    ARRAY_FREE(list);
}

#define AUTO_NOTES __attribute__((cleanup(note_list_free)))
