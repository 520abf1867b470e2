/* Steps a real VM, and prints at each instruction what the walker takes for the interpreter's instruction pointer.
 * bench/rig/steps.py judges that. It includes the walker's source, to call its routines one by one.
 *
 * A line has the pc, the innermost frame, its method, and the pointer or 0. A jump through a register or a table in
 * `interpret` may be the one to the next bytecode. Its line goes on with each place that could hold the pointer then.
 */
#include "cog/walker.c" // NOLINT(bugprone-suspicious-include)
#include "tests/replay/tools/tracee.h"

#include <err.h>
#include <stdio.h>

static struct tracee tracee;

static bool is_indirect_jump(u64 next)
{
    return (((next & 0xF0) == 0x40 ? next >> 8 : next) & 0x38FF) == 0x20FF;
}

/* The pointer's byte has just been fetched, and 256 added for the second set of bytecodes. */
static void print_if_fetched(struct cog_walk *walk, u32 place, u64 ip)
{
    for (u32 reg = 0; cog_is_in_bytecodes(walk, ip) && reg < REG_PC; reg++) {
        if ((cog_register(walk, reg) & ~256ULL) == (cog_word(walk, ip) & 0xFF)) {
            printf(" %u=%llx", place, ip);
            return;
        }
    }
}

static void print_step(struct cog_walker *walker)
{
    struct cog_walk *walk = begin(walker);
    walk->registers = tracee.registers;
    u64 pc = tracee.registers.value[REG_PC];
    if (!cog_walk_locate(walk) || !cog_start(walk) || !walk->fp || walk->pc_place != COG_PC_IN_INTERPRETER)
        return;
    u64 method = cog_frame_word(walk, FRAME_METHOD);
    if (is_machine_frame(walk, method))
        return;
    cog_locate_interpreter(walk);
    u64 call = in_interpreter(walk, pc) ? 0 : cog_word(walk, walk->interpreter_call);
    printf("%s%llx %llx %llx %llx", call ? "call-" : "", (call ?: pc) - tracee.vm.bias, walk->fp, method,
           walk->interpreter_ip);
    if (!call && is_indirect_jump(cog_word(walk, pc))) {
        for (u32 reg = 0; reg < REG_PC; reg++)
            print_if_fetched(walk, reg, cog_register(walk, reg));
        for (u32 i = 0; i < INTERPRETER_WORDS; i++)
            print_if_fetched(walk, REG_PC + i, cog_word(walk, cog_register(walk, REG_SP) + i * WORD));
    }
    printf("\n");
}

int main(int count, char **words)
{
    if (count < 4)
        errx(2, "usage: bench-steps CUE INSTRUCTIONS VM ARGUMENT...");
    tracee_start(&tracee, words + 3, words[1]);
    tracee_stop_heartbeat(&tracee);
    struct cog_walker *walker = cog_walker_new(&tracee.target, tracee.vm.build->fp_ranges, &tracee.memory);
    for (u64 left = strtoull(words[2], NULL, 10); left && tracee_step(&tracee); left--)
        print_step(walker);
    cog_walker_free(walker);
    tracee_end(&tracee);
    return 0;
}
