/* The little of the C library that lz4, zlib, bzip2 and their drivers need. No WASI library exists for
   64-bit memories. The build gives this one file the name of each standard header. */
#pragma once
#include <stddef.h>

typedef struct File FILE;
extern FILE *const stdout, *const stderr;

int fprintf(FILE *file, const char *format, ...);
#define printf(...) fprintf(stdout, __VA_ARGS__)

_Noreturn void exit(int status);
int atoi(const char *text);
void *malloc(size_t size);
void *calloc(size_t count, size_t size);
void free(void *block);

/* The compiler makes the first three from instructions. */
void *memcpy(void *to, const void *from, size_t size);
void *memmove(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
int memcmp(const void *a, const void *b, size_t size);
