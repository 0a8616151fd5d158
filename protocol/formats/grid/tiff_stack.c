/* The pages of a TIFF as a volume. ImageJ and OME-TIFF say in the first page's description which pages are channels or
 * time points, and how large a voxel is. */
#include "protocol/formats/attributes.h"
#include "protocol/formats/frame_note.h"
#include "protocol/formats/grid/tiff_file.h"
#include "protocol/formats/values.h"
#include "protocol/object_check.h"

#include <inttypes.h>
#include <math.h>

enum { CHANNELS, SLICES, TIMES };

typedef struct {
    const char *order; /* of the pages, fastest first, such as "CZT" */
    double counts[3], spacing[3];
    const char *units[3];
} Stack;

/* What follows `key`, up to a quote or the line's end. */
static Cursor value_of(const char *description, const char *key)
{
    const char *found = strstr(description, key), *start = found ? found + strlen(key) : "";
    return (Cursor){(const uint8_t *)start, (const uint8_t *)start, (const uint8_t *)start + strcspn(start, "\"\r\n")};
}

static double number_of(const char *description, const char *key)
{
    Cursor text = value_of(description, key);
    double number;
    return cursor_number(&text, key, &number) == STATUS_OK && isnormal(number) ? fabs(number) : 1;
}

static const char *units_of(const char *description, const char *key, const char *otherwise)
{
    return strstr(description, key) ? units_from_name(value_of(description, key)) : otherwise;
}

static Stack read_imagej(TIFF *tiff, const char *text)
{
    float across = 1, down = 1;
    TIFFGetField(tiff, TIFFTAG_XRESOLUTION, &across);
    TIFFGetField(tiff, TIFFTAG_YRESOLUTION, &down);
    const char *units = units_of(text, "\nunit=", NULL);
    return (Stack){"CZT",
                   {number_of(text, "\nchannels="), number_of(text, "\nslices="), number_of(text, "\nframes=")},
                   {across > 0 ? 1.0 / across : 1, down > 0 ? 1.0 / down : 1, number_of(text, "\nspacing=")},
                   {units, units_of(text, "\nyunit=", units), units_of(text, "\nzunit=", units)}};
}

static Stack read_ome(const char *text, int64_t bands)
{
    Cursor order = value_of(text, " DimensionOrder=\"XY");
    const char *usual = strstr(text, " PhysicalSizeX=") ? "um" : NULL;
    Stack stack = {
        (const char *)order.at,
        {number_of(text, " SizeC=\"") / (double)bands, number_of(text, " SizeZ=\""), number_of(text, " SizeT=\"")},
        {number_of(text, " PhysicalSizeX=\""), number_of(text, " PhysicalSizeY=\""),
         number_of(text, " PhysicalSizeZ=\"")},
        {units_of(text, " PhysicalSizeXUnit=\"", usual), units_of(text, " PhysicalSizeYUnit=\"", usual),
         units_of(text, " PhysicalSizeZUnit=\"", usual)}};
    for (int i = 0; i < 3; i++)
        if (cursor_left(&order) != 3 || !memchr(order.at, "CZT"[i], 3))
            stack.order = "CZT";
    return stack;
}

Status tiff_check_page_count(TIFF *tiff, int64_t pages)
{
    const char *text = tiff_text(tiff, TIFFTAG_IMAGEDESCRIPTION);
    if (strncmp(text, "ImageJ=", 7) == 0 && number_of(text, "\nimages=") > (double)pages)
        return INVALID("it has %" PRId64 " pages for its %g images, as ImageJ saves stacks of over 4 GB; save it as "
                       "BigTIFF or NRRD",
                       pages, number_of(text, "\nimages="));
    return STATUS_OK;
}

Status tiff_arrange_stack(TIFF *tiff, Object *image, Object *object)
{
    const Array pages = *values_of(image);
    const char *text = tiff_text(tiff, TIFFTAG_IMAGEDESCRIPTION);
    Stack stack = strncmp(text, "ImageJ=", 7) == 0 ? read_imagej(tiff, text)
                  : strstr(text, "<OME")           ? read_ome(text, pages.shape[3])
                                                   : (Stack){"CZT", {1, 1, 1}, {1, 1, 1}};
    double *counts = stack.counts;
    bool adds_up = counts[CHANNELS] * counts[SLICES] * counts[TIMES] == (double)pages.shape[0];
    for (int i = 0; i < 3; i++)
        adds_up &= counts[i] == floor(counts[i]);
    if (!adds_up && fmax(counts[CHANNELS], counts[TIMES]) > 1)
        return INVALID("its %" PRId64 " pages are not the %g channels, %g slices and %g times that it describes; save "
                       "one series in one file",
                       pages.shape[0], counts[CHANNELS], counts[SLICES], counts[TIMES]);
    counts[SLICES] = adds_up ? counts[SLICES] : (double)pages.shape[0];

    /* Programs that are not told what a stack's axis is call it time, or channels. */
    int depth = counts[SLICES] > 1 ? SLICES : counts[TIMES] > 1 ? TIMES : CHANNELS, axis_of[3];
    Array stored = ARRAY_OF(pages.dtype, 1, 1, 1, pages.shape[1] * pages.shape[2], pages.shape[3]);
    for (int i = 0; i < 3; i++) {
        axis_of[i] = 2 - (int)(strchr(stack.order, "CZT"[i]) - stack.order);
        stored.shape[axis_of[i]] = (int64_t)counts[i];
    }
    values_reshape(image, stored);
    TRY(values_transpose(image, (int[]){axis_of[depth], 3, axis_of[depth == TIMES ? SLICES : TIMES],
                                        axis_of[depth == CHANNELS ? SLICES : CHANNELS], 4}));
    int64_t shape[] = {(int64_t)counts[depth], pages.shape[1], pages.shape[2]};
    values_reshape(image,
                   ARRAY_OF(pages.dtype, shape[0], shape[1], shape[2], pages.shape[0] / shape[0] * pages.shape[3]));
    grid_set_shape(&object->grid, 3, shape);
    for (int axis = 0; axis < 3; axis++)
        object->grid.spacing[axis] =
            stack.spacing[axis] * (stack.units[0] && stack.units[axis]
                                       ? metres_per_unit(stack.units[axis]) / metres_per_unit(stack.units[0])
                                       : 1);
    return stack.units[0] ? object_set_attribute(object, "units", json_string(stack.units[0])) : STATUS_OK;
}
