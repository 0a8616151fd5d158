#include "common/installation.h"

#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

InstalledPath installed_path(const char *name)
{
    char program[PATH_MAX] = "";
    InstalledPath path = {""};
    if (readlink("/proc/self/exe", program, sizeof program - 1) > 0)
        snprintf(path.text, sizeof path.text, "%s/../lib/geomd/%s", dirname(program), name);
    return path;
}
