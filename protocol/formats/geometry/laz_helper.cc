/* geomd-laz: runs LASzip on one chunk after another for the daemon. laz_helper.h has the requests. */
#include "protocol/formats/geometry/laz_helper.h"

#include <laszip.hpp>

#include <arithmeticdecoder.hpp>
#include <arithmeticencoder.hpp>
#include <bytestreamin_array.hpp>
#include <bytestreamout_array.hpp>
#include <csignal>
#include <integercompressor.hpp>
#include <lasreaditemraw.hpp>
#include <lasreadpoint.hpp>
#include <laswritepoint.hpp>
#include <sys/resource.h>
#include <unistd.h>
#include <vector>

namespace
{

/* LASzip expects the place of the chunk table before the first chunk. Zero there tells it that there is no table. */
constexpr size_t PLACE_BYTES = 8;

LASzip zip;
size_t point_size;
uint32_t points_per_chunk;

void require(bool holds)
{
    if (!holds)
        _exit(1);
}

void answer(const void *data, size_t size)
{
    require(fwrite_unlocked(data, 1, size, stdout) == size);
}

void answer_with_size(const U8 *data, uint64_t size)
{
    answer(&size, sizeof size);
    answer(data, size);
}

/* A LAS record, as the items that LASzip takes. They are the record's own bytes, but for the first item of formats 6
 * to 10, which has a wider layout. */
struct Point {
    std::vector<U8> record;
    std::vector<U8 *> items;
    union {
        LAStempReadPoint10 wide;
        U8 room[128] = {};
    };
    bool is_wide = zip.items[0].type == LASitem::POINT14;

    Point() : record(point_size)
    {
        for (size_t i = 0, offset = 0; i < zip.num_items; offset += zip.items[i++].size)
            items.push_back(i == 0 && is_wide ? room : &record[offset]);
        wide.extended_point_type = 1;
    }

    void widen()
    {
        ByteStreamInArrayLE in(record.data(), point_size);
        LASreadItemRaw_POINT14_LE reader;
        U32 context = 0;
        reader.init(&in);
        reader.read(room, context);
    }

    void narrow()
    {
        memcpy(&record[0], room, 14); /* the position and the intensity */
        record[14] = wide.extended_return_number | wide.extended_number_of_returns << 4;
        record[15] = wide.extended_classification_flags | wide.extended_scanner_channel << 4 |
                     wide.scan_direction_flag << 6 | wide.edge_of_flight_line << 7;
        record[16] = wide.extended_classification;
        record[17] = wide.user_data;
        memcpy(&record[18], &wide.extended_scan_angle, 2);
        memcpy(&record[20], &wide.point_source_ID, 2);
        memcpy(&record[22], &wide.gps_time, 8);
    }
};

void set_up(const LazRequest &request, U8 *record)
{
    /* laspy's compressor calls its wave packets version 2, which LASzip refuses, though they are version 1's. */
    for (size_t item = 34; item + 6 <= request.size; item += 6)
        if (record[item] == LASitem::WAVEPACKET13 && record[item + 4] == 2)
            record[item + 4] = 1;
    point_size = request.count;
    require(zip.unpack(record, request.size) && zip.check(point_size) && zip.compressor != LASZIP_COMPRESSOR_NONE);
    points_per_chunk = zip.chunk_size;
    answer("", 1);
}

void decode_table(const LazRequest &request, const U8 *table)
{
    std::vector<LazEntry> entries(request.count);
    try {
        ByteStreamInArrayLE in(table, request.size);
        ArithmeticDecoder decoder;
        decoder.init(&in);
        IntegerCompressor integers(&decoder, 32, 2);
        integers.initDecompressor();
        LazEntry last = {};
        for (LazEntry &entry : entries) {
            if (points_per_chunk == LAZ_VARIABLE_CHUNKS)
                entry.points = integers.decompress(last.points, 0);
            entry.bytes = integers.decompress(last.bytes, 1);
            last = entry;
        }
    } catch (int) {
        entries.assign(request.count, {});
    }
    answer(entries.data(), entries.size() * sizeof(LazEntry));
}

void decode(const LazRequest &request, const U8 *chunks)
{
    size_t place = zip.compressor == LASZIP_COMPRESSOR_POINTWISE ? 0 : PLACE_BYTES;
    ByteStreamInArrayLE in(chunks - place, request.size + place);
    zip.chunk_size = points_per_chunk == LAZ_VARIABLE_CHUNKS ? request.count : points_per_chunk;
    LASreadPoint reader;
    require(reader.setup(zip.num_items, zip.items, &zip) && reader.init(&in));
    Point point;
    for (uint64_t left = request.count; left > 0; left--) {
        require(reader.read(point.items.data()));
        /* A chunk has no checksum, but a damaged one hardly ever ends where it should. */
        require(left > 1 || request.verb == LAZ_DECODE_UNENDED || in.tell() == I64(request.size + place));
        if (point.is_wide)
            point.narrow();
        answer(point.record.data(), point_size);
    }
}

void encode(const LazRequest &request, const U8 *records)
{
    ByteStreamOutArrayLE out(request.size);
    LASwritePoint writer;
    require(writer.setup(zip.num_items, zip.items, &zip) && writer.init(&out));
    Point point;
    for (uint64_t i = 0; i < request.count; i++) {
        memcpy(point.record.data(), records + i * point_size, point_size);
        if (point.is_wide)
            point.widen();
        require(writer.write(point.items.data()));
    }
    require(writer.done());
    uint64_t table;
    memcpy(&table, out.getData(), PLACE_BYTES);
    answer_with_size(out.getData() + PLACE_BYTES, table - PLACE_BYTES);
}

void encode_table(const LazRequest &request, const LazEntry *entries)
{
    ByteStreamOutArrayLE out;
    ArithmeticEncoder encoder;
    encoder.init(&out);
    IntegerCompressor integers(&encoder, 32, 2);
    integers.initCompressor();
    for (uint64_t i = 0; i < request.count; i++)
        integers.compress(i ? entries[i - 1].bytes : 0, entries[i].bytes, 1);
    encoder.done();
    answer_with_size(out.getData(), out.getSize());
}

} // namespace

int main()
{
    const rlimit no_core = {};
    setrlimit(RLIMIT_CORE, &no_core);
    /* These reach the daemon's whole process group, and the daemon finishes its calls first. */
    for (int number : {SIGINT, SIGTERM, SIGHUP})
        signal(number, SIG_IGN);
    static char pending[1 << 16];
    setvbuf(stdout, pending, _IOFBF, sizeof pending);
    std::vector<U8> received;
    for (LazRequest request; fread(&request, sizeof request, 1, stdin) == 1;) {
        received.resize(PLACE_BYTES + request.size);
        U8 *content = received.data() + PLACE_BYTES;
        require(fread(content, 1, request.size, stdin) == request.size);
        if (request.verb == LAZ_SET_UP)
            set_up(request, content);
        else if (request.verb == LAZ_DECODE_TABLE)
            decode_table(request, content);
        else if (request.verb == LAZ_ENCODE)
            encode(request, content);
        else if (request.verb == LAZ_ENCODE_TABLE)
            encode_table(request, reinterpret_cast<const LazEntry *>(content));
        else
            decode(request, content);
        require(fflush(stdout) == 0);
    }
}
