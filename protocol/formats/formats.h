/* Files to objects and back, in whichever format their name asks for. */
#pragma once

#include "protocol/formats/format.h"

/* Fills a new object from the files of one field. It still has to pass object_check. */
Status formats_read(const File *files, int file_count, const FileOptions *options, KindSet wanted, json_t *warnings,
                    Object *object);

/* Awaits the start of a file. If it is a header and then records, gives the size that its header implies, and else 0.
 */
Status formats_foresee_size(const char *name, Arrival *content, size_t *size);

/* Whether a file can be read while it arrives even so. */
bool formats_read_from_front(const char *name);

/* Reads either kind while it arrives, as formats_read would with no options, or fails. `size` is what was foreseen. */
Status formats_read_arriving(const char *name, Arrival *content, size_t size, KindSet wanted, json_t *warnings,
                             Object *object);

/* Whether, among the files of a field that joins several objects, `file` is read with `leader`. A file leads itself and
 * the sidecars of its name. Where there is nothing to join, the first leads all. */
bool formats_go_together(const File *files, int count, int file, int leader);

/* The format that `name` writes, in any letter case. With ".gz" after it, the file is gzipped. */
Status formats_find_writer(const char *name, const Format **format);

/* Whether `name`, which may be NULL, is a format that writes geometry beside the outputs. */
bool formats_want_sites(const char *name);

Status formats_require_kind(const Format *format, Kind kind);

/* `outputs` may be NULL. If the file suits them and goes there, they say so, and `*content` is empty. */
Status formats_write(const char *name, const Object *object, json_t *warnings, OutputFiles *outputs, Buffer **content);

/* Whether `name`, which may be NULL, is a format that can be written while the object's fields are computed. */
bool formats_write_from_front(const char *name);

/* Writes such a file to `output`, as formats_write would, and waits for the `sites` whose values it needs next. */
Status formats_write_arriving(const char *name, const Object *object, Arrival *sites, json_t *warnings,
                              OutputFile *output);
