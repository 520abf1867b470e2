/* Shows a profile in a browser. It is served on loopback, under a path that nobody can guess, and sent nowhere. */
#pragma once

#include "client/arguments.h"
#include "profile/format.h"

extern const struct option_spec viewer_options[];

struct viewer {
    const struct format *format; /* speedscope or firefox */
    uint32_t port;               /* 0 takes a free one */
    char *folder;                /* speedscope's files */
    FILE *profile;               /* in memory; the caller writes it, in `format` */
};

/* Zero the viewer first, and free it whatever these return. viewer_parse() fails for wrong usage, and viewer_prepare()
 * where speedscope is not installed. */
int viewer_parse(struct viewer *viewer, const struct arguments *arguments, struct error *error);
int viewer_prepare(struct viewer *viewer, struct error *error);
void viewer_free(struct viewer *viewer);

/* Prints the link on `out`, opens it, and serves until a signal asks to stop. Under sudo it gives up root first. */
int viewer_serve(struct viewer *viewer, FILE *out, struct error *error);
