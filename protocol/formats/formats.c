#include "protocol/formats/formats.h"

#include "common/interruption.h"
#include "protocol/formats/array/list.h"
#include "protocol/formats/bundle/list.h"
#include "protocol/formats/crs/wkt.h"
#include "protocol/formats/encoding.h"
#include "protocol/formats/geometry/list.h"
#include "protocol/formats/grid/list.h"
#include "protocol/formats/gzip.h"
#include "protocol/formats/input.h"
#include "protocol/formats/output.h"
#include "protocol/formats/placing.h"
#include "protocol/formats/report/list.h"
#include "protocol/formats/weather/list.h"
#include "protocol/text_field.h"

#include <math.h>
#include <stdio.h>
#include <strings.h>

#define EACH_FORMAT(X) \
    ARRAY_FORMATS(X) GEOMETRY_FORMATS(X) GRID_FORMATS(X) WEATHER_FORMATS(X) BUNDLE_FORMATS(X) REPORT_FORMATS(X)
#define DECLARE(name) extern const Format name##_format;
#define ADDRESS(name) &name##_format,

EACH_FORMAT(DECLARE)
static const Format *const formats[] = {EACH_FORMAT(ADDRESS)};

enum { MOST_NAMES = 96, START_BYTES = 256 << 10 };

static void drop_gz(char *name)
{
    if (has_extension(name, "gz"))
        name[strlen(name) - 3] = '\0';
}

/* Adds the new ones of `more` to a list for a message. */
static void collect(const char **names, const char *const *more)
{
    for (; more && *more; more++) {
        int count = 0;
        while (names[count] && strcmp(names[count], *more) != 0)
            count++;
        if (count < MOST_NAMES)
            names[count] = *more;
    }
}

static Status find_reader(const Reading *reading, const Format **found)
{
    const char *known[MOST_NAMES + 1] = {0};
    *found = NULL;
    for (int i = 0; i < COUNT_OF(formats); i++) {
        const Format *format = formats[i];
        if (!format->read)
            continue;
        collect(known, format->extensions);
        for (const char *const *extension = format->extensions; *extension; extension++) {
            if (!has_extension(reading->name, *extension) || (format->recognize && !format->recognize(reading)))
                continue;
            *found = format;
            if (format->recognize)
                return STATUS_OK;
        }
    }
    if (!*found)
        return INVALID("its name and content fit no format that can be read; the extensions are %s",
                       names_text(known).text);
    return STATUS_OK;
}

/* One whose reader can do with the start of a file. */
static const Format *find_format_to_begin(const char *name)
{
    for (int i = 0; i < COUNT_OF(formats); i++)
        if ((formats[i]->size_with_records || formats[i]->reads_from_front) &&
            has_extension(name, formats[i]->extensions[0]))
            return formats[i];
    return NULL;
}

/* Reads a file that was handed over, as far as its format needs it in memory. */
static Status load(const Reading *reading, File *file)
{
    const Format *format = find_format_to_begin(file->name);
    if (format && format->size_with_records) {
        TRY(input_load(reading->arena, file, START_BYTES));
        Reading start = {file->name, file->content, .arena = reading->arena};
        if (file->unread && format->size_with_records(&start) == file->content->size + file->unread)
            return STATUS_OK;
    }
    return input_load(reading->arena, file, SIZE_MAX);
}

static Status unpack(const Reading *reading, const File *sent, File *file)
{
    const char *name = sent->name;
    for (const char *at = name; *at; at++)
        if (*at == '/' || *at == '\\')
            name = at + 1;
    *file = *sent;
    snprintf(file->name, sizeof file->name, "%s", name);
    TRY(load(reading, file));
    bool named_gz = has_extension(file->name, "gz");
    drop_gz(file->name);
    if (!gzip_has_magic(file->content->data, file->content->size))
        return STATUS_OK; /* browsers unpack a download and keep its name */
    Buffer *unpacked;
    Status status = gzip_unpack(file->content->data, file->content->size, &unpacked);
    if (status == STATUS_INVALID_ARGUMENT && !named_gz)
        return STATUS_OK; /* a binary file may begin with those bytes by chance */
    TRY(status);
    file->content = unpacked;
    return buffer_defer(reading->arena, unpacked);
}

/* A file leads its sidecars. Otherwise the first that belongs to a format of many files leads; the rest may be
 * anything. */
static Status choose_leader(Reading *reading, const Format **format)
{
    int sidecars = 0;
    for (int i = 0; i < reading->file_count; i++)
        sidecars += is_sidecar(reading->files[i].name);
    for (int i = 0; i < reading->file_count; i++) {
        if (reading->file_count > 1 && is_sidecar(reading->files[i].name))
            continue;
        reading->name = reading->files[i].name;
        reading->content = reading->files[i].content;
        reading->partly_read = reading->files[i].unread ? &reading->files[i] : NULL;
        Status status = find_reader(reading, format);
        if (reading->file_count - sidecars <= 1 || (status == STATUS_OK && (*format)->reads_many_files))
            return status;
    }
    reading->name = NULL;
    return INVALID(
        "got %d files; send one, with any world file, .prj and .aux.xml, or the cameras, images and points3D files of "
        "a COLMAP model",
        reading->file_count);
}

