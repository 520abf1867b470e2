/* The plugin's C++ half. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* Sorts some thousands of numbers, and returns their median. */
unsigned median_of_numbers(unsigned seed);

#ifdef __cplusplus
}
#endif
