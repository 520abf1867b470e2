/* Watches of a heap that go on between requests, each on a thread of its own, under a name that its user chose. One
 * that has ended stays to be read, until nobody asks about it any more or its user needs the room. */
#pragma once

#include "daemon/host/account.h"
#include "daemon/inspect/heap_watch.h"

struct named_watches;

/* A watch that nobody finds for `patience_ns` is discarded. */
struct named_watches *named_watches_new(uint64_t patience_ns);

/* Returns false if a VM still holds up a count: the engine and the accounts must then not be freed. */
bool named_watches_free(struct named_watches *watches);

/* Takes over the allocated watch, which has begun, also where it fails or the name is in use. */
int named_watches_start(struct named_watches *watches, struct account *account, const char *name,
                        struct heap_watch *watch, struct error *error);

/* Returns the account's own watch of that name, to be released; or NULL. */
struct heap_watch *named_watches_find(struct named_watches *watches, const struct account *account, const char *name,
                                      bool should_stop);
void named_watches_release(struct named_watches *watches, const struct heap_watch *watch);
