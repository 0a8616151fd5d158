/* ASTM E57 (E2807), the exchange format of laser scanners.
 *
 * The file is pages, each of which ends in a checksum. Without those it is one run of "logical" bytes:
 *
 *     header | a scan's section: packet, packet, … | the next scan's | … | XML
 *
 * The XML lists the scans, each with a pose and a prototype: the fields of its records. Every field is a stream of
 * bits, a fixed number for each record, and a packet carries the next bytes of each stream. */
#include "protocol/formats/attributes.h"
#include "protocol/formats/crs/wkt.h"
#include "protocol/formats/cursor.h"
#include "protocol/formats/format.h"
#include "protocol/formats/parallel.h"
#include "protocol/formats/rotation.h"
#include "protocol/formats/xml.h"
#include "protocol/object_check.h"

#include <inttypes.h>
#include <isa-l/crc.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum { PAGE = 1024, PAGE_DATA = 1020, CHECKED_PAGES = 4096, BLOCK_RECORDS = 1 << 15, MOST_FIELDS = 128 };
enum { POINTS_SECTION = 1, DATA_PACKET = 1, EMPTY_PACKET = 2, MOST_PACKET = 1 << 16 };

/* ---- Pages ---- */

static Status check_pages(void *context, int worker, int64_t block)
{
    const Buffer *content = context;
    size_t end = MIN((size_t)(block + 1) * CHECKED_PAGES, content->size / PAGE);
    for (size_t page = (size_t)block * CHECKED_PAGES; page < end; page++) {
        uint32_t stated;
        memcpy(&stated, content->data + page * PAGE + PAGE_DATA, sizeof stated);
        if (~crc32_iscsi(content->data + page * PAGE, PAGE_DATA, UINT32_MAX) != __builtin_bswap32(stated))
            return INVALID("byte %zu: the page's checksum is wrong, so the file is damaged", page * PAGE);
    }
    return STATUS_OK;
}

static uint64_t logical_offset(uint64_t physical)
{
    return physical / PAGE * PAGE_DATA + physical % PAGE;
}

static Status read_logical(const Buffer *content, uint64_t offset, uint64_t size, void *to, const char *what)
{
    uint64_t length = content->size / PAGE * PAGE_DATA;
    if (offset > length || size > length - offset)
        return INVALID("the file ends inside %s", what);
    for (uint64_t done = 0, step; done < size; done += step) {
        uint64_t within = (offset + done) % PAGE_DATA;
        step = MIN(size - done, PAGE_DATA - within);
        memcpy((uint8_t *)to + done, content->data + (offset + done) / PAGE_DATA * PAGE + within, step);
    }
    return STATUS_OK;
}

static Status read_xml(Reading *reading, const XmlElement **root)
{
    Cursor header = cursor_over(reading->content);
    if (!cursor_skip(&header, "ASTM-E57"))
        return INVALID("it does not begin with ASTM-E57, so it is no E57 file");
    uint32_t major = CURSOR_GET(&header, uint32_t);
    cursor_take(&header, sizeof(uint32_t));
    uint64_t length = CURSOR_GET(&header, uint64_t), start = CURSOR_GET(&header, uint64_t);
    uint64_t size = CURSOR_GET(&header, uint64_t), page = CURSOR_GET(&header, uint64_t);
    TRY(cursor_check(&header, "its header"));
    if (major > 1 || page != PAGE)
        return INVALID("it is of version %u with pages of %" PRIu64 " bytes; only version 1 is read", major, page);
    if (length > reading->content->size || size > length)
        return INVALID("it is cut off: it has %zu of its %" PRIu64 " bytes", reading->content->size, MAX(length, size));
    Buffer pages = {reading->content->data, length};
    int64_t blocks = (int64_t)(length / PAGE / CHECKED_PAGES) + 1;
    TRY(parallel_blocks(blocks, parallel_workers(blocks), check_pages, &pages));
    char *text;
    TRY(ARENA_NEW(reading->arena, size + 1, &text));
    TRY(read_logical(reading->content, logical_offset(start), size, text, "its XML"));
    return xml_parse(reading->arena, text, strnlen(text, size), root);
}

/* ---- What the XML says of a scan ---- */

