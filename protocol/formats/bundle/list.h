/* Formats of camera bundles. */
#pragma once

#define BUNDLE_FORMATS(X)
