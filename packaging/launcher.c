/* The wheel's commands `geom` and `geomd`, which become the program of that name in site-packages. An entry point would
 * start Python for each call, and the programs cannot stand here themselves, since the way from an environment's bin/
 * to their libraries is not known when the wheel is built. */
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* In a virtual environment, conda, ~/.local or /usr/local; or else in the folder of `pip install --target`. Pythons
 * that share a prefix may each have another release. */
#define PACKAGE_PATTERN "../{lib*/*/*-packages,.}/pygeomd-" GEOMD_VERSION ".dist-info"

int main(int count, char **arguments)
{
    char own[PATH_MAX] = "", pattern[2 * PATH_MAX + sizeof PACKAGE_PATTERN], *end = pattern;
    if (readlink("/proc/self/exe", own, sizeof own - 1) < 0) {
        perror(PROGRAM ": /proc/self/exe");
        return 1;
    }
    for (const char *letter = dirname(own); *letter; *end++ = *letter++)
        if (strchr("\\*?[{},", *letter))
            *end++ = '\\';
    snprintf(end, (size_t)(pattern + sizeof pattern - end), "/%s", PACKAGE_PATTERN);

    glob_t found;
    if (glob(pattern, GLOB_BRACE, NULL, &found) != 0) {
        fprintf(stderr, PROGRAM ": pygeomd " GEOMD_VERSION " is not in the environment of %s; install it again\n", own);
        return 1;
    }
    char program[PATH_MAX];
    snprintf(program, sizeof program, "%s/geomd/_programs/bin/" PROGRAM, dirname(found.gl_pathv[0]));
    execv(program, arguments);
    perror(program);
    return 1;
}
