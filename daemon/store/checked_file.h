/* Files that notice damage. A stored object's checksum is the handle in its name; any other file is "sealed", with
 * its checksum after its content. Damage is `data_loss`. */
#pragma once

#include "daemon/store/disk.h"
#include "protocol/object.h"

#define STORED_SUFFIX ".safetensors"

Status sealed_write(DiskPath path, Pieces *content); /* adds the checksum to `content` */
Status sealed_read(DiskPath path, Buffer **content);
Status sealed_write_object(DiskPath path, const Object *object);

/* Reads an object from either kind of file, told apart by STORED_SUFFIX. */
Status checked_read_object(DiskPath path, Object **object);

/* A JSON object is sealed by a last member, `checksum`, of the text before it. Release 0.1.0 wrote none, so a reader
 * must also refuse members that it does not know. Parsing leaves the message of `data_loss` to its caller. */
Status sealed_write_json(DiskPath path, const json_t *object);
Status sealed_parse_json(const Buffer *text, json_t **object);
