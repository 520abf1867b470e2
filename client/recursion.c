#include "client/recursion.h"

#include <string.h>

enum {
    LONGEST_CYCLE = 32,
    FEWEST_TIMES = 3,
    FEWEST_HIDDEN_FRAMES = 7,
};

struct repetition repetition_at(const char *const *frames, size_t count)
{
    struct repetition best = {1, 1};
    for (size_t length = 1; length <= LONGEST_CYCLE && length * FEWEST_TIMES <= count; length++) {
        size_t end = length;
        while (end < count && strcmp(frames[end], frames[end - length]) == 0)
            end++;
        size_t times = end / length, hidden = (times - 1) * length;
        if (times >= FEWEST_TIMES && hidden >= FEWEST_HIDDEN_FRAMES && hidden > (best.times - 1) * best.length)
            best = (struct repetition){length, times};
    }
    return best;
}
