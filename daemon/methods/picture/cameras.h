/* A bundle's cameras in a picture. */
#pragma once

#include "daemon/methods/picture/stage.h"

typedef struct {
    Affine *to_world; /* from each one's right, down and forward */
    int64_t count;
    bool look_along_z; /* in their own frames; BAL's look along -z, with y up */
} Cameras;

Status cameras_open(Arena *arena, const Object *bundle, Cameras *cameras);

/* A bundle's frame is arbitrary. In this one, z is the cameras' up and y is where they mostly look. */
Affine cameras_upright_frame(const Cameras *cameras);

/* The box along `axes` around the cameras and the points, without those that stray far off. */
Status cameras_scene_box(Arena *arena, const Cameras *cameras, const Object *bundle, const Affine *axes, DBox *box);

Status cameras_draw(Job *job, const Cameras *cameras, Stage *stage);
