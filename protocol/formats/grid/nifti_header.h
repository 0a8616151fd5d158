/* The headers of NIfTI-1 and NIfTI-2, which hold the same things at other offsets and in other types. */
#pragma once

#include "protocol/formats/cursor.h"
#include "protocol/writer.h"

/* Members have the standard's names. */
typedef struct {
    double dim[8], datatype, bitpix, pixdim[8], vox_offset, scl_slope, scl_inter, xyzt_units;
    double qform_code, sform_code, quatern[3], qoffset[3], srow[3][4], intent_code, intent_p[3];
    char descrip[80];
} NiftiHeader;

/* Leaves the cursor at the data, in the file's byte order. */
Status nifti_read_header(Cursor *file, NiftiHeader *header);

/* Sets `vox_offset` itself. The data comes next. */
void nifti_write_header(Writer *out, const NiftiHeader *given, bool version_2);
