/* Records a fixture: steps a real VM through one scene of fixtures/workload.st, and prints what the walker reads. */
#include "tests/replay/fixture.h"
#include "tests/replay/tools/scrub.h"

#include <err.h>
#include <stdio.h>

/* The SmallIntegers that the workload stores around each scene, as they pass through a register. */
#define START_MARK (777000001ULL << 3 | 1)
#define END_MARK (777000002ULL << 3 | 1)

static struct tracee tracee;
static struct recorded_memory recorded;
static struct map moment; /* by address; words that are 0 are absent */
static ARRAY(u64) addresses;

static bool read_and_note(struct cog_memory *memory __attribute__((unused)), void *to, size_t size, u64 address)
{
    if (!tracee.memory.read(&tracee.memory, to, size, address))
        return false;
    bool is_code = is_machine_code(&tracee, address);
    if (is_code)
        scrub_code(&tracee, &moment, address, size);
    for (u64 at = address - address % WORD; at < address + size; at += WORD) {
        ARRAY_PUSH(&addresses, at);
        if (!is_code)
            map_put(&moment, at, cog_vm_word(&tracee.vm, at));
    }
    return true;
}

/* Each walker is new, so that it reads every name. */
static char *walk(struct cog_memory *memory)
{
    struct cog_walker *walker = cog_walker_new(&tracee.target, tracee.vm.build->fp_ranges, memory);
    char *text = describe_walk(cog_walker_sample(walker, &tracee.registers));
    cog_walker_free(walker);
    return text;
}

static void print_symbol(const char *name, struct cog_symbol symbol)
{
    if (symbol.address)
        printf("symbol %s %llx %llx\n", name, tracee.vm.bias + symbol.address, symbol.size);
}

static void print_build(const struct cog_build *build)
{
    for (size_t i = 0; i < cog_source_count; i++) {
        if (cog_sources[i].versions & build->version->bit && cog_sources[i].global <= COG_REENTRY_PC)
            print_symbol(cog_sources[i].symbol, build->sources[i]);
    }
    for (int i = 0; i < COG_LANDMARK_COUNT; i++)
        print_symbol(cog_landmark_symbols[i], build->landmarks[i]);
    for (const struct cog_fp_range *range = build->fp_ranges; range < build->fp_ranges + build->fp_range_count; range++)
        printf("fp %x %x %x %hx %x %hhx\n", range->start, range->place.kind, range->place.reg, (u16)range->place.offset,
               range->local, (u8)range->excess);
    if (build->stored_fp_place.kind)
        printf("stored %x\n", build->stored_fp_place.reg);
    printf("begin");
}

static void print_changes(void)
{
    static struct registers previous;
    for (int i = 0; i < REGISTER_COUNT; i++) {
        if (tracee.registers.value[i] != previous.value[i])
            printf("\nr %x %llx", i, tracee.registers.value[i]);
    }
    previous = tracee.registers;

    u64 next = 0;
    ARRAY_FOREACH (address, &addresses) {
        u64 word = map_get(&moment, *address), known;
        if (recorded.memory.read(&recorded.memory, &known, WORD, *address) && known == word)
            continue;
        if (*address != next)
            printf("\nm %llx", *address);
        printf(" %llx", word);
        recorded_memory_put(&recorded, *address, word);
        next = *address + WORD;
    }
    printf("\nwalk");
}

static void record_moment(void)
{
    map_free(&moment);
    addresses.count = 0;
    AUTO_FREE char *live = walk(&(struct cog_memory){read_and_note});
    print_changes();
    AUTO_FREE char *replayed = walk(&recorded.memory);
    if (strcmp(live, replayed) != 0)
        errx(1, "scrubbing changed the walk at %#llx:\n%s\n%s", tracee.registers.value[REG_PC], live, replayed);
}

/* A register may still hold a mark from the rehearsal, so only a change counts. */
static bool step_unless_at(u64 mark)
{
    struct registers before = tracee.registers;
    if (!tracee_step(&tracee))
        errx(1, "the VM quit within the scene");
    for (int i = 0; i < REGISTER_COUNT; i++) {
        if (tracee.registers.value[i] == mark && before.value[i] != mark)
            return false;
    }
    return true;
}

int main(int count, char **words)
{
    u64 stride = count < 4 ? 0 : strtoull(words[2], NULL, 10);
    if (!stride)
        errx(2, "usage: record-vm SCENE INSTRUCTIONS_A_MOMENT VM ARGUMENT...");
    tracee_start(&tracee, words + 3, words[1]);
    tracee_stop_heartbeat(&tracee);
    recorded_memory_init(&recorded);
    print_build(tracee.vm.build);
    while (step_unless_at(START_MARK)) {
    }
    for (u64 steps = 0; step_unless_at(END_MARK); steps++) {
        if (steps % stride == 0)
            record_moment();
    }
    printf("\n");
    tracee_end(&tracee);
    return fflush(stdout) != 0;
}