typedef struct {
    const char *name;
    bool is_float, is_scaled, is_text;
    int bits;
    int64_t minimum, maximum;
    double scale, offset;
    uint8_t *stream; /* empty for text, which is skipped */
    size_t size, filled;
} Field;

typedef struct {
    const XmlElement *element;
    Field *fields;
    int field_count;
    uint64_t records, section;
    double rotation[9], translation[3];
    const Field *place[3], *state;
    bool is_spherical;
} Scan;

static double number_or(const char *text, double absent)
{
    return text ? strtod(text, NULL) : absent;
}

/* An element without text is 0. */
static double value_or(const XmlElement *element, double absent)
{
    if (!element)
        return absent;
    return number_or(element->text, 0) * number_or(xml_attribute(element, "scale"), 1) +
           number_or(xml_attribute(element, "offset"), 0);
}

static bool has_attribute(const XmlElement *element, const char *name, const char *value)
{
    return xml_attribute(element, name) && strcmp(xml_attribute(element, name), value) == 0;
}

static Status describe_field(const XmlElement *element, Field *field)
{
    const char *minimum = xml_attribute(element, "minimum"), *maximum = xml_attribute(element, "maximum");
    *field = (Field){element->name,
                     .is_float = has_attribute(element, "type", "Float"),
                     .is_scaled = has_attribute(element, "type", "ScaledInteger"),
                     .is_text = has_attribute(element, "type", "String"),
                     .minimum = minimum ? strtoll(minimum, NULL, 10) : INT64_MIN,
                     .maximum = maximum ? strtoll(maximum, NULL, 10) : INT64_MAX,
                     .scale = number_or(xml_attribute(element, "scale"), 1),
                     .offset = number_or(xml_attribute(element, "offset"), 0)};
    uint64_t range = (uint64_t)field->maximum - (uint64_t)field->minimum;
    if (field->is_float)
        field->bits = has_attribute(element, "precision", "single") ? 32 : 64;
    else if (!field->is_text &&
             (!(field->is_scaled || has_attribute(element, "type", "Integer")) || field->maximum < field->minimum))
        return INVALID("its field %.60s has no usable type or range", field->name);
    else if (!field->is_text && range > 0)
        field->bits = 64 - __builtin_clzll(range);
    return STATUS_OK;
}

/* The streams are the prototype's leaves, depth first. Without scan->fields, this counts them. */
static Status list_fields(const XmlElement *parent, Scan *scan)
{
    for (const XmlElement *child = parent->first_child; child; child = child->next) {
        if (has_attribute(child, "type", "Structure") || has_attribute(child, "type", "Vector"))
            TRY(list_fields(child, scan));
        else if (++scan->field_count > MOST_FIELDS)
            return INVALID("its points have more than %d fields", MOST_FIELDS);
        else if (scan->fields)
            TRY(describe_field(child, &scan->fields[scan->field_count - 1]));
    }
    return STATUS_OK;
}

static const Field *find_field(const Scan *scan, const char *name)
{
    for (const Field *field = scan->fields; name && field < scan->fields + scan->field_count; field++)
        if (strcmp(field->name, name) == 0 && !field->is_text)
            return field;
    return NULL;
}

static bool find_three(const Scan *scan, const char *const *names, const Field *fields[3])
{
    for (int i = 0; i < 3; i++)
        fields[i] = find_field(scan, names[i]);
    return fields[0] && fields[1] && fields[2];
}

static Status describe_pose(Scan *scan)
{
    const XmlElement *pose = xml_child(scan->element, "pose"), *turn = xml_child(pose, "rotation");
    Quaternion q = {value_or(xml_child(turn, "w"), 1), value_or(xml_child(turn, "x"), 0),
                    value_or(xml_child(turn, "y"), 0), value_or(xml_child(turn, "z"), 0)};
    bool is_finite = isfinite(q.w + q.x + q.y + q.z);
    if (!is_finite || !quaternion_normalize(&q))
        q = (Quaternion){1, 0, 0, 0}; /* some writers leave all four at 0 */
    quaternion_to_matrix(q, scan->rotation);
    for (int axis = 0; axis < 3; axis++) {
        scan->translation[axis] = value_or(xml_child(xml_child(pose, "translation"), NAMES("x", "y", "z")[axis]), 0);
        is_finite &= isfinite(scan->translation[axis]) != 0;
    }
    return is_finite ? STATUS_OK : INVALID("its pose is not finite");
}

