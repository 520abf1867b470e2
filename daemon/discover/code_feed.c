#include "daemon/discover/code_feed.h"

#include "util/array.h"
#include "util/map.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>

enum {
    BUFFER_BYTES = 64 * 1024
};

/* libbpf has a reader for such buffers, but it is bound to a BPF map. */
struct cpu_buffer {
    int fd;
    struct perf_event_mmap_page *control;
};

struct code_feed {
    int epoll;
    size_t page_size;
    ARRAY(struct cpu_buffer) buffers;
};

/* The start of a perf record. Its last 8 bytes, which are not declared here, are its time. */
union code_feed_record {
    struct perf_event_header header;
    struct {
        struct perf_event_header header;
        u32 pid, tid;
        u64 start;
        struct {
            u64 size, offset;
            u32 major, minor;
            u64 inode, generation;
        } file;
    } mapping;
    struct {
        struct perf_event_header header;
        u32 pid, parent_pid, tid, parent_tid;
    } fork;
};

static int open_cpu(struct code_feed *feed, int cpu)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TIME,
        .sample_id_all = 1,
        .mmap = 1,
        .mmap2 = 1,
        .task = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .watermark = 1,
        .wakeup_watermark = BUFFER_BYTES / 2,
    };
    AUTO_CLOSE int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    void *memory =
        fd < 0 ? MAP_FAILED : mmap(NULL, feed->page_size + BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return -errno;
    epoll_ctl(feed->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN | EPOLLET});
    ARRAY_PUSH(&feed->buffers, (struct cpu_buffer){take_fd(&fd), memory});
    return 0;
}

static int open_all(struct code_feed *feed)
{
    int failure = 0;
    for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
        int status = open_cpu(feed, cpu);
        failure = status < 0 && status != -ENODEV ? status : failure;
    }
    return failure;
}

static void close_all(struct code_feed *feed)
{
    ARRAY_FOREACH (buffer, &feed->buffers) {
        munmap(buffer->control, feed->page_size + BUFFER_BYTES);
        close(buffer->fd);
    }
    ARRAY_FREE(&feed->buffers);
}

int code_feed_new(struct code_feed **feed, struct error *error)
{
    struct code_feed *made = xcalloc(1, sizeof *made);
    made->page_size = sysconf(_SC_PAGESIZE);
    made->epoll = epoll_create1(EPOLL_CLOEXEC);
    int status = made->epoll < 0 ? -errno : open_all(made);
    if (status == 0) {
        *feed = made;
        return 0;
    }
    code_feed_free(made);
    return error_set(error, status, "cannot open a perf event: %s; %s", strerror(-status),
                     status == -EACCES || status == -EPERM
                         ? "run as root, or with CAP_PERFMON (CAP_SYS_ADMIN where kernel.perf_event_paranoid is over 2)"
                         : "the kernel needs CONFIG_PERF_EVENTS");
}

void code_feed_free(struct code_feed *feed)
{
    if (!feed)
        return;
    close_all(feed);
    close_at_scope_end(&feed->epoll);
    free(feed);
}

int code_feed_fd(const struct code_feed *feed)
{
    return feed->epoll;
}

int code_feed_reopen(struct code_feed *feed)
{
    close_all(feed);
    return open_all(feed);
}

static void copy_out(const struct perf_event_mmap_page *control, u64 position, void *to, size_t size)
{
    const char *data = (const char *)control + control->data_offset;
    size_t at = position % BUFFER_BYTES, first = size < BUFFER_BYTES - at ? size : BUFFER_BYTES - at;
    memcpy(to, data + at, first);
    memcpy((char *)to + first, data, size - first);
}

static bool read_buffer(struct perf_event_mmap_page *control, void (*handle)(void *, const struct code_event *),
                        void *context)
{
    u64 head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE), tail = control->data_tail;
    /* The kernel reports a loss only with the next event that fits, so a nearly full buffer counts as a loss too. */
    bool is_whole = head - tail < BUFFER_BYTES - 2 * PATH_MAX;
    for (union code_feed_record record; tail < head; tail += record.header.size) {
        copy_out(control, tail, &record, sizeof record);
        struct code_event event = {.pid = record.fork.pid};
        copy_out(control, tail + record.header.size - sizeof event.time_ns, &event.time_ns, sizeof event.time_ns);
        is_whole &= record.header.type != PERF_RECORD_LOST;
        if (record.header.type == PERF_RECORD_MMAP2) {
            event.start = record.mapping.start;
            event.device = makedev(record.mapping.file.major, record.mapping.file.minor);
            event.inode = record.mapping.file.inode;
            event.file_key = hash_bytes(0, &record.mapping.file, sizeof record.mapping.file);
        } else if (record.header.type == PERF_RECORD_FORK && record.fork.pid != record.fork.parent_pid) {
            event.parent_pid = record.fork.parent_pid;
        }
        /* A process outside the daemon's pid namespace has pid 0. */
        if (event.pid && (event.start || event.parent_pid))
            handle(context, &event);
    }
    __atomic_store_n(&control->data_tail, tail, __ATOMIC_RELEASE);
    return is_whole;
}

bool code_feed_read(struct code_feed *feed, void (*handle)(void *context, const struct code_event *event),
                    void *context)
{
    struct epoll_event ready[16];
    while (epoll_wait(feed->epoll, ready, COUNT_OF(ready), 0) == COUNT_OF(ready)) {
    }
    bool is_whole = true;
    ARRAY_FOREACH (buffer, &feed->buffers)
        is_whole &= read_buffer(buffer->control, handle, context);
    return is_whole;
}
