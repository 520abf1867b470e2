/* The engine's state, and what its files share. Only the loop's thread may touch any of it, apart from the fields that
 * are marked as constant. */
#pragma once

#include "daemon/discover/catalog.h"
#include "daemon/discover/code_feed.h"
#include "daemon/engine/backlog.h"
#include "daemon/engine/for_inspectors.h"
#include "daemon/engine/stack_serials.h"
#include "daemon/sample/executables.h"
#include "daemon/sample/timers.h"
#include "daemon/symbolize/source_batches.h"
#include "daemon/symbolize/stitch.h"
#include "util/clock.h"

/* A VM's threads are thinned separately, so that two which take turns cannot hide one another. */
enum {
    CREDIT_BUCKETS = 8
};

/* One sink's interest in one VM. */
struct subscription {
    struct sink *sink;
    uint64_t since_ns, until_ns;
    uint64_t counted_ns;                /* when it last got the VM's counters */
    uint64_t credit_ns[CREDIT_BUCKETS]; /* CPU time that has not yet made a whole sample at the sink's rate */
    bool knows_unfollowable;
};

enum lost_reason {
    LOST_IN_FULL_RING,
    LOST_TO_SLOW_WALK,
    LOST_OVER_SHARE,
    LOST_BEFORE_TIMERS,
    LOST_REASON_COUNT,
};

/* How much CPU time a process had used at one moment. */
struct cpu_mark {
    uint64_t time_ns, cpu_ns;
};

/* A process that has to be looked at. One job at a time does that. */
struct examination {
    uint32_t pid;
    struct engine_user *user; /* whom it runs as */
    struct charge charge;
    struct cpu_mark first_wanted;
    uint64_t unknown_since_ns; /* a process that started after this was new when it was first wanted */
    uint64_t wanted_ns;
    uint64_t again_ns; /* when it was first wanted again while the job was under way, or 0 */
    bool is_urgent;
    ARRAY(struct code_event) new_files; /* those that it mapped and that have no verdict yet */

    char *failure;     /* of the last attempt, or NULL */
    bool is_denied;    /* the failure is that the daemon may not look at the process at all */
    uint32_t owner;    /* who may see that besides root */
    uint64_t retry_ns; /* 0 unless it is postponed */
    TAILQ_ENTRY(examination) link;
};

/* What the loop keeps for each user. */
struct engine_user {
    struct account *account;

    /* Of the VMs that they own, since the daemon started. */
    struct sample_counts counts;
    uint64_t incomplete[INCOMPLETE_REASON_COUNT], lost[LOST_REASON_COUNT];

    /* Of the processes that they pay for. */
    struct charge loop_time;
    uint64_t behind_since_ns; /* since when no turn has been long enough for their records, or 0 */
    uint64_t short_step;      /* the last step in which their turn was too short */
    struct stack_serials stack_serials;
    TAILQ_HEAD(examinations, examination) examinations, postponed; /* each is in one of the two */
};

struct vm {
    struct vm_handle *handle;
    struct vm_info info;
    uint64_t serial, found_ns;
    bool is_ending;        /* its process is gone, and only its backlog and followers are left */
    bool is_gathering;     /* its backlog is part of a batch */
    uint64_t last_seen_ns; /* 0 unless it ended while the loop stood still */

    struct engine_user *owner, *payer;
    struct {
        struct task_users users; /* as last read; `info.uid` follows `users.owner` */
        uint64_t read_ns, checked_ns;
        bool is_being_read;
    } ownership;
    struct charge place, descriptors, name_bytes;

    struct vm_slot *slot;
    struct executable_use executable;
    struct timers timers;
    uint64_t wanted_period_ns; /* of the timers; 0 for none */
    uint64_t timers_job_ns;    /* when the job that opens new ones was submitted, or 0 */
    uint64_t timers_retry_ns;  /* when to try again after a failure to open them, or 0 */
    struct cpu_mark untimed;   /* since when it should have had timers and has had none; zeros otherwise */
    char *timers_failure;      /* why it has none, or NULL */
    char *probes_failure;      /* why the uprobes on its collector could not be set, or NULL */
    char *debug_file_failure;  /* why its debug file may have been missed, or NULL */
    ARRAY(struct subscription) subscriptions;
    struct {
        struct follower *thread;
        bool is_wanted;
    } followers[FOLLOWER_KIND_COUNT];

    /* Records before `switched_ns` belong to the previous space. From `stale_ns` on the process has mapped more code,
     * so those records wait for the next space. */
    struct address_space *space, *previous_space;
    uint64_t switched_ns, stale_ns, last_mapping_ns;