static Status read_files(Reading *reading, const File *sent, const FileOptions *options, Object *object)
{
    File *files;
    TRY(ARENA_NEW(reading->arena, (size_t)reading->file_count, &files));
    for (int i = 0; i < reading->file_count; i++) {
        reading->name = sent[i].name;
        TRY(unpack(reading, &sent[i], &files[i]));
        TRY(recode_utf16(reading->arena, &files[i].content));
    }
    reading->files = files;
    const Format *format;
    TRY(choose_leader(reading, &format));
    if (reading->content->size == 0 && !format->reads_many_files)
        return INVALID("the file is empty");
    reading->columns = options->columns;
    reading->lod = options->has_lod ? &options->lod : NULL;
    Status status = format->read(reading, object);
    TRY(interruption_check()); /* after one, what the reader made or said means nothing */
    TRY(status);
    if (reading->columns)
        return INVALID_FIELD("columns", "is for tables of points: text, or a 2D array in NPY");
    if (reading->lod)
        return INVALID_FIELD("lod", "is for CityJSON");
    return place_object(reading, options, object);
}

Status formats_read(const File *files, int file_count, const FileOptions *options, KindSet wanted, json_t *warnings,
                    Object *object)
{
    Arena arena = {0};
    Reading reading = {.file_count = file_count, .wanted = wanted, .arena = &arena, .warnings = warnings};
    Status status = read_files(&reading, files, options, object);
    if (status != STATUS_OK && reading.name) /* a reader of many files points `name` at the one at fault */
        error_prefix("%s", reading.name);
    arena_release(&arena);
    return status;
}

bool formats_read_from_front(const char *name)
{
    const Format *format = find_format_to_begin(name);
    return format && format->reads_from_front;
}

Status formats_foresee_size(const char *name, Arrival *content, size_t *size)
{
    const Format *format = find_format_to_begin(name);
    TRY(arrival_await(content, START_BYTES));
    Arena arena = {0};
    Buffer start = {(uint8_t *)content->data, START_BYTES, .references = 1};
    bool has_start = format && format->size_with_records && content->size >= START_BYTES;
    *size = has_start ? format->size_with_records(&(Reading){name, &start, .arena = &arena}) : 0;
    *size = *size > START_BYTES && *size <= content->most ? *size : 0;
    arena_release(&arena);
    return STATUS_OK;
}

Status formats_read_arriving(const char *name, Arrival *content, size_t size, KindSet wanted, json_t *warnings,
                             Object *object)
{
    File file = {.unread = size ? size - START_BYTES : 0, .descriptor = -1};
    snprintf(file.name, sizeof file.name, "%s", name);
    TRY(size ? buffer_copy(content->data, START_BYTES, &file.content)
             : buffer_borrow(content->data, content->size, &file.content));
    Arena arena = {0};
    Reading reading = {.arriving = content, .file_count = 1, .wanted = wanted, .arena = &arena, .warnings = warnings};
    Status status = read_files(&reading, &file, &(FileOptions){0}, object);
    arena_release(&arena);
    buffer_release(file.content);
    TRY(status);
    if (!size)
        return content->is_whole ? STATUS_OK : INVALID("its reader stopped before its end");
    TRY(arrival_await(content, size + 1));
    return content->size == size ? STATUS_OK : INVALID("more follows its records");
}

static void stem_of(const File *file, char stem[sizeof file->name])
{
    memcpy(stem, file->name, sizeof file->name);
    drop_gz(stem);
    if (strrchr(stem, '.'))
        *strrchr(stem, '.') = '\0';
}

bool formats_go_together(const File *files, int count, int file, int leader)
{
    int leaders = 0;
    for (int i = 0; i < count && leaders < 2; i++)
        leaders += !is_sidecar(files[i].name);
    if (leaders < 2)
        return leader == 0;
    if (is_sidecar(files[leader].name) || !is_sidecar(files[file].name))
        return file == leader && !is_sidecar(files[leader].name);
    char own[sizeof files->name], led[sizeof files->name];
    stem_of(&files[file], own);
    stem_of(&files[leader], led);
    size_t length = strlen(files[leader].name);
    return strcmp(own, led) == 0 || (strncmp(own, files[leader].name, length) == 0 && strchr(".", own[length]));
}

