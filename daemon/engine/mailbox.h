/* The bounded queue through which other threads reach the loop. */
#pragma once

#include "daemon/host/account.h"

#include <semaphore.h>
#include <sys/queue.h>

struct engine;

/* Put it first in a struct of your own. */
struct message {
    /* Runs on the loop. It returns false if it cannot answer yet, and is then called again in each later step. If
     * nobody waits for the answer, it may free the message as it returns true. */
    bool (*handler)(struct engine *engine, struct message *message);
    struct account *account; /* pays for the loop's time */

    sem_t *answered; /* NULL if nobody waits */
    TAILQ_ENTRY(message) link;
};

TAILQ_HEAD(messages, message);

struct mailbox;

/* NULL, with errno, if it has no descriptor. */
struct mailbox *mailbox_new(void);
void mailbox_free(struct mailbox *mailbox);

/* Both wait while the mailbox is full, so the loop must not call them. The first also waits for the answer. A message
 * that is not urgent lets the loop sleep on. */
void mailbox_ask(struct mailbox *mailbox, struct message *message);
void mailbox_post(struct mailbox *mailbox, struct message *message, bool is_urgent);

/* Readable while an urgent message waits. */
int mailbox_fd(const struct mailbox *mailbox);

/* Moves all messages to the end of `taken`. */
void mailbox_take(struct mailbox *mailbox, struct messages *taken);
