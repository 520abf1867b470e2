/* Steps a real VM, and takes a sample at every instruction with the daemon's own walker, unwinder and stitcher.
 *
 * It prints folded stacks in the order of time: a line for each run of instructions that give one stack. With
 * STSPY_STEP_PCS set it prints a line for each instruction, with its address and first bytes as the last frame.
 * STSPY_STEP_DETAIL takes the keys of --detail; there is no source, so a line is a pc. */
#include "cog/walker.h"
#include "daemon/symbolize/stitch.h"
#include "profile/detail.h"
#include "tests/replay/tools/tracee.h"

#include <err.h>
#include <poll.h>
#include <stdio.h>

static struct tracee tracee;
static struct native_stack native;
static struct stitched stitched;

static void copy_and_unwind(struct ring_record *record, struct function_finder *finder)
{
    static u8 stack[1 << 20];
    static struct native_header header;
    u64 sp = tracee.registers.value[REG_SP], size = record->stack->native_end - sp;
    if (record->stack->flags & COG_IN_FAST_PRIMITIVE && !record->stack->native_end)
        size = 0;
    header = (struct native_header){.registers = tracee.registers, .inner_size = size < sizeof stack ? size : 0};
    if (!tracee.memory.read(&tracee.memory, stack, header.inner_size, sp))
        header.inner_size = 0;
    record->native = &header;
    record->inner_stack = stack;
    while (!unwind(&native, record, tracee.space, finder)) {
        poll(&(struct pollfd){function_finder_fd(finder), POLLIN, 0}, 1, 100);
        function_finder_poll(finder);
    }
}

static void sample(struct cog_walker *walker, struct function_finder *finder, const struct cog_image *image)
{
    const struct cog_frames *walked = cog_walker_sample(walker, &tracee.registers);
    struct record_header header = {.pc = tracee.registers.value[REG_PC], .flags = RECORD_HAS_USER_STATE};
    struct ring_record record = {.header = &header, .stack = &walked->stack};
    if (header.pc < walked->stack.code_start || header.pc >= walked->stack.code_end)
        copy_and_unwind(&record, finder);
    stitch(&stitched, &(struct stitch_input){
                          .record = &record,
                          .smalltalk = walked,
                          .native = record.native ? &native : NULL,
                          .image = image,
                      });
}

static void fold(struct buffer *text, bool shows_pc, enum frame_detail details)
{
    for (u32 i = 0; i < stitched.count; i++) {
        buffer_append_text(text, i ? ";" : "");
        detail_append_name(text, stitched.frames[i].frame, details);
    }
    u64 pc = tracee.registers.value[REG_PC];
    if (shows_pc)
        buffer_printf(text, ";@%llx=%016lx", pc - tracee.vm.bias, __builtin_bswap64(cog_vm_word(&tracee.vm, pc)));
}

int main(int count, char **words)
{
    if (count < 5)
        errx(2, "usage: step-vm CUE INSTRUCTIONS beat|still VM ARGUMENT...");
    enum frame_detail details = 0;
    struct error error;
    if (details_parse(&details, getenv("STSPY_STEP_DETAIL"), &error) < 0)
        errx(2, "%s", error.message);
    tracee_start(&tracee, words + 4, words[1]);
    if (strcmp(words[3], "still") == 0)
        tracee_stop_heartbeat(&tracee);
    struct cog_image image;
    cog_image_read(&image, &tracee.vm);
    struct cog_walker *walker = cog_walker_new(&tracee.target, tracee.vm.build->fp_ranges, &tracee.memory);
    cog_walker_want_lines(walker, details & DETAIL_LINE);
    struct function_finder *finder = function_finder_new();

    AUTO_FREE char *previous = NULL;
    u64 run = 0;
    for (u64 left = strtoull(words[2], NULL, 10); left && tracee_step(&tracee); left--, run++) {
        struct buffer text = {0};
        sample(walker, finder, &image);
        fold(&text, getenv("STSPY_STEP_PCS"), details);
        if (previous && strcmp(previous, text.data) != 0) {
            printf("%s %llu\n", previous, run);
            run = 0;
        }
        free(previous);
        previous = buffer_take(&text);
    }
    if (previous)
        printf("%s %llu\n", previous, run);

    function_finder_free(finder);
    cog_walker_free(walker);
    cog_image_clear(&image);
    tracee_end(&tracee);
    return 0;
}
