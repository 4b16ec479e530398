/* Round trips through LZ4's fast coder (level 0) and its high-compression coders. */
#include "driver.h"
#include <lz4.h>
#include <lz4hc.h>

static size_t pack(char *to, size_t room, char *from, size_t size, int level) {
    int packed = level == 0 ? LZ4_compress_default(from, to, size, room)
                            : LZ4_compress_HC(from, to, size, room, level);
    REQUIRE(packed > 0);
    return packed;
}

static size_t unpack(char *to, size_t room, char *from, size_t size) {
    int unpacked = LZ4_decompress_safe(from, to, size, room);
    REQUIRE(unpacked > 0);
    return unpacked;
}

int main(int argc, char **argv) {
    for (int left = rounds(argc, argv, 3); left > 0; left--) {
        round_trip(pack, unpack, 8 << 20, 0);
        round_trip(pack, unpack, 2 << 20, 2);
        round_trip(pack, unpack, 1 << 20, 9);
        round_trip(pack, unpack, 1 << 19, 12);
    }
}
