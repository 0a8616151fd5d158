#include "protocol/formats/geometry/laz.h"

#ifdef GEOMD_LASZIP

#include "protocol/formats/geometry/strided.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <laszip/laszip_api.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Even a run of equal points takes more than a byte for so many. */
enum { MOST_POINTS_PER_BYTE = 1024, POINTWISE_COMPRESSOR = 1, STALL_SECONDS = 20, COMPLAINT_BYTES = 200 };

struct Laz {
    pid_t child;
    char *complaint; /* LASzip's, in memory shared with the child */
    FILE *records;
    uint8_t *block;
    size_t point_size;
    int64_t taken;
};

static void pack_point(const laszip_point_struct *point, const LasHeader *header, const LasLayout *layout,
                       uint8_t *record)
{
    memcpy(record, (int32_t[]){point->X, point->Y, point->Z}, 12);
    memcpy(record + 12, &point->intensity, 2);
    record[17] = point->user_data;
    int line_flags = point->scan_direction_flag << 6 | point->edge_of_flight_line << 7;
    if (header->point_format < LAS_FIRST_MODERN_FORMAT) {
        record[14] = (uint8_t)(point->return_number | point->number_of_returns << 3 | line_flags);
        record[15] = (uint8_t)(point->classification | point->synthetic_flag << 5 | point->keypoint_flag << 6 |
                               point->withheld_flag << 7);
        record[16] = (uint8_t)point->scan_angle_rank;
        memcpy(record + 18, &point->point_source_ID, 2);
    } else {
        record[14] = (uint8_t)(point->extended_return_number | point->extended_number_of_returns << 4);
        record[15] =
            (uint8_t)(point->extended_classification_flags | point->extended_scanner_channel << 4 | line_flags);
        record[16] = point->extended_classification;
        memcpy(record + 18, &point->extended_scan_angle, 2);
        memcpy(record + 20, &point->point_source_ID, 2);
    }
    if (layout->time)
        memcpy(record + layout->time, &point->gps_time, 8);
    if (layout->color)
        memcpy(record + layout->color, point->rgb, layout->infrared ? 8 : 6);
    if (point->num_extra_bytes > 0 && point->num_extra_bytes == header->point_size - layout->size)
        memcpy(record + layout->size, point->extra_bytes, (size_t)point->num_extra_bytes);
}

/* Leaves the child the pipe as its standard output, and none of the daemon's sockets or signal handlers. */
static bool isolate(int pipe_end)
{
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
    bool has_output = dup2(pipe_end, STDOUT_FILENO) >= 0;
    closefrom(STDERR_FILENO);
    return has_output && sigprocmask(SIG_SETMASK, &none, NULL) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
           setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0;
}

/* laspy's compressor calls its wave packets version 2, which LASzip refuses, though they are version 1's. */
static bool relabel_wave_packets(Cursor record, FILE *copy)
{
    enum { ITEMS_OFFSET = 34, WAVE_PACKET_ITEM = 9 };
    cursor_take(&record, ITEMS_OFFSET);
    for (uint16_t item[3]; cursor_read(&record, item, sizeof item), !record.overrun;) /* type, size, version */
        if (item[0] == WAVE_PACKET_ITEM && item[2] == 2)
            return fseek(copy, (long)cursor_offset(&record) - 2, SEEK_SET) == 0 && fputc(1, copy) == 1;
    return true;
}

/* LASzip's C interface opens only paths. */
static bool open_reader(laszip_POINTER reader, const Buffer *content, const LasFile *file)
{
    int descriptor = memfd_create("laz", 0);
    FILE *copy = fdopen(descriptor, "w");
    if (!copy || fwrite(content->data, content->size, 1, copy) != 1 || !relabel_wave_packets(file->laszip, copy) ||
        fflush(copy) != 0)
        return false;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return laszip_open_reader(reader, path, &(laszip_BOOL){0}) == 0;
}

