#include "daemon/inspect/read_frames.h"

#include "daemon/model/details.h"
#include "daemon/model/marker_frames.h"
#include "profile/detail.h"
#include "util/frame_names.h"

uint64_t read_frames_serial_count(const struct cog_processes *read)
{
    return read->names.texts.count + read->sites.all.count;
}

struct sample_frame read_missing_frame(const char *name, struct profile_frame *storage)
{
    *storage = (struct profile_frame){.name = name, .kind = FRAME_MISSING};
    return (struct sample_frame){.serial = frame_serial(SERIAL_CONSTANT, (uintptr_t)name), .frame = storage};
}

struct sample_frame read_frame(const struct cog_processes *read, struct cog_process_frame frame, uint64_t first_serial,
                               struct profile_frame *storage)
{
    if (frame.name == COG_NO_NAME)
        return read_missing_frame(incomplete_frame_name(INCOMPLETE_UNNAMED_METHOD), storage);
    const struct cog_site *site = cog_sites_at(&read->sites, frame.site);
    struct cog_frame walked = {.name = read->names.texts.items[frame.name], .serial = first_serial + frame.name};
    if (site) {
        /* Two versions of a method have one name, so each site gets a serial. */
        walked.serial = first_serial + read->names.texts.count + frame.site - 1;
        walked.code = site->code;
        walked.code_id = site->code_id;
        walked.spot = site->spot;
        walked.receiver = site->receiver;
    } else {
        walked.spot.block = method_of_frame_name(walked.name) == walked.name ? 0 : COG_UNKNOWN;
        walked.receiver = NAME_OF_UNKNOWN_CLASS;
    }
    /* A sink may begin to want lines between a reading and its samples. */
    walked.spot.pc = walked.spot.pc ?: COG_UNKNOWN;
    walked.receiver_number = walked.receiver != NULL;
    struct sample_frame result;
    sample_frame_set_method(&result, storage, &walked, SERIAL_READING);
    return result;
}

void read_frames_want(struct cog_processes *processes, enum frame_detail details)
{
    cog_processes_want_sites(processes, details != 0, details & DETAIL_LINE);
}
