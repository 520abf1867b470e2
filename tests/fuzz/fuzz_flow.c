/* The input is the machine code of an interpreter. Whatever it is, its ranges are few, in order and within it. */
#include "daemon/symbolize/parser/flow.h"
#include "daemon/symbolize/parser/instruction.h"
#include "util/array.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

enum {
    ADDRESS = 0x1000
};

/* Random bytes seldom decode to their end, or dispatch. So those that fail become a dispatch, with a handler after it.
 */
int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
    static const u8 dispatch[] = {0x0F, 0xB6, 0x46, 0x01, 0x48, 0xFF, 0xC6, 0xFF, 0x24, 0xC1};
    static struct cog_build build;
    ARRAY(u8) bytes = {0};
    ARRAY(u64) handlers = {0};
    for (size_t at = 0; at < size;) {
        struct instruction instruction;
        bool decodes = instruction_decode(data + at, size - at, &instruction);
        for (size_t i = 0; i < (decodes ? instruction.size : sizeof dispatch); i++)
            ARRAY_PUSH(&bytes, decodes ? data[at + i] : dispatch[i]);
        if (!decodes)
            ARRAY_PUSH(&handlers, ADDRESS + bytes.count);
        at += decodes ? instruction.size : 1;
    }

    u32 first = build.fp_range_count = size % 2 ? COG_MAX_FP_RANGES - size % 8 : 0;
    flow_add_ip_ranges(
        &(struct interpreter_code){bytes.items, bytes.count, ADDRESS, ADDRESS, handlers.items, handlers.count}, &build);
    if (build.fp_range_count > COG_MAX_FP_RANGES)
        abort();
    for (u32 i = first; i < build.fp_range_count; i++) {
        const struct cog_fp_range *range = &build.fp_ranges[i];
        bool begins_local = i == first || range->local > range[-1].local;
        if (range->start >= bytes.count || (begins_local ? range->start != 0 : range->start <= range[-1].start))
            abort();
    }
    ARRAY_FREE(&bytes);
    ARRAY_FREE(&handlers);
    return 0;
}
