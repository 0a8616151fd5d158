/* Formats of camera bundles. COLMAP is first, because it knows its .txt files by name. */
#pragma once

#define BUNDLE_FORMATS(X) X(colmap) X(colmap_text) X(bal) X(bundler) X(nvm)
