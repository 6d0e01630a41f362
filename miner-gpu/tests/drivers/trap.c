/* A library that must not be chosen, such as a toolkit's stub or a cuBLAS of the wrong version. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((constructor)) static void spring(void) {
    fputs("stand-in: the wrong library was loaded\n", stderr);
    abort();
}
