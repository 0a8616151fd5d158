/* Moving a bundle as a whole, on the host. */
#pragma once

#include "kernels/bundle/view.h"
#include "kernels/math/affine.h"

typedef struct {
    DVec3 from, to;
    double weight;
} Match;

typedef struct {
    Rotation rotation;
    double scale;
    DVec3 shift;
    bool determined; /* false if the matches lie on a line: it then turns as little as it can */
} Similarity;

/* The least-squares similarity of one or more matches (Horn 1987). */
Similarity similarity_fit(const Match *matches, int count);

Affine similarity_affine(const Similarity *similarity);

/* The view that sees the moved world as `view` saw the old one. */
void similarity_move_view(const Similarity *similarity, View *view);