Status formats_find_writer(const char *name, const Format **format)
{
    char plain[64];
    snprintf(plain, sizeof plain, "%s", name);
    drop_gz(plain);
    const char *known[MOST_NAMES + 1] = {0};
    for (int i = 0; i < COUNT_OF(formats); i++) {
        *format = formats[i];
        collect(known, formats[i]->names);
        for (const char *const *candidate = formats[i]->names; candidate && *candidate; candidate++)
            if (strcasecmp(*candidate, plain) == 0)
                return STATUS_OK;
    }
    return INVALID_FIELD("format", "\"%s\" cannot be written; choose %s", name, names_text(known).text);
}

bool formats_want_sites(const char *name)
{
    const Format *format;
    return name && formats_find_writer(name, &format) == STATUS_OK && !format->holds_one_array;
}

Status formats_require_kind(const Format *format, Kind kind)
{
    if (format->writes & KIND_BIT(kind))
        return STATUS_OK;
    const char *fitting[MOST_NAMES + 1] = {0};
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (formats[i]->writes & KIND_BIT(kind))
            collect(fitting, NAMES(formats[i]->names[0]));
    return INVALID_FIELD("format", "%s cannot hold a %s; choose %s", format->names[0], kind_name(kind),
                         names_text(fitting).text);
}

static Status leave_out_text(const Writing *writing, const Format *format, const Object **object)
{
    const Object *whole = *object;
    Object *copy = NULL;
    for (const Member *member = whole->members; member < whole->members + whole->member_count; member++) {
        if (!text_field_strings(&member->array))
            continue;
        if (!copy) {
            TRY(object_new_in(writing->arena, whole->kind, &copy));
            TRY(object_copy(copy, whole));
            *object = copy;
        }
        object_remove(copy, member->name);
        warn(writing->warnings, "The format %s has no place for the text in %s; csv, geojson and safetensors keep it.",
             format->names[0], member->name);
    }
    return STATUS_OK;
}

/* Only a table's header and GeoJSON imply longitude and latitude; other files must say so. The object may have been
 * moved since it was read. */
static Status state_implied_crs(const Writing *writing, const Object **object)
{
    const Object *given = *object;
    const char *lonlat = json_string_value(object_meta(given, "lonlat"));
    if (!lonlat || strcmp(lonlat, "named") != 0 || object_text(given, "crs"))
        return STATUS_OK;
    const Array *positions = object_positions(given);
    bool fits = positions || (fabs(given->grid.origin[0]) <= 360 && fabs(given->grid.origin[1]) <= 90);
    for (int64_t i = 0; positions && fits && i < array_count(positions); i += positions->shape[1])
        fits = !(fabs(array_get(positions, i)) > 360 || fabs(array_get(positions, i + 1)) > 90);
    if (!fits)
        return STATUS_OK;
    Object *copy;
    TRY(object_new_in(writing->arena, given->kind, &copy));
    TRY(object_copy(copy, given));
    *object = copy;
    return crs_set_epsg(copy, 4326);
}

static Status write_file(const char *name, const Object *object, Writing *writing, OutputFiles *outputs,
                         Buffer **content)
{
    const Format *format;
    TRY(formats_find_writer(name, &format));
    TRY(formats_require_kind(format, object->kind));
    TRY(object_fetch(object));
    if (!format->holds_text) {
        TRY(leave_out_text(writing, format, &object));
        TRY(state_implied_crs(writing, &object));
    }
    bool gzips = has_extension(name, "gz");
    OutputFile *whole = outputs_find(outputs, NULL);
    writing->output = gzips ? NULL : whole;
    writing->outputs = gzips || whole ? NULL : outputs;
    TRY(writer_new(writing->arena, &writing->out));
    TRY_FIELD("format", format->write(writing, object));
    TRY(interruption_check());
    TRY(writing->out->status);
    if (gzips) {
        const Writer *plain = writing->out;
        TRY(writer_new(writing->arena, &writing->out));
        TRY(gzip_pack(plain->data, plain->size, writing->out));
        writing->output = whole;
    }
    TRY(output_flush(writing));
    writing->output = NULL; /* whatever a library writes as it is closed is no part of the file */
    if (whole)
        outputs->were_written = true;
    return writer_finish_for_sending(writing->out, content);
}

Status formats_write(const char *name, const Object *object, json_t *warnings, OutputFiles *outputs, Buffer **content)
{
    Arena arena = {0};
    Status status = write_file(name, object, &(Writing){.arena = &arena, .warnings = warnings}, outputs, content);
    arena_release(&arena);
    return status;
}

bool formats_write_from_front(const char *name)
{
    const Format *format;
    return name && !has_extension(name, "gz") && formats_find_writer(name, &format) == STATUS_OK &&
           format->writes_from_front;
}

Status formats_write_arriving(const char *name, const Object *object, Arrival *sites, json_t *warnings,
                              OutputFile *output)
{
    Arena arena = {0};
    Buffer *empty = NULL;
    Status status = write_file(name, object, &(Writing){.arena = &arena, .warnings = warnings, .sites = sites},
                               &(OutputFiles){output, 1}, &empty);
    buffer_release(empty);
    arena_release(&arena);
    return status;
}
