/* See libc.h. WASI's pointers have 32 bits, so all that it is given lies in the stack or in static data. */
#include "libc.h"
#include <stdarg.h>
#include <stdint.h>

#define WASI(name) __attribute__((import_module("wasi_snapshot_preview1"), import_name(#name))) name
_Noreturn void WASI(proc_exit)(int status);
int WASI(args_sizes_get)(uint32_t count, uint32_t size);
int WASI(args_get)(uint32_t pointers, uint32_t text);
int WASI(fd_write)(int descriptor, uint32_t vectors, uint32_t count, uint32_t written);

enum { PAGE = 1 << 16, MAX_ARGS = 16, MAX_TEXT = 4096 };

static uint32_t narrow(const void *pointer) { return (uint32_t)(uintptr_t)pointer; }

void exit(int status) { proc_exit(status); }

int main(int argc, char **argv);

void _start(void) {
    static char text[MAX_TEXT], *argv[MAX_ARGS + 1];
    uint32_t count, size, pointers[MAX_ARGS];
    if (args_sizes_get(narrow(&count), narrow(&size)) || count > MAX_ARGS || size > MAX_TEXT) exit(2);
    if (args_get(narrow(pointers), narrow(text))) exit(2);
    for (uint32_t i = 0; i < count; i++) argv[i] = (char *)(uintptr_t)pointers[i];
    exit(main(count, argv));
}

int atoi(const char *text) {
    int number = 0;
    while (*text >= '0' && *text <= '9') number = number * 10 + *text++ - '0';
    return number;
}

int memcmp(const void *a, const void *b, size_t size) {
    for (const unsigned char *x = a, *y = b; size > 0; size--, x++, y++) {
        if (*x != *y) return *x - *y;
    }
    return 0;
}

/* Blocks are handed out in order, and their room is used again once all are free. */
extern char __heap_base;
static size_t heap_used, live_blocks;

void *malloc(size_t size) {
    char *block = &__heap_base + heap_used;
    heap_used += (size + 15) & ~(size_t)15;
    size_t needed = ((size_t)&__heap_base + heap_used) / PAGE + 1, pages = __builtin_wasm_memory_size(0);
    if (needed > pages && __builtin_wasm_memory_grow(0, needed - pages) == SIZE_MAX) exit(2);
    live_blocks++;
    return block;
}

void *calloc(size_t count, size_t size) { return __builtin_memset(malloc(count * size), 0, count * size); }

void free(void *block) {
    if (block && --live_blocks == 0) heap_used = 0;
}

struct File {
    int descriptor;
};
FILE *const stdout = &(FILE){1}, *const stderr = &(FILE){2};

static void put(FILE *file, char character) {
    uint32_t written, vector[2] = {narrow(&character), 1};
    if (fd_write(file->descriptor, narrow(vector), 1, narrow(&written))) exit(2);
}

static void put_number(FILE *file, uint64_t number, unsigned base, int width, char padding) {
    if (number >= base) {
        put_number(file, number / base, base, width - 1, padding);
    } else {
        while (width-- > 1) put(file, padding);
    }
    put(file, "0123456789abcdef"[number % base]);
}

/* It knows %s, and %d, %u and %x with a width and a size, for numbers that are not negative. */
int fprintf(FILE *file, const char *format, ...) {
    va_list args;
    va_start(args, format);
    for (; *format; format++) {
        if (*format != '%') {
            put(file, *format);
            continue;
        }
        char padding = *++format == '0' ? '0' : ' ';
        int width = atoi(format), is_wide = 0;
        while (*format >= '0' && *format <= '9') format++;
        for (; *format == 'l' || *format == 'z'; format++) is_wide = 1;
        if (*format == 's') {
            for (const char *text = va_arg(args, const char *); *text; text++) put(file, *text);
        } else {
            uint64_t number = is_wide ? va_arg(args, uint64_t) : va_arg(args, unsigned);
            put_number(file, number, *format == 'x' ? 16 : 10, width, padding);
        }
    }
    va_end(args);
    return 0;
}
