/* What the drivers share: seeded input, a checksum, and a round trip through a codec. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE_NAME__, __LINE__, #condition), exit(1)))

#define CHECKSUM_START 0xcbf29ce484222325u

/* FNV-1a. */
static inline uint64_t checksum(uint64_t sum, const void *data, size_t size) {
    const unsigned char *bytes = data;
    for (size_t i = 0; i < size; i++) sum = (sum ^ bytes[i]) * 0x100000001b3u;
    return sum;
}

static inline uint32_t random_below(uint32_t limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 33) % limit;
}

/* The first argument, if there is one, replaces the usual number of rounds. */
static inline int rounds(int argc, char **argv, int usual) {
    int count = argc > 1 ? atoi(argv[1]) : usual;
    REQUIRE(count > 0);
    return count;
}

/* Mostly words of a skewed vocabulary, with some runs, some noise and some long repeats. */
static inline void fill(char *data, size_t size) {
    enum { WORDS = 2048, LONGEST = 12 };
    static char words[WORDS][LONGEST];
    for (int word = 0; word < WORDS; word++) {
        int length = 2 + random_below(LONGEST - 3);
        for (int i = 0; i < length; i++) words[word][i] = 'a' + random_below(1 + random_below(26));
        words[word][length] = ' ';
        words[word][length + 1] = 0;
    }
    for (size_t at = 0; at < size;) {
        uint32_t kind = random_below(400);
        size_t end = at + 1 + random_below(200);
        if (end > size) end = size;
        if (kind == 0) {
            memset(data + at, random_below(256), end - at);
            at = end;
        } else if (kind == 1) {
            while (at < end) data[at++] = random_below(256);
        } else if (kind == 2 && at > 0) {
            for (size_t from = random_below(at); at < end;) data[at++] = data[from++];
        } else {
            const char *word = words[random_below(1 + random_below(WORDS))];
            while (*word && at < size) data[at++] = *word++;
        }
    }
}

/* Each gives the size of its output. */
typedef size_t Pack(char *to, size_t room, char *from, size_t size, int level);
typedef size_t Unpack(char *to, size_t room, char *from, size_t size);

/* Packs fresh input, prints the size and checksum of the result, and requires it to unpack. */
static inline void round_trip(Pack *pack, Unpack *unpack, size_t size, int level) {
    size_t room = size + size / 8 + 1024;
    char *input = malloc(size), *packed = malloc(room), *output = malloc(size);
    REQUIRE(input && packed && output);
    fill(input, size);
    size_t packed_size = pack(packed, room, input, size, level);
    REQUIRE(unpack(output, size, packed, packed_size) == size);
    REQUIRE(memcmp(input, output, size) == 0);
    printf("level %2d: %zu -> %zu bytes, checksum %016llx\n", level, size, packed_size,
           (unsigned long long)checksum(CHECKSUM_START, packed, packed_size));
    free(input);
    free(packed);
    free(output);
}