/* In the child. It stops at the first failure, which the parent sees as missing records. */
static void decompress(laszip_POINTER reader, const Buffer *content, const LasFile *file, uint8_t *record)
{
    const LasHeader *header = &file->header;
    LasLayout layout = las_layout(header->point_format);
    alarm(STALL_SECONDS + (unsigned)(content->size >> 26));
    laszip_point_struct *point;
    FILE *out = fdopen(STDOUT_FILENO, "w");
    if (!out || !open_reader(reader, content, file) || laszip_get_point_pointer(reader, &point) != 0)
        return;
    for (uint64_t i = 0; i < header->count && laszip_read_point(reader) == 0; i++) {
        if (i % STRIDED_BLOCK == 0)
            alarm(STALL_SECONDS);
        pack_point(point, header, &layout, record);
        fwrite_unlocked(record, header->point_size, 1, out);
    }
    fflush(out);
}

static _Noreturn void run_child(Laz *laz, int pipe_end, const Buffer *content, const LasFile *file)
{
    laszip_POINTER reader;
    char *complaint;
    if (isolate(pipe_end) && laszip_create(&reader) == 0) {
        decompress(reader, content, file, laz->block);
        if (laszip_get_error(reader, &complaint) == 0)
            snprintf(laz->complaint, COMPLAINT_BYTES, "%.*s", (int)strcspn(complaint, "("), complaint);
    }
    _exit(0);
}

static void unmap_complaint(void *complaint)
{
    munmap(complaint, COMPLAINT_BYTES);
}

static void end_child(void *resource)
{
    Laz *laz = resource;
    if (laz->records)
        fclose(laz->records);
    kill(laz->child, SIGKILL);
    while (waitpid(laz->child, NULL, 0) < 0 && errno == EINTR)
        continue;
}

static Status cannot_start(void)
{
    return FAIL(STATUS_UNAVAILABLE, "LASzip cannot be started: %m; try again");
}

/* The points begin with the place of the chunk table that follows them. */
static Status check_length(const LasFile *file)
{
    Cursor points = file->points, laszip = file->laszip;
    if (!laszip.at)
        return INVALID("its points are compressed, but it has no LASzip record");
    bool has_table = CURSOR_GET(&laszip, uint16_t) > POINTWISE_COMPRESSOR && file->header.count > 0;
    if ((has_table && CURSOR_GET(&points, int64_t) > points.end - points.start - 8) || points.overrun ||
        file->header.count / MOST_POINTS_PER_BYTE > cursor_left(&points))
        return INVALID("byte %td: the file is cut off in its %" PRIu64 " compressed points", points.end - points.start,
                       file->header.count);
    return STATUS_OK;
}

Status laz_open(Reading *reading, const LasFile *file, Laz **opened)
{
    TRY(check_length(file));
    TRY(ARENA_ZEROED(reading->arena, 1, opened));
    Laz *laz = *opened;
    laz->point_size = file->header.point_size;
    TRY(ARENA_ZEROED(reading->arena, STRIDED_BLOCK * laz->point_size, &laz->block));
    laz->complaint = mmap(NULL, COMPLAINT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (laz->complaint == MAP_FAILED)
        return cannot_start();
    TRY(arena_defer(reading->arena, unmap_complaint, laz->complaint));
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return cannot_start();
    laz->child = fork();
    if (laz->child == 0)
        run_child(laz, ends[1], reading->content, file);
    laz->records = laz->child > 0 ? fdopen(ends[0], "r") : NULL;
    Status status = laz->records ? STATUS_OK : cannot_start();
    close(ends[1]);
    if (!laz->records)
        close(ends[0]);
    if (laz->child > 0)
        TRY(arena_defer(reading->arena, end_child, laz));
    return status;
}

Status laz_next(Laz *laz, int64_t count, Cursor *records)
{
    int64_t got = (int64_t)fread(laz->block, laz->point_size, (size_t)count, laz->records);
    laz->taken += got;
    if (got < count)
        return INVALID("the compressed points are cut off or damaged: LASzip stopped at point %" PRId64 ": %.*s",
                       laz->taken, COMPLAINT_BYTES, *laz->complaint ? laz->complaint : "it crashed or stalled");
    *records = (Cursor){laz->block, laz->block, laz->block + (size_t)count * laz->point_size};
    return STATUS_OK;
}

#else

Status laz_open(Reading *reading, const LasFile *file, Laz **opened)
{
    return INVALID("this geomd was built without LASzip, so it cannot read LAZ; decompress the file to LAS, or rebuild "
                   "with LASzip installed");
}

Status laz_next(Laz *laz, int64_t count, Cursor *records)
{
    return laz_open(NULL, NULL, &laz);
}

#endif
