#include "protocol/formats/geometry/las.h"

_Static_assert(sizeof(LasHeader) == 375 && sizeof(LasExtra) == 192, "the sizes that the specification gives");

const Dtype las_extra_types[LAS_EXTRA_TYPES] = {DTYPE_U8,  DTYPE_I8,  DTYPE_U16, DTYPE_I16, DTYPE_U32,
                                                DTYPE_I32, DTYPE_I64, DTYPE_I64, DTYPE_F32, DTYPE_F64};

static const LasDimension legacy[] = {
    {"intensity", DTYPE_U16, 12},
    {"classification", DTYPE_U8, 15, 0, 5},
    {"return_number", DTYPE_U8, 14, 0, 3},
    {"number_of_returns", DTYPE_U8, 14, 3, 3},
    {"scan_direction_flag", DTYPE_U8, 14, 6, 1, true},
    {"edge_of_flight_line", DTYPE_U8, 14, 7, 1, true},
    {"synthetic", DTYPE_U8, 15, 5, 1, true},
    {"key_point", DTYPE_U8, 15, 6, 1, true},
    {"withheld", DTYPE_U8, 15, 7, 1, true},
    {"scan_angle", DTYPE_I8, 16, .unit = 1},
    {"user_data", DTYPE_U8, 17},
    {"point_source_id", DTYPE_U16, 18},
};

static const LasDimension modern[] = {
    {"intensity", DTYPE_U16, 12},
    {"classification", DTYPE_U8, 16},
    {"return_number", DTYPE_U8, 14, 0, 4},
    {"number_of_returns", DTYPE_U8, 14, 4, 4},
    {"synthetic", DTYPE_U8, 15, 0, 1, true},
    {"key_point", DTYPE_U8, 15, 1, 1, true},
    {"withheld", DTYPE_U8, 15, 2, 1, true},
    {"overlap", DTYPE_U8, 15, 3, 1, true},
    {"scanner_channel", DTYPE_U8, 15, 4, 2, true},
    {"scan_direction_flag", DTYPE_U8, 15, 6, 1, true},
    {"edge_of_flight_line", DTYPE_U8, 15, 7, 1, true},
    {"scan_angle", DTYPE_I16, 18, .unit = 0.006},
    {"user_data", DTYPE_U8, 17},
    {"point_source_id", DTYPE_U16, 20},
};

LasLayout las_layout(int point_format)
{
    static const struct {
        int time, color, infrared, size;
    } formats[LAS_LAST_FORMAT + 1] = {
        {0, 0, 0, 20},  {20, 0, 0, 28},  {0, 20, 0, 26},   {20, 28, 0, 34}, {20, 0, 0, 57},   {20, 28, 0, 63},
        {22, 0, 0, 30}, {22, 30, 0, 36}, {22, 30, 36, 38}, {22, 0, 0, 59},  {22, 30, 36, 67},
    };
    static const char *const channels[] = {"red", "green", "blue"};
    bool is_modern = point_format >= LAS_FIRST_MODERN_FORMAT;
    LasLayout layout = {.count = is_modern ? COUNT_OF(modern) : COUNT_OF(legacy),
                        .time = formats[point_format].time,
                        .color = formats[point_format].color,
                        .infrared = formats[point_format].infrared,
                        .size = formats[point_format].size};
    memcpy(layout.dimensions, is_modern ? modern : legacy, (size_t)layout.count * sizeof(LasDimension));
    if (layout.time)
        layout.dimensions[layout.count++] = (LasDimension){"gps_time", DTYPE_F64, layout.time};
    for (int i = 0; layout.color && i < 3; i++)
        layout.dimensions[layout.count++] = (LasDimension){channels[i], DTYPE_U16, layout.color + 2 * i};
    if (layout.infrared)
        layout.dimensions[layout.count++] = (LasDimension){"nir", DTYPE_U16, layout.infrared};
    return layout;
}
