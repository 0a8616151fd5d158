#include "protocol/methods/grid.h"

#include "common/grid_names.h"

#define INPUT_FIELDS(Struct)                                                                                    \
    {"grid", offsetof(Struct, input.grid), FIELD_OBJECT, "A 2D or 3D grid.", .required = true, .kinds = GRIDS}, \
    {                                                                                                           \
        "field", offsetof(Struct, input.field), FIELD_STRING,                                                   \
            "Which of its fields. The default is `values`, else the only one."                                  \
    }

#define GRID_METHOD(method, Struct, its_fields, its_outputs)                                                      \
    .name = #method, .fields = (its_fields), .request_size = sizeof(Struct), .computes = true, .has_parts = true, \
    .outputs = (its_outputs)

static const char *const borders[] = {
    [BORDER_REFLECT] = "reflect", [BORDER_NEAREST] = "nearest",   [BORDER_MIRROR] = "mirror",
    [BORDER_WRAP] = "wrap",       [BORDER_CONSTANT] = "constant", NULL};

static const Field grid_fields[] = {INPUT_FIELDS(GridRequest), {0}};
static const Output same_type[] = {{"values", "as the field", "The new grid's values."}, {0}};

static const Field convolve_fields[] = {
    INPUT_FIELDS(ConvolveRequest),
    {FIELD(ConvolveRequest, kernel, FIELD_ARRAY), "Weights of any size, with as many axes as the grid.",
     .dtype = DTYPE_F32},
    {FIELD(ConvolveRequest, sigma, FIELD_ARRAY),
     "Instead of `kernel`: a Gaussian's width in cells, as one number or one for each axis in NumPy order.",
     .dtype = DTYPE_F64, .shapes = "[] [N]", .range = BETWEEN(0, 1e5)},
    {FIELD(ConvolveRequest, border, FIELD_CHOICE), "What lies past the edges, as in `scipy.ndimage`.",
     .fallback = "\"reflect\"", .choices = borders},
    {FIELD(ConvolveRequest, border_value, FIELD_NUMBER), "The value of the border `constant`.", .fallback = "0"},
    {0},
};

const Method convolve_method = {
    GRID_METHOD(convolve, ConvolveRequest, convolve_fields,
                ((const Output[]){{"values", "f32 [sites]", "The filtered field, each channel by itself."}, {0}})),
    .summary = "Filter a grid with any kernel, or with a Gaussian.",
    .details =
        "The result is that of `scipy.ndimage.convolve`, or of `gaussian_filter`, which ends at 4 σ. A NaN spreads "
        "as far as the kernel has weights other than 0.",
};

static const Output gradient_outputs[] = {
    [GRADIENT_VECTOR] =
        {"gradient", "f32 [sites, 2 or 3]",
         "Along the world's x, y and z, per true length on the ground; per metre for a grid in degrees."},
    [GRADIENT_MAGNITUDE] = {"magnitude", "f32 [sites]", "Its length."},
    {0},
};

const Method gradient_method = {
    GRID_METHOD(gradient, GridRequest, grid_fields, gradient_outputs),
    .summary = "Find the slope of a field at every cell.",
    .details =
        "The differences are those of `numpy.gradient`: central, and one-sided on the edges. Along an axis of one "
        "cell they are 0. A field's channels come before the gradient's own axis.",
    .measure = MEASURE_LENGTHS,
};

static const Output curvature_outputs[] = {
    [CURVATURE_MEAN] = {"mean", "f32 [sites]", "The mean of the principal curvatures, per world unit."},
    [CURVATURE_GAUSSIAN] = {"gaussian", "f32 [sites]", "Their product."},
    [CURVATURE_K1] = {"k1", "f32 [sites]", "The greater one."},
    [CURVATURE_K2] = {"k2", "f32 [sites]", "The lesser one."},
    {0},
};

const Method curvature_method = {
    GRID_METHOD(curvature, GridRequest, grid_fields, curvature_outputs),
    .summary = "Find the curvature of the level surface through every cell.",
    .details =
        "A sphere's signed distance gives +1/r. There is no answer where the gradient is zero. In 2D, `mean`, `k1` "
        "and `k2` are all the curvature of the level line, and `gaussian` is 0.",
    .measure = MEASURE_LENGTHS,
};

static const Field resample_fields[] = {
    INPUT_FIELDS(ResampleRequest),
    {SITES_FIELD(ResampleRequest, at, FIELD_SITES),
     "Where to ask: any object that has sites, or `{\"spacing\": s}` for cells of that size from the grid's first "
     "centre to its last, along its own axes. The default is the grid's own cells."},
    {SITES_FIELD(ResampleRequest, transform, FIELD_ARRAY),
     "An affine matrix, rows first, that takes each site to where the grid is read. A grid result lies where `at` "
     "does.",
     .dtype = DTYPE_F64, .shapes = "[4,4]", .role = ROLE_MOVES_SITES},
    {FIELD(ResampleRequest, order, FIELD_INTEGER), "0 for the nearest cell, 1 for linear, 3 for a cubic B-spline.",
     .fallback = "1"},
    {FIELD(ResampleRequest, border, FIELD_CHOICE),
     "What lies past the outermost centres, as in `scipy.ndimage`. By default the outermost cells answer up to their "
     "outer edge, as in GDAL and ITK, and `constant` begins there.",
     .choices = borders},
    {FIELD(ResampleRequest, border_value, FIELD_NUMBER),
     "The value of the border `constant`. By default there is no answer there: NaN, or 0 in an integer type."},
    {0},
};

