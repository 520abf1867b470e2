#include "daemon/engine/mailbox.h"

#include "util/memory.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>

/* The loop empties it in every step, so a full mailbox delays a sender by one step. */
enum {
    CAPACITY = 4096
};

struct mailbox {
    pthread_mutex_t lock;
    pthread_cond_t emptied;
    struct messages messages;
    size_t count;
    int bell;
};

struct mailbox *mailbox_new(void)
{
    int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0)
        return NULL;
    struct mailbox *mailbox = xcalloc(1, sizeof *mailbox);
    pthread_mutex_init(&mailbox->lock, NULL);
    pthread_cond_init(&mailbox->emptied, NULL);
    TAILQ_INIT(&mailbox->messages);
    mailbox->bell = bell;
    return mailbox;
}

void mailbox_free(struct mailbox *mailbox)
{
    if (!mailbox)
        return;
    close(mailbox->bell);
    free(mailbox);
}

void mailbox_post(struct mailbox *mailbox, struct message *message, bool is_urgent)
{
    pthread_mutex_lock(&mailbox->lock);
    while (mailbox->count == CAPACITY)
        pthread_cond_wait(&mailbox->emptied, &mailbox->lock);
    TAILQ_INSERT_TAIL(&mailbox->messages, message, link);
    bool is_full = ++mailbox->count == CAPACITY;
    pthread_mutex_unlock(&mailbox->lock);
    /* Not under the lock, or the woken loop would go back to sleep and lose its turn on the CPU. */
    if (is_full || is_urgent)
        eventfd_write(mailbox->bell, 1);
}

void mailbox_ask(struct mailbox *mailbox, struct message *message)
{
    sem_t answered;
    sem_init(&answered, 0, 0);
    message->answered = &answered;
    mailbox_post(mailbox, message, true);
    TEMP_FAILURE_RETRY(sem_wait(&answered));
    message->answered = NULL;
    sem_destroy(&answered);
}

int mailbox_fd(const struct mailbox *mailbox)
{
    return mailbox->bell;
}

void mailbox_take(struct mailbox *mailbox, struct messages *taken)
{
    /* First, so that a message which comes too late to be taken leaves the bell ringing. */
    eventfd_t rings;
    eventfd_read(mailbox->bell, &rings);
    pthread_mutex_lock(&mailbox->lock);
    TAILQ_CONCAT(taken, &mailbox->messages, link);
    mailbox->count = 0;
    pthread_cond_broadcast(&mailbox->emptied);
    pthread_mutex_unlock(&mailbox->lock);
}
