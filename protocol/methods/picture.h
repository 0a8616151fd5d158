/* Pictures of objects. */
#pragma once

#include "protocol/method.h"

#define PICTURE_METHODS(X) X(picture) X(preview)

typedef enum {
    COLORMAP_VIRIDIS,
    COLORMAP_MAGMA,
    COLORMAP_INFERNO,
    COLORMAP_PLASMA,
    COLORMAP_GRAY,
    COLORMAP_COOLWARM,
} Colormap;

enum { VIEW_OBLIQUE, VIEW_TOP, VIEW_BOTTOM, VIEW_FRONT, VIEW_BACK, VIEW_LEFT, VIEW_RIGHT };

typedef struct {
    Group group;
    double azimuth, elevation;
} PictureView;

typedef struct {
    const Object *object, *mesh;
    const char *field;
    int colormap;
    Array range;
    PictureView view;
    int64_t width;
    bool legend;
} PictureRequest;

typedef struct {
    const Object *object;
    int64_t size;
} PreviewRequest;