/* `bits_left` of the file are not yet claimed by other scans. */
static Status describe_scan(Arena *arena, const XmlElement *element, uint64_t *bits_left, Scan *scan)
{
    const XmlElement *points = xml_child(element, "points"), *prototype = xml_child(points, "prototype");
    const char *records = xml_attribute(points, "recordCount"), *section = xml_attribute(points, "fileOffset");
    if (!prototype || !records || !section)
        return INVALID("it has no `points` with a prototype, a recordCount and a fileOffset");
    *scan = (Scan){element, .records = strtoull(records, NULL, 10), .section = strtoull(section, NULL, 10)};
    TRY(list_fields(prototype, scan));
    TRY(ARENA_NEW(arena, (size_t)scan->field_count + 1, &scan->fields));
    scan->field_count = 0;
    TRY(list_fields(prototype, scan));

    scan->is_spherical = !find_three(scan, NAMES("cartesianX", "cartesianY", "cartesianZ"), scan->place);
    if (scan->is_spherical &&
        !find_three(scan, NAMES("sphericalRange", "sphericalAzimuth", "sphericalElevation"), scan->place))
        return INVALID("its points have neither cartesian nor spherical coordinates");
    scan->state = find_field(scan, scan->is_spherical ? "sphericalInvalidState" : "cartesianInvalidState");
    uint64_t bits = 0;
    for (int i = 0; i < scan->field_count; i++)
        bits += (uint64_t)scan->fields[i].bits;
    if (scan->records > *bits_left / MAX(bits, 1))
        return INVALID("the file is too short for its %" PRIu64 " points", scan->records);
    *bits_left -= scan->records * MAX(bits, 1);
    return describe_pose(scan);
}

/* ---- The streams ---- */

static Status take_packet(Scan *scan, Cursor packet, size_t *missing)
{
    cursor_take(&packet, 4);
    if (CURSOR_GET(&packet, uint16_t) != scan->field_count)
        return INVALID("a packet has not one stream for each field");
    Cursor sizes = packet;
    cursor_take(&packet, (size_t)scan->field_count * sizeof(uint16_t));
    for (Field *field = scan->fields; field < scan->fields + scan->field_count; field++) {
        size_t size = CURSOR_GET(&sizes, uint16_t), wanted = MIN(size, field->size - field->filled);
        const uint8_t *bytes = cursor_take(&packet, size);
        if (packet.overrun)
            return INVALID("a packet is shorter than its streams");
        memcpy(field->stream + field->filled, bytes, wanted);
        field->filled += wanted;
        *missing -= wanted;
    }
    return STATUS_OK;
}

/* `bytes_left` keeps scans that all name one section from reading it over and over. */
static Status gather_streams(Arena *arena, const Buffer *content, Scan *scan, uint64_t *bytes_left)
{
    size_t missing = 0;
    for (Field *field = scan->fields; field < scan->fields + scan->field_count; field++) {
        missing += field->size = (scan->records * (uint64_t)field->bits + 7) / 8;
        TRY(ARENA_NEW(arena, field->size + 16, &field->stream));
        memset(field->stream + field->size, 0, 16);
    }
    if (missing == 0)
        return STATUS_OK;
    uint64_t header[4]; /* its kind, its length, and where its data and its index begin */
    TRY(read_logical(content, logical_offset(scan->section), sizeof header, header, "its points"));
    if ((uint8_t)header[0] != POINTS_SECTION)
        return INVALID("its fileOffset leads to no points");
    uint8_t *packet;
    TRY(ARENA_NEW(arena, MOST_PACKET, &packet));
    uint64_t end = logical_offset(scan->section) + header[1];
    for (uint64_t at = logical_offset(header[2]), size; missing > 0; at += size) {
        TRY(interruption_check());
        TRY(read_logical(content, at, 4, packet, "its points"));
        size = (uint64_t)(packet[2] | packet[3] << 8) + 1;
        if (at + size > end || size > *bytes_left || size < 4 || packet[0] > EMPTY_PACKET)
            return INVALID("its packets end before its %" PRIu64 " points do", scan->records);
        *bytes_left -= size;
        if (packet[0] != DATA_PACKET)
            continue;
        TRY(read_logical(content, at, size, packet, "its points"));
        TRY(take_packet(scan, (Cursor){packet, packet, packet + size}, &missing));
    }
    return STATUS_OK;
}

