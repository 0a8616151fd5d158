/* The console's static files, which the build turns into C (cmake/embed_console.cmake). */
#pragma once

typedef struct {
    const char *path; /* NULL ends the list */
    const char *media_type;
    const char *content;
} ConsoleFile;

extern const ConsoleFile console_files[];
