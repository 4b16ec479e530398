/* Round trips through bzip2, with its smallest and largest blocks. */
#include "driver.h"
#include <bzlib.h>

/* The library asks for this when it is built without stdio. */
void bz_internal_error(int code) { REQUIRE(code == 0); }

static size_t pack(char *to, size_t room, char *from, size_t size, int level) {
    unsigned packed = room;
    REQUIRE(BZ2_bzBuffToBuffCompress(to, &packed, from, size, level, 0, 0) == BZ_OK);
    return packed;
}

static size_t unpack(char *to, size_t room, char *from, size_t size) {
    /* There are two decoders; take them in turn. */
    static int in_little_memory = 1;
    in_little_memory = !in_little_memory;
    unsigned unpacked = room;
    REQUIRE(BZ2_bzBuffToBuffDecompress(to, &unpacked, from, size, in_little_memory, 0) == BZ_OK);
    return unpacked;
}

int main(int argc, char **argv) {
    for (int left = rounds(argc, argv, 3); left > 0; left--) {
        round_trip(pack, unpack, 1 << 20, 9);
        round_trip(pack, unpack, 1 << 19, 1);
        /* A short block has a sort of its own. */
        round_trip(pack, unpack, 9000, 1);
    }
}
