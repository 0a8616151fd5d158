#include "protocol/formats/grid/tiff_file.h"
#include "protocol/formats/output.h"

#include <pthread.h>
#include <stdio.h>

static TIFFExtendProc earlier_extender;

static void add_gdal_tags(TIFF *tiff)
{
    static const TIFFFieldInfo tags[] = {
        {TIFFTAG_GDAL_METADATA, TIFF_VARIABLE, TIFF_VARIABLE, TIFF_ASCII, FIELD_CUSTOM, true, false, "GDALMetadata"},
        {TIFFTAG_GDAL_NODATA, TIFF_VARIABLE, TIFF_VARIABLE, TIFF_ASCII, FIELD_CUSTOM, true, false, "GDALNoData"},
    };
    TIFFMergeFieldInfo(tiff, tags, COUNT_OF(tags));
    earlier_extender(tiff);
}

static void set_up_library(void)
{
    TIFFSetErrorHandler(NULL);
    TIFFSetWarningHandler(NULL);
    XTIFFInitialize();
    earlier_extender = TIFFSetTagExtender(add_gdal_tags);
}

static int keep_error(TIFF *tiff, void *handle, const char *module, const char *format, va_list arguments)
{
    TiffFile *file = handle;
    if (!*file->message)
        vsnprintf(file->message, sizeof file->message, format, arguments);
    return true;
}

/* libtiff only warns of a tag whose value lies past the end, and reads on without it. */
static int keep_warning(TIFF *tiff, void *handle, const char *module, const char *format, va_list arguments)
{
    TiffFile *file = handle;
    if (!strstr(format, "IO error"))
        return true;
    file->failed = true;
    return keep_error(tiff, handle, module, format, arguments);
}

static toff_t size_of(thandle_t handle)
{
    const TiffFile *file = handle;
    return file->writing ? output_size(file->writing) : file->source->size;
}

static tmsize_t read_bytes(thandle_t handle, void *bytes, tmsize_t wanted)
{
    TiffFile *file = handle;
    size_t left = file->source && file->position < size_of(file) ? size_of(file) - file->position : 0;
    size_t size = (size_t)wanted < left ? (size_t)wanted : left;
    if (size)
        memcpy(bytes, file->source->data + file->position, size);
    file->position += size;
    return (tmsize_t)size;
}

static tmsize_t write_bytes(thandle_t handle, void *bytes, tmsize_t size)
{
    TiffFile *file = handle;
    if (output_bytes_at(file->writing, file->position, bytes, (size_t)size) != STATUS_OK)
        return 0;
    file->position += (size_t)size;
    return size;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence)
{
    TiffFile *file = handle;
    file->position = offset + (whence == SEEK_SET ? 0 : whence == SEEK_CUR ? file->position : size_of(file));
    return file->position;
}

static int map_bytes(thandle_t handle, void **bytes, toff_t *size)
{
    const TiffFile *file = handle;
    *bytes = file->source->data;
    *size = file->source->size;
    return true;
}

static int close_nothing(thandle_t handle)
{
    return 0;
}

static void close_deferred(void *tiff)
{
    TIFFClose(tiff);
}

static Status open_with(Arena *arena, TiffFile start, const char *mode, TiffFile **opened)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up_library);
    TRY(ARENA_NEW(arena, 1, opened));
    TiffFile *file = *opened;
    *file = start;
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "no memory is left for libtiff");
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, (tmsize_t)(host_limit() / 2));
    TIFFOpenOptionsSetErrorHandlerExtR(options, keep_error, file);
    TIFFOpenOptionsSetWarningHandlerExtR(options, keep_warning, file);
    file->tiff = TIFFClientOpenExt("TIFF", mode, file, read_bytes, write_bytes, seek, close_nothing, size_of,
                                   file->source ? map_bytes : NULL, NULL, options);
    TIFFOpenOptionsFree(options);
    if (file->tiff)
        TRY(arena_defer(arena, close_deferred, file->tiff));
    return tiff_check(file, file->tiff);
}

Status tiff_open(Arena *arena, const Buffer *source, TiffFile **file)
{
    /* Strips are left whole, and their offsets are loaded on demand, so that a huge claim costs nothing. */
    return open_with(arena, (TiffFile){.source = source}, "rcO", file);
}

Status tiff_create(const Writing *writing, bool big, TiffFile **file)
{
    return open_with(writing->arena, (TiffFile){.writing = writing}, big ? "w8" : "w", file);
}

const char *tiff_text(TIFF *tiff, uint32_t tag)
{
    const char *text = NULL;
    return TIFFGetField(tiff, tag, &text) && text ? text : "";
}

Status tiff_check(const TiffFile *file, bool succeeded)
{
    if (succeeded && !file->failed)
        return STATUS_OK;
    if (!file->writing)
        return INVALID("the TIFF is damaged or cut off (it ends at byte %zu): %s", file->source->size, file->message);
    TRY(file->writing->out->status);
    return INVALID("the TIFF cannot be written: %s", file->message);
}
