/* One finished sample, as the engine hands it to a sink. Nothing in it outlives the call. */
#pragma once

#include "cog/fates.h"
#include "daemon/model/vm_info.h"
#include "profile/profile.h"

struct binary;
struct cog_code;
struct vm_sources;

/* Each kind of frame is numbered by a counter of its own. The low bits of a serial hold the kind, so that the numbers
 * do not collide. */
enum serial_source {
    SERIAL_CONSTANT, /* the number is the address of its name, a literal */
    SERIAL_SMALLTALK,
    SERIAL_TRAMPOLINE,
    SERIAL_NATIVE,
    SERIAL_COLLECTOR,
    SERIAL_KERNEL,
    SERIAL_READING, /* a method of a Process that was read from the heap */
    SERIAL_NEW_OBJECT,
    SERIAL_SOURCES,
};

static inline uint64_t frame_serial(enum serial_source source, uint64_t number)
{
    return number * SERIAL_SOURCES + source;
}

struct sample_frame {
    /* Two frames with one serial are the same, apart from `address` and their details. Equal frames may still have
     * different serials. */
    uint64_t serial;
    /* Function names only: lines and inlined calls cost debug information, which the gatherer loads on request. A
     * Smalltalk frame has all its details but the line, and counts its block as the bytecodes do: see details.h. */
    const struct profile_frame *frame;
    struct binary *binary; /* native frames only */
    uint64_t address;
    const struct cog_code *code; /* that of `frame->method` */
    uint32_t receiver_number; /* 0 without a receiver's class. Within one serial, equal numbers mean equal classes. */
};

struct sample {
    const struct vm_info *vm;
    const struct sample_frame *frames; /* the root first; at least one */
    uint32_t frame_count;
    uint64_t time_ns; /* steady time; for a wait, its start */
    uint64_t weight;  /* in the unit of the sink's mode: samples at its own rate, microseconds or bytes */
    struct profile_track track;
    uint16_t cpu;
    uint16_t flags;     /* enum sample_flag */
    bool is_over_share; /* it is lost because its user took more than their share of the daemon */
    /* For each frame, a serial of the stack that ends in it: equal serials mean equal frames and addresses. NULL unless
     * several of the VM's sinks set `takes_stack_serials`. */
    const uint64_t *stack_serials;
    /* If not 0, it stands for samples that were lost at unknown moments between this steady time and `time_ns`. */
    uint64_t lost_since_ns;
    struct vm_sources *sources; /* where its methods' texts can be asked for, or NULL */
    /* For a sink in retained mode: the id under which it will hear more of the allocated object, or 0; and what is
     * known of it now. */
    uint64_t object_id;
    enum cog_fate fate;
};