    struct cog_image image;
    uint64_t image_read_ns, image_job_ns; /* the second is when the job that reads it now was submitted, or 0 */
    struct vm_sources *sources;
    uint64_t revisited_ns;
    bool is_being_revisited;

    struct {
        uint64_t marked_ns;
        bool is_due, is_being_read;
    } counters;

    struct cog_names *names[2];      /* by record kind */
    const struct cog_frames *anchor; /* the stack at the start of the last compaction */
    struct backlog backlog;
    struct losses lost[MEASURE_COUNT]; /* the slot's counts, as far as they have been delivered */
    uint64_t last_record_ns;           /* of the latest record that was in the ring when a step began */

    struct waits *waits;    /* NULL unless a sink in wall mode wants the VM */
    uint64_t waits_job_ns;  /* the `waits_lack_ns` that the running search for waits answers, or 0 */
    uint64_t waits_lack_ns; /* since when a waiting thread may lack its stack, or 0 */
};

struct engine {
    /* Constant. */
    struct accounts *accounts;
    const struct inspectors *inspectors;
    struct mailbox *mailbox;
    struct jobs *jobs;
    struct spawner *spawner;
    struct sampler *sampler;
    struct catalog *catalog;
    bool uses_uprobes;
    pthread_t thread;
    bool has_thread;

    /* For engine_check(), on any thread. */
    _Atomic uint64_t alive_ns; /* when the last step began */
    atomic_int feed_status;    /* a negative errno while some CPU is not watched */

    int epoll;
    struct code_feed *feed;
    struct executables *executables;
    struct function_finder *finder;
    struct kernel_names *kernel_names;

    struct messages inbox;                  /* taken from the mailbox, and not yet answered */
    size_t errand_count;                    /* not yet finished */
    struct map users;                       /* by uid */
    ARRAY(struct engine_user *) busy_users; /* those with loop time on their account */
    uint64_t turn_ends_ns;                  /* for the message that is being handled */
    uint64_t off_cpu_ns;                    /* the clock less the loop's CPU time, when last read */
    size_t batch_room;                      /* in bytes */
    uint64_t stepped_ns, pace_ms;           /* when the last step began, and how long records may gather for the next */
    uint64_t step;                          /* the number of the current step */
    bool needs_step;                        /* at once, without sleeping */
    bool is_gathering;                      /* a batch */
    bool is_hurried, is_stopping, has_stopped;

    ARRAY(struct vm *) vms; /* by rising serial */
    struct vm *vm_by_slot[MAX_VMS];
    struct map vm_by_pid; /* without those that are ending */
    ARRAY(struct sink *) sinks;
    ARRAY(struct vm_sources *) ended_sources; /* held until their last batch is read */

    struct map examinations; /* by pid */
    struct map verdicts;     /* by the code feed's file key: whether it is a VM */
    uint64_t feed_read_ns, doorbell_ns, swept_ns, expired_ns, retried_ns;
    uint64_t all_known_ns; /* the news of the code feed before this has all been acted on */
    bool needs_sweep, cpus_changed;

    uint64_t counters_due_ns; /* when the loop must wake to read counters, or 0 */
    uint32_t often_read_vms;

    /* Working space for one sample. */
    uint64_t steady_offset_ns;
    struct native_stack native;
    struct stitched stitched;
    ARRAY(struct sample_frame) running_frames;
    struct buffer new_object_name;
};

/* loop.c */
void *loop_run(void *context);
void loop_on_doorbell(void *context, enum doorbell reason);
/* From other threads: sends a message on the viewer's account, and waits for its answer. */
void loop_ask(struct engine *engine, uint32_t viewer, struct message *message,
              bool (*handler)(struct engine *engine, struct message *message));
/* For a handler with much to do: false once it should return, and go on in the next step. */
bool loop_has_time(const struct engine *engine);
/* Whether a handler that waits for VMs on the viewer's behalf should answer without them. */
bool loop_gives_up(const struct engine *engine, uint32_t viewer, uint64_t deadline_ns);

/* errands.c. An errand is a job whose result comes back to the loop. Put it first in a struct that you allocate. */
struct errand {
    struct job job;
    struct message result;
    struct engine *engine;
    struct vm_handle *vm; /* held; or NULL */
    bool wakes_loop;      /* else the result waits for the next step. `work` may change it. */
    /* Runs on a job's thread, and must not touch the engine's state. */
    void (*work)(struct errand *errand);
    /* Runs on the loop, and the errand is freed afterwards. `vm` is NULL if that has ended. */
    void (*finish)(struct engine *engine, struct errand *errand, struct vm *vm);
};
void errand_submit(struct engine *engine, struct errand *errand, struct account *account);
void errand_submit_for(struct engine *engine, struct errand *errand, const struct vm *vm);

