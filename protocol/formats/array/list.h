/* Formats that hold any kind of object. */
#pragma once

#define ARRAY_FORMATS(X) X(safetensors) X(npy)
