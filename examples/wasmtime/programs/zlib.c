/* Round trips through zlib's stored, fast and lazy coders. */
#include "driver.h"
#include <zlib.h>

static size_t pack(char *to, size_t room, char *from, size_t size, int level) {
    uLongf packed = room;
    REQUIRE(compress2((Bytef *)to, &packed, (Bytef *)from, size, level) == Z_OK);
    return packed;
}

static size_t unpack(char *to, size_t room, char *from, size_t size) {
    uLongf unpacked = room;
    REQUIRE(uncompress((Bytef *)to, &unpacked, (Bytef *)from, size) == Z_OK);
    printf("crc %08lx, ", crc32(0, (Bytef *)to, unpacked));
    return unpacked;
}

int main(int argc, char **argv) {
    for (int left = rounds(argc, argv, 3); left > 0; left--) {
        round_trip(pack, unpack, 1 << 20, 0);
        round_trip(pack, unpack, 2 << 20, 1);
        round_trip(pack, unpack, 1 << 20, 6);
        round_trip(pack, unpack, 1 << 20, 9);
    }
}
