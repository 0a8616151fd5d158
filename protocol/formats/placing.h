/* What lies beside a file and says where its data is: a world file, a .prj, and the request's file options. */
#pragma once

#include "protocol/formats/format.h"

bool is_sidecar(const char *name);

/* After the reader. As in GDAL, a sidecar counts only where the file itself is silent. An option always counts. */
Status place_object(Reading *reading, const FileOptions *options, Object *object);