static inline double field_value(const Field *field, uint64_t record)
{
    uint64_t bit = record * (uint64_t)field->bits, word;
    const uint8_t *bytes = field->stream + bit / 8;
    memcpy(&word, bytes, sizeof word);
    if (field->is_float) {
        float single;
        double whole;
        memcpy(&single, bytes, sizeof single);
        memcpy(&whole, bytes, sizeof whole);
        return field->bits == 32 ? single : whole;
    }
    if (bit % 8)
        word = word >> bit % 8 | (uint64_t)bytes[8] << (64 - bit % 8);
    if (field->bits < 64)
        word &= ((uint64_t)1 << field->bits) - 1;
    word = MIN(word, (uint64_t)field->maximum - (uint64_t)field->minimum);
    double whole = (double)(int64_t)(word + (uint64_t)field->minimum);
    return field->is_scaled ? whole * field->scale + field->offset : whole;
}

/* ---- The cloud's members ---- */

typedef struct {
    const char *name, *sources[3];
    const char *invalid; /* a field that is not 0 where this one is not known */
    Dtype dtype;
    uint8_t *data;
} Column;

static const Column known_columns[] = {
    {"colors", {"colorRed", "colorGreen", "colorBlue"}, "isColorInvalid"},
    {"normals", {"nor:normalX", "nor:normalY", "nor:normalZ"}},
    {"intensity", {"intensity"}, "isIntensityInvalid"},
    {"time", {"timeStamp"}, "isTimeStampInvalid"},
    {"row_index", {"rowIndex"}},
    {"column_index", {"columnIndex"}},
    {"return_index", {"returnIndex"}},
    {"return_count", {"returnCount"}},
};
enum { COLORS, NORMALS, INTENSITY };

typedef struct {
    Column columns[MOST_FIELDS]; /* the known ones first. Those that no scan has have no dtype */
    int column_count;
    double (*points)[3];
    int32_t *scan_indices;

    /* The scan that is being read: */
    const Scan *scan;
    int32_t scan_index;
    int64_t *starts; /* of each block's valid points, in the cloud */
} Cloud;

/* The scan's limit for a channel, else that of its field. */
static double color_limit(const Scan *scan, int channel, bool highest)
{
    const char *const *names = highest ? NAMES("colorRedMaximum", "colorGreenMaximum", "colorBlueMaximum")
                                       : NAMES("colorRedMinimum", "colorGreenMinimum", "colorBlueMinimum");
    const Field *field = find_field(scan, known_columns[COLORS].sources[channel]);
    double own =
        field->is_float ? highest : (double)(highest ? field->maximum : field->minimum) * field->scale + field->offset;
    double stated = value_or(xml_child(xml_child(scan->element, "colorLimits"), names[channel]), own);
    return highest && !(stated > 0) ? own : stated;
}

static Dtype dtype_for(const Scan *scan, int column, const Field *field)
{
    if (column == COLORS)
        return color_limit(scan, 0, true) == 255 ? DTYPE_U8 : DTYPE_U16;
    if (column == NORMALS || column == INTENSITY || (field->is_float && field->bits == 32))
        return DTYPE_F32;
    bool is_whole = !field->is_float && !field->is_scaled && field->minimum >= INT32_MIN && field->maximum <= INT32_MAX;
    return is_whole ? DTYPE_I32 : DTYPE_F64;
}

/* The column that takes this field, or -1. A field of an extension gets one under its own name, less the prefix. */
static int column_for(Cloud *cloud, const Field *field)
{
    const char *name = field->name, *colon = strchr(name, ':');
    for (int i = 0; i < cloud->column_count; i++)
        for (int k = 0; k < 3; k++)
            if (cloud->columns[i].sources[k] && strcmp(cloud->columns[i].sources[k], name) == 0)
                return i;
    if (!colon || cloud->column_count == MOST_FIELDS)
        return -1;
    bool is_taken = object_is_attribute(colon + 1) || !colon[1] ||
                    names_find(NAMES("points", "scan_index", "kind", "handle"), colon + 1) >= 0;
    for (int i = 0; i < cloud->column_count; i++)
        is_taken |= strcmp(cloud->columns[i].name, colon + 1) == 0;
    cloud->columns[cloud->column_count] = (Column){is_taken ? name : colon + 1, {name}};
    return cloud->column_count++;
}