const Method resample_method = {
    GRID_METHOD(resample, ResampleRequest, resample_fields,
                ((const Output[]){{"values", "f32 [sites]", "The field at each site; order 0 keeps its type."}, {0}})),
    .summary = "Read a grid at other places: move it, scale it, cut it obliquely, or probe it at points.",
    .details =
        "The result is that of `scipy.ndimage.map_coordinates`, with `wrap` as its `grid-wrap`. There is no answer "
        "where a cell that has any weight is NaN. Sites in another frame are converted after `transform`.",
};

static const Field reorient_fields[] = {
    INPUT_FIELDS(ReorientRequest),
    {FIELD(ReorientRequest, operation, FIELD_CHOICE), "What to do to each slice; `rotate` is `numpy.rot90`.",
     .required = true,
     .choices = (const char *const[]){"transpose", "flip_horizontal", "flip_vertical", "rotate", NULL}},
    {0},
};

const Method reorient_method = {
    GRID_METHOD(reorient, ReorientRequest, reorient_fields, same_type),
    .summary = "Transpose, flip or rotate the array of each slice.",
    .details = "The grid's origin, spacing and axes change with it, so every cell stays where it is in the world.",
};

static const Field crop_fields[] = {
    INPUT_FIELDS(CropRequest),
    {FIELD(CropRequest, start, FIELD_ARRAY), "The first cell, in NumPy order. Axes that are left out start at 0.",
     .dtype = DTYPE_I64, .shapes = "[N]"},
    {FIELD(CropRequest, stop, FIELD_ARRAY), "One past the last cell. Axes that are left out run to their end.",
     .dtype = DTYPE_I64, .shapes = "[N]"},
    {0},
};

const Method crop_method = {
    GRID_METHOD(crop, CropRequest, crop_fields, same_type),
    .summary = "Cut a block or a slice out of a grid.",
    .details = "Every cell stays where it is in the world, and a slice of a volume is a volume one cell thick.",
};

static const Field paste_fields[] = {
    INPUT_FIELDS(PasteRequest),
    {FIELD(PasteRequest, patch, FIELD_OBJECT),
     "A grid or an array, with the field's channels and values that its type holds. A 2D patch is one slice of a "
     "volume.",
     .required = true, .kinds = GRIDS, .role = ROLE_PATCH},
    {FIELD(PasteRequest, start, FIELD_ARRAY),
     "Where the patch's first cell goes, in NumPy order. Axes that are left out start at 0.", .dtype = DTYPE_I64,
     .shapes = "[N]"},
    {0},
};

const Method paste_method = {
    GRID_METHOD(paste, PasteRequest, paste_fields, same_type),
    .summary = "Copy a grid, with a block or a slice replaced.",
};

static const Field fill_fields[] = {
    INPUT_FIELDS(FillRequest),
    {FIELD(FillRequest, value, FIELD_NUMBER), "One value for every cell; `null` is NaN."},
    {FIELD(FillRequest, slice_values, FIELD_ARRAY), "Or one for each entry of the first axis.", .dtype = DTYPE_F64,
     .shapes = "[N]", .allows_nan = true},
    {FIELD(FillRequest, min, FIELD_NUMBER), "Or uniform random numbers, from this. The default is 0."},
    {FIELD(FillRequest, max, FIELD_NUMBER), "Floats stay below this, and integers reach it. The default is 1."},
    {FIELD(FillRequest, seed, FIELD_INTEGER), "A number depends only on this and on its cell. The default is 0."},
    {FIELD(FillRequest, dtype, FIELD_CHOICE), "The default is the field's type, or `f32` if the grid has no field.",
     .choices = (const char *const[]){"bool", "u8", "i8", "u16", "i16", "u32", "i32", "i64", "f32", "f64", NULL}},
    {0},
};

const Method fill_method = {
    GRID_METHOD(fill, FillRequest, fill_fields,
                ((const Output[]){{"values", "`dtype` [sites]", "With the field's channels, if it has any."}, {0}})),
    .summary = "Make values for a grid, which needs only a `shape`.",
};

const Method negate_method = {
    GRID_METHOD(negate, GridRequest, grid_fields, same_type),
    .summary = "Make the photographic negative of an integer image.",
    .details =
        "The least value of the type changes places with the greatest. The last of two or four channels is alpha, "
        "and stays.",
};