/* users.c */
struct engine_user *users_find(struct engine *engine, uint32_t uid);
bool user_has_time(const struct engine_user *user);
/* Charges the loop's time from then until now, and returns now. */
uint64_t user_spend(struct engine *engine, struct engine_user *user, uint64_t since_ns);
void users_begin_step(struct engine *engine);
/* Returns the time that the busiest user took. */
uint64_t users_end_turn(struct engine *engine);
void users_free(struct engine *engine);

/* ownership.c */
void ownership_check(struct engine *engine, struct vm *vm);
/* Whether the process has become that user's, and the VM is root's only until the loop has confirmed that. */
bool ownership_is_passing_to(struct engine *engine, struct vm *vm, uint32_t uid);
void ownership_tend(struct engine *engine, struct vm *vm, uint64_t now_ns);

/* discovery.c */
void discovery_read_feed(struct engine *engine);
void discovery_sweep(struct engine *engine);
void discovery_request(struct engine *engine, uint32_t pid);
/* For an examination that is in neither of its user's lists. */
void examination_begin(struct engine *engine, struct examination *examination);
void examination_free(struct engine *engine, struct examination *examination);
/* Whether one of the user's examinations that was wanted before `time_ns` has yet to finish. */
bool discovery_is_behind(const struct engine_user *user, uint64_t time_ns);

/* postponed.c */
void postponed_add(struct examination *examination);
void postponed_remove(struct examination *examination);
void postponed_retry(struct engine *engine, uint64_t now_ns);

/* vm.c */
/* Takes `space`. NULL, with the reason, if there is no room for another VM. */
struct vm *vm_start(struct engine *engine, struct task *task, const struct vm_info *info, struct address_space *space,
                    struct cpu_mark first_wanted, struct error *error);
/* Works out its status and the reason, and tells the sinks if those have changed. Returns whether they have. */
bool vm_judge(struct vm *vm);
struct vm *vm_of_handle(const struct engine *engine, const struct vm_handle *handle); /* NULL once it is ending */
void vm_replace_space(struct engine *engine, struct vm *vm, struct address_space *space);
void vm_set_payer(struct engine *engine, struct vm *vm, uint32_t uid);
void vm_charge_descriptors(struct vm *vm);
enum frame_detail vm_wanted_details(const struct vm *vm);
void vm_stop(struct engine *engine, struct vm *vm);
void vm_finish(struct engine *engine, struct vm *vm);

/* image.c */
void image_request(struct engine *engine, struct vm *vm);
void image_tend(struct engine *engine, struct vm *vm, uint64_t now_ns);
void image_set_version(struct vm_info *info, const char *version);
/* For a path that the VM holds now. Returns whether its description has changed. */
bool image_set_path(struct vm *vm, const char *path);

/* method_texts.c */
/* For a new VM, and for one with a new owner or payer: no user gets what was read with another's rights. */
void method_texts_renew(struct engine *engine, struct vm *vm);
/* For a VM whose image has just been read. */
void method_texts_start(struct engine *engine, struct vm *vm);
void method_texts_end(struct engine *engine, struct vm *vm);
void method_texts_tend(struct engine *engine);

/* revisits.c */
void revisits_tend(struct engine *engine, struct vm *vm, uint64_t now_ns);
/* Brings forward those of the viewer's VMs, so that a request sees what has just changed. */
void revisits_hasten(struct engine *engine, uint32_t viewer, uint64_t now_ns);
bool revisit_is_awaited(const struct vm *vm, uint64_t now_ns);

/* counters.c */
void counters_schedule(struct engine *engine, uint64_t now_ns);
/* From other threads: gives a sink its first or last reading. */
void counters_read_for(struct engine *engine, const struct sink *sink);

/* batching.c */
void batching_begin_step(struct engine *engine, uint64_t now_ns);
/* Whether the VM's backlog is to be left alone for now. */
bool batching_holds(const struct engine *engine, const struct vm *vm);
/* The same, once it has counted a record of that size. */
bool batching_takes(struct engine *engine, const struct vm *vm, size_t size);