static void choose_columns(Cloud *cloud, const Scan *scan)
{
    for (const Field *field = scan->fields; field < scan->fields + scan->field_count; field++) {
        int at = field->is_text ? -1 : column_for(cloud, field);
        const Field *three[3];
        if (at < 0 || (at <= NORMALS && !find_three(scan, cloud->columns[at].sources, three)))
            continue;
        Dtype dtype = dtype_for(scan, at, field), *chosen = &cloud->columns[at].dtype;
        *chosen = !*chosen || *chosen == dtype ? dtype : at == COLORS ? DTYPE_U16 : DTYPE_F64;
    }
}

static bool is_valid(const Scan *scan, uint64_t record)
{
    return !scan->state || field_value(scan->state, record) == 0;
}

#define FOR_EACH_VALID(record, scan, block)                                                \
    for (uint64_t record = (uint64_t)(block)*BLOCK_RECORDS;                                \
         record < MIN((uint64_t)((block) + 1) * BLOCK_RECORDS, (scan)->records); record++) \
        if (is_valid(scan, record))

static Status count_valid(void *context, int worker, int64_t block)
{
    const Cloud *cloud = context;
    int64_t count = 0;
    FOR_EACH_VALID (record, cloud->scan, block)
        count++;
    cloud->starts[block + 1] = count;
    return STATUS_OK;
}

static void rotate(const Scan *scan, double v[3])
{
    double x = v[0], y = v[1], z = v[2];
    for (int row = 0; row < 3; row++)
        v[row] = scan->rotation[3 * row] * x + scan->rotation[3 * row + 1] * y + scan->rotation[3 * row + 2] * z;
}

static void decode_column(const Cloud *cloud, int at, int64_t block)
{
    const Scan *scan = cloud->scan;
    const Column *column = &cloud->columns[at];
    const Field *sources[3], *invalid = find_field(scan, column->invalid);
    int channels = at <= NORMALS ? 3 : 1;
    bool has = find_three(scan, column->sources, sources) || (channels == 1 && sources[0]);
    double low[3] = {0}, gain[3] = {0}, full = column->dtype == DTYPE_U8 ? 255 : 65535;
    for (int k = 0; k < 3 && has && at == COLORS; k++) {
        low[k] = color_limit(scan, k, false);
        gain[k] = full / (color_limit(scan, k, true) - low[k]);
    }
    int64_t to = cloud->starts[block] * channels;
    FOR_EACH_VALID (record, scan, block) {
        bool is_known = has && !(invalid && field_value(invalid, record) != 0);
        double values[3] = {NAN, NAN, NAN};
        for (int k = 0; k < channels && is_known; k++)
            values[k] = field_value(sources[k], record);
        if (at == NORMALS)
            rotate(scan, values);
        for (int k = 0; k < channels; k++) {
            double value = at == COLORS ? fmin(fmax(rint((values[k] - low[k]) * gain[k]), 0), full) : values[k];
            dtype_store(column->dtype, column->data, to++, isnan(value) && !dtype_is_float(column->dtype) ? 0 : value);
        }
    }
}

static Status decode_block(void *context, int worker, int64_t block)
{
    const Cloud *cloud = context;
    const Scan *scan = cloud->scan;
    int64_t to = cloud->starts[block];
    FOR_EACH_VALID (record, scan, block) {
        double *point = cloud->points[to];
        for (int axis = 0; axis < 3; axis++)
            point[axis] = field_value(scan->place[axis], record);
        if (scan->is_spherical) {
            double range = point[0], azimuth = point[1], elevation = point[2];
            point[0] = range * cos(elevation) * cos(azimuth);
            point[1] = range * cos(elevation) * sin(azimuth);
            point[2] = range * sin(elevation);
        }
        rotate(scan, point);
        for (int axis = 0; axis < 3; axis++)
            point[axis] += scan->translation[axis];
        cloud->scan_indices[to++] = cloud->scan_index;
    }
    for (int at = 0; at < cloud->column_count; at++)
        if (cloud->columns[at].dtype)
            decode_column(cloud, at, block);
    return STATUS_OK;
}

