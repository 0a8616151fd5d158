/* Files that notice damage. A stored object's checksum is the handle in its name; any other file is "sealed", with
 * its checksum after its content. Damage is `data_loss`. */
#pragma once

#include "daemon/store/disk.h"
#include "protocol/object.h"

#define STORED_SUFFIX ".safetensors"

Status sealed_write(const char *path, Pieces *content); /* adds the checksum to `content` */
Status sealed_read(const char *path, Buffer **content);
Status sealed_write_object(const char *path, const Object *object);

/* Reads an object from either kind of file, told apart by STORED_SUFFIX. */
Status checked_read_object(const char *path, Object **object);