/* pipeline.c */
void pipeline_on_record(void *context, const void *bytes, size_t size);
/* Goes on with the backlog, as far as its user's turn allows. */
void pipeline_tend(struct engine *engine, struct vm *vm);
void pipeline_deliver_losses(struct engine *engine, struct vm *vm);
/* Counts the CPU time that the VM has used since then as lost. */
void pipeline_deliver_untimed(struct engine *engine, struct vm *vm, struct cpu_mark since);
/* For a record whose C stack, if it has one, is unwound in `engine->native`. The sample lasts until the next
 * one is made. */
struct sample pipeline_stitch(struct engine *engine, const struct vm *vm, const struct ring_record *record,
                              const struct cog_frames *walked);
/* The sample that stands for records that never arrived. It lasts until the next sample is made. */
struct sample pipeline_lost(struct engine *engine, const struct vm *vm);

/* subscriptions.c */
struct subscription *subscription_of(const struct vm *vm, const struct sink *sink); /* or NULL */
/* False while the VM belongs to someone whom the sink may not see. */
bool subscription_is_active(const struct subscription *subscription, const struct vm *vm);
void subscriptions_offer(struct engine *engine, struct vm *vm, struct sink *sink);
void subscriptions_offer_all(struct engine *engine, struct vm *vm);
void subscriptions_withdraw(struct engine *engine, struct vm *vm, const struct sink *sink);
void subscriptions_notify(const struct vm *vm);
/* Starts and stops the VM's timers, waits and followers, as its active subscriptions need. */
void subscriptions_apply(struct engine *engine, struct vm *vm);

/* rates.c. A period of 0 stops the timers at once. Any other takes effect when `timers_job_ns` is 0 again. */
void rate_set(struct engine *engine, struct vm *vm, uint64_t period_ns);

/* delivery.c. `time_ns` is monotonic; for a wait it is the start. */
void deliver_sample(struct engine *engine, struct vm *vm, const struct sample *sample, enum measure measure,
                    uint64_t time_ns, uint64_t amount);
/* For CPU time that was spread from `since_ns` until now. A sink that joined later gets its part. */
void deliver_spread(struct vm *vm, const struct sample *sample, uint64_t since_ns, uint64_t cpu_ns);
/* For a Process that did not run, to the sinks that want those. */
void deliver_process(struct vm *vm, const struct sample *sample, uint64_t time_ns, uint64_t length_ns);

/* sync.c. From other threads: as engine_sync(). With a sink, it also waits for all of that sink's VMs. */
void sync_with(struct engine *engine, uint32_t viewer, const struct sink *sink, uint64_t limit_ns);
#define SYNC_LIMIT_NS (3 * NS_PER_S)

/* followers.c */
void followers_set(struct engine *engine, struct vm *vm, enum follower_kind kind, bool is_wanted);
bool followers_have_ended(const struct vm *vm);
/* Asks for the samples of the VM's Processes until now. */
void followers_flush(const struct vm *vm);
/* Whether it has yet to get ready, as by finding the Processes, or a flush has yet to end. */
bool follower_is_behind(const struct vm *vm, enum follower_kind kind);

/* objects.c */
/* Starts or stops the following of the VM's objects. Returns whether they are followed. Retained sinks
 * hear of it if they lose sight of their objects, or the VM cannot be followed. */
bool objects_follow(struct engine *engine, struct vm *vm, bool is_wanted);
size_t objects_bytes(const struct vm *vm);
/* Adds what the record says of its object to the sample. The frame of its class lasts until the next call. */
void objects_describe(struct engine *engine, const struct vm *vm, const struct ring_record *record,
                      struct sample *sample);
void objects_deliver_fate(const struct vm *vm, uint64_t object_id, enum cog_fate fate);
/* For a sink that will hear no more of the VM. */
void objects_close(const struct vm *vm, const struct subscription *subscription);

/* waits.c */
void waits_enable(struct vm *vm, bool is_wanted);
size_t waits_bytes(const struct vm *vm);
void waits_begin(struct vm *vm, const struct sample *sample, const struct record_header *header);
void waits_end(struct engine *engine, struct vm *vm, const struct record_header *header);
/* A thread has left its CPU, and its stack is not known. */
void waits_note_lack(struct vm *vm);
/* The sample is of a thread that was found off the CPU at `time_ns`. */
void waits_note_found(struct vm *vm, const struct sample *sample, uint64_t time_ns, bool is_runnable);
/* Delivers the time of the waits that go on. Every record made before `until_ns` must have been finished. */
void waits_deliver(struct engine *engine, struct vm *vm, uint64_t until_ns);