static Status decode_scan(Arena *arena, const Buffer *content, Scan *scan, Cloud *cloud, uint64_t *bytes_left,
                          int64_t *count)
{
    TRY(gather_streams(arena, content, scan, bytes_left));
    int64_t blocks = (int64_t)(scan->records / BLOCK_RECORDS) + 1;
    cloud->scan = scan;
    TRY(ARENA_NEW(arena, (size_t)blocks + 1, &cloud->starts));
    TRY(parallel_blocks(blocks, parallel_workers(blocks), count_valid, cloud));
    cloud->starts[0] = *count;
    for (int64_t block = 0; block < blocks; block++)
        *count = cloud->starts[block + 1] += cloud->starts[block];
    return parallel_blocks(blocks, parallel_workers(blocks), decode_block, cloud);
}

static Status add_members(Cloud *cloud, int64_t records, Object *object)
{
    TRY(object_add(object, "points", ARRAY_OF(DTYPE_F64, records, 3), &cloud->points));
    for (int at = 0; at < cloud->column_count; at++) {
        Column *column = &cloud->columns[at];
        if (column->dtype)
            TRY(object_add(object, column->name,
                           at <= NORMALS ? ARRAY_OF(column->dtype, records, 3) : ARRAY_OF(column->dtype, records),
                           &column->data));
    }
    return object_add(object, "scan_index", ARRAY_OF(DTYPE_I32, records), &cloud->scan_indices);
}

/* The records without a return leave rows over. */
static Status shorten_members(Object *object, int64_t count)
{
    for (Member *member = object->members; member < object->members + object->member_count; member++) {
        Array whole = member->array, part = whole;
        part.shape[0] = count;
        TRY(array_view(&part, whole.buffer, 0));
        member->array = part;
        array_release(&whole);
    }
    return STATUS_OK;
}

/* Writers put all sorts of text where the crs belongs. */
static Status read_place(const XmlElement *root, Object *object)
{
    const XmlElement *element = xml_child(root, "coordinateMetadata");
    const char *text = element ? element->text + strspn(element->text, " \t\r\n") : "";
    if (strchr(text, '['))
        return crs_read_wkt(text, strlen(text), object);
    if (strncasecmp(text, "EPSG:", 5) == 0)
        return crs_set_text(object, text);
    return object_set_attribute(object, "units", json_string("m"));
}

static Status in_scan(Status status, size_t index)
{
    if (status == STATUS_INVALID_ARGUMENT)
        error_prefix("scan %zu", index);
    return status;
}

static Status read_e57(Reading *reading, Object *object)
{
    const XmlElement *root;
    TRY(read_xml(reading, &root));
    const XmlElement *list = xml_child(root, "data3D"), *element = list ? list->first_child : NULL;
    size_t scan_count = 0;
    for (const XmlElement *each = element; each; each = each->next)
        scan_count++;
    if (scan_count == 0)
        return INVALID("it holds no scans");

    Scan *scans;
    Cloud *cloud;
    TRY(ARENA_NEW(reading->arena, scan_count, &scans));
    TRY(ARENA_ZEROED(reading->arena, 1, &cloud));
    memcpy(cloud->columns, known_columns, sizeof known_columns);
    cloud->column_count = COUNT_OF(known_columns);
    uint64_t bytes_left = reading->content->size, bits_left = 8 * bytes_left, records = 0;
    for (size_t i = 0; i < scan_count; i++, element = element->next) {
        TRY(in_scan(describe_scan(reading->arena, element, &bits_left, &scans[i]), i));
        choose_columns(cloud, &scans[i]);
        records += scans[i].records;
    }

    object->kind = KIND_CLOUD;
    TRY(add_members(cloud, (int64_t)records, object));
    int64_t count = 0;
    for (size_t i = 0; i < scan_count; i++) {
        Arena streams = {0};
        cloud->scan_index = (int32_t)i;
        Status status = decode_scan(&streams, reading->content, &scans[i], cloud, &bytes_left, &count);
        arena_release(&streams);
        TRY(in_scan(status, i));
    }
    TRY(shorten_members(object, count));
    return read_place(root, object);
}

const Format e57_format = {
    .extensions = NAMES("e57"),
    .read = read_e57,
};
