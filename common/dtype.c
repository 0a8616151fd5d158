#include "common/dtype.h"

#include <math.h>

static const struct {
    const char *name;
    double lowest, beyond_highest;
} types[DTYPE_LIMIT] = {
    [DTYPE_NONE] = {"any", 0, 0},
    [DTYPE_BOOL] = {"bool", 0, 2},
    [DTYPE_U8] = {"u8", 0, 0x1p8},
    [DTYPE_I8] = {"i8", -0x1p7, 0x1p7},
    [DTYPE_U16] = {"u16", 0, 0x1p16},
    [DTYPE_I16] = {"i16", -0x1p15, 0x1p15},
    [DTYPE_U32] = {"u32", 0, 0x1p32},
    [DTYPE_I32] = {"i32", -0x1p31, 0x1p31},
    [DTYPE_I64] = {"i64", -0x1p63, 0x1p63},
    [DTYPE_F32] = {"f32", 0, 0},
    [DTYPE_F64] = {"f64", 0, 0},
};

const char *dtype_name(Dtype dtype)
{
    return types[dtype].name;
}

bool dtype_holds(Dtype dtype, double value)
{
    return dtype_is_float(dtype) ||
           (value >= types[dtype].lowest && value < types[dtype].beyond_highest && value == floor(value));
}
