/* Stacks in the sanitizers' form, which llvm-symbolizer and `rocefuzz triage` can take further. */
#ifndef ROCE_SHIM_FRAMES_H
#define ROCE_SHIM_FRAMES_H

#include <stddef.h>

/* Writes a line for each of these return addresses of this process, and for each inlined call. */
void roce_shim_print_frames(void *const *frames, size_t count, char *text, size_t room);

#endif
