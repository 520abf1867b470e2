/* The CPU profile of V8, as Chrome's DevTools and VS Code open it.
 *
 * It has a single time axis, so lanes follow one another, each under a root of its own, and pauses are left out.
 * A viewer may go by the hit counts or by the samples' times: both add up. */
#include "profile/formats/writers.h"
#include "profile/summary.h"
#include "profile/timeline.h"
#include "util/clock.h"
#include "util/map.h"
#include "util/quote.h"

#include <inttypes.h>

/* A node's id is its index + 1, and 0 means none. */
#define ROOT_ID 1u

struct node {
    const struct profile_frame *frame; /* NULL for the root and for a lane */
    const struct timeline_lane *lane;
    uint32_t first_child, next_sibling;
    uint64_t hits;
};

struct writer {
    FILE *out;
    struct timeline timeline;
    ARRAY(struct node) nodes;
    struct map ids; /* by the id of a lane's node, and a stack */
    ARRAY(uint32_t) path;
    ARRAY(uint32_t) span_ids;
};

static uint32_t add_node(struct writer *writer, uint32_t parent, struct node node)
{
    node.next_sibling = writer->nodes.items[parent - 1].first_child;
    ARRAY_PUSH(&writer->nodes, node);
    return writer->nodes.items[parent - 1].first_child = writer->nodes.count;
}

static uint32_t node_id(struct writer *writer, uint64_t root, uint32_t stack)
{
    const struct timeline *timeline = &writer->timeline;
    uint32_t id = 0;
    for (; stack && !(id = map_get(&writer->ids, root << 32 | stack)); stack = timeline->stacks.items[stack].parent)
        ARRAY_PUSH(&writer->path, stack);
    for (id = id ? id : root; writer->path.count > 0;) {
        stack = writer->path.items[--writer->path.count];
        id = add_node(writer, id, (struct node){.frame = timeline->frames.items[timeline->stacks.items[stack].frame]});
        map_put(&writer->ids, root << 32 | stack, id);
    }
    return id;
}

static void build_nodes(struct writer *writer)
{
    ARRAY_PUSH(&writer->nodes, (struct node){0});
    ARRAY_FOREACH (lane, &writer->timeline.lanes) {
        uint32_t root =
            writer->timeline.lanes.count > 1 ? add_node(writer, ROOT_ID, (struct node){.lane = lane}) : ROOT_ID;
        ARRAY_FOREACH (span, &lane->spans) {
            uint32_t id = node_id(writer, root, span->stack);
            writer->nodes.items[id - 1].hits += span->weight;
            ARRAY_PUSH(&writer->span_ids, id);
        }
    }
}

static void write_node(const struct writer *writer, uint32_t id, const struct format_options *options)
{
    FILE *out = writer->out;
    const struct node *node = &writer->nodes.items[id - 1];
    const struct profile_frame *frame = node->frame;
    AUTO_FREE char *lane_name = node->lane ? xasprintf("%s, %s", node->lane->vm_name, node->lane->name) : NULL;
    fprintf(out, "%s\n{\"id\":%u,\"hitCount\":%" PRIu64 ",\"callFrame\":{\"functionName\":", id == ROOT_ID ? "" : ",",
            id, node->hits);
    quote_write_json(out, frame ? frame->name : lane_name ? lane_name : "(root)");
    fputs(",\"url\":", out);
    quote_write_json(out, frame ? shown_path(frame->file ? frame->file : frame->library, options) : NULL);
    /* A native function's node stands for all its lines. A call frame counts from 0, and a position from 1. */
    uint32_t line = frame && frame->plain_name ? frame->line : 0;
    fprintf(out, ",\"scriptId\":\"0\",\"lineNumber\":%" PRId64 ",\"columnNumber\":%d}", (int64_t)line - 1,
            line ? 0 : -1);
    if (line && node->hits)
        fprintf(out, ",\"positionTicks\":[{\"line\":%u,\"ticks\":%" PRIu64 "}]", line, node->hits);
    fputs(",\"children\":[", out);
    for (uint32_t child = node->first_child; child; child = writer->nodes.items[child - 1].next_sibling) {
        fputs(child == node->first_child ? "" : ",", out);
        write_decimal(out, child);
    }
    fputs("]}", out);
}

/* Returns the duration in microseconds. A sample lasts until the next, so the last one comes twice. */
static uint64_t write_samples(const struct writer *writer, const struct profile *profile)
{
    FILE *out = writer->out;
    size_t count = writer->span_ids.count;
    fputs("\"samples\":[", out);
    for (size_t i = 0; count > 0 && i <= count; i++) {
        fputs_unlocked(i ? "," : "", out);
        write_decimal(out, writer->span_ids.items[i < count ? i : i - 1]);
    }
    fputs(count ? "],\n\"timeDeltas\":[0" : "],\n\"timeDeltas\":[", out);
    uint64_t ns = 0, us = 0;
    ARRAY_FOREACH (lane, &writer->timeline.lanes) {
        ARRAY_FOREACH (span, &lane->spans) {
            ns += profile_mode_counts_bytes(profile->mode) ? span->weight * NS_PER_US : span->duration_ns;
            fputc_unlocked(',', out);
            write_decimal(out, ns / NS_PER_US - us);
            us = ns / NS_PER_US;
        }
    }
    fputs("]", out);
    return us;
}

void cpuprofile_write(const struct profile *profile, const struct format_options *options, FILE *out)
{
    struct writer writer = {.out = out};
    timeline_build(&writer.timeline, profile, options, false);
    build_nodes(&writer);

    fputs("{\"nodes\":[", out);
    for (uint32_t id = ROOT_ID; id <= writer.nodes.count && !ferror(out); id++)
        write_node(&writer, id, options);
    fputs("],\n", out);
    uint64_t duration_us = write_samples(&writer, profile);
    fprintf(out, ",\n\"startTime\":0,\"endTime\":%" PRIu64 ",\"metadata\":", duration_us);
    profile_write_metadata(profile, out);
    fputs("}\n", out);

    ARRAY_FREE(&writer.nodes);
    ARRAY_FREE(&writer.path);
    ARRAY_FREE(&writer.span_ids);
    map_free(&writer.ids);
    timeline_free(&writer.timeline);
}
