#include "protocol/formats/encoding.h"

#include "protocol/writer.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

/* A binary file may begin with a byte-order mark by chance, but its counts then hold a character 0. */
static bool is_utf16(const Buffer *content)
{
    bool fits =
        content->size >= 2 && (memcmp(content->data, "\xff\xfe", 2) == 0 || memcmp(content->data, "\xfe\xff", 2) == 0);
    for (size_t i = 0; fits && i + 1 < content->size && i < 1024; i += 2)
        fits = content->data[i] || content->data[i + 1];
    return fits;
}

Status recode_utf16(Arena *arena, Buffer **content)
{
    enum { STEP_BYTES = 256 << 10 };
    if (!is_utf16(*content))
        return STATUS_OK;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return FAIL(STATUS_UNIMPLEMENTED, "this system's iconv lacks UTF-16; save the text as UTF-8");
    Writer out = {0};
    char *from = (char *)(*content)->data, *to;
    for (size_t left = (*content)->size, room; left && (to = writer_extend(&out, room = STEP_BYTES)); out.size -= room)
        if (iconv(converter, &from, &left, &to, &room) == (size_t)-1 && errno != E2BIG) {
            out.status = INVALID("byte %zu: the UTF-16 text is damaged or cut off", (*content)->size - left);
            break;
        }
    iconv_close(converter);
    TRY(writer_finish(&out, content));
    return buffer_defer(arena, *content);
}

/* Where the first byte is that belongs to no UTF-8 character. */
static const uint8_t *skip_utf8(const uint8_t *at, const uint8_t *end)
{
    while (at < end) {
        uint64_t words[4] = {UINT64_MAX};
        if ((size_t)(end - at) >= sizeof words)
            memcpy(words, at, sizeof words);
        if (!((words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080)) {
            at += sizeof words;
            continue;
        }
        int length = *at < 0x80 ? 1 : *at < 0xc2 || *at > 0xf4 ? 0 : 2 + (*at >= 0xe0) + (*at >= 0xf0);
        bool valid = length && length <= end - at;
        for (int i = 1; valid && i < length; i++)
            valid = (at[i] & 0xc0) == 0x80;
        if (!valid)
            break;
        at += length;
    }
    return at;
}

Status recode_windows_1252(Arena *arena, Buffer **content)
{
    /* From 0x80 to 0x9f. The rest is as in Unicode. */
    static const uint16_t characters[] = u"€\xfffd‚ƒ„…†‡ˆ‰Š‹Œ\xfffdŽ\xfffd\xfffd‘’“”•–—˜™š›œ\xfffdžŸ";
    const uint8_t *at = (*content)->data, *end = at + (*content)->size, *other = skip_utf8(at, end);
    if (other == end)
        return STATUS_OK;
    Writer out = {0};
    for (; other < end && out.status == STATUS_OK; at = other + 1, other = skip_utf8(at, end)) {
        unsigned code = *other < 0xa0 ? characters[*other - 0x80] : *other;
        uint8_t bytes[] = {(uint8_t)(0xe0 | code >> 12), (uint8_t)((code < 0x800 ? 0xc0 : 0x80) | (code >> 6 & 0x3f)),
                           (uint8_t)(0x80 | (code & 0x3f))};
        writer_bytes(&out, at, (size_t)(other - at));
        writer_bytes(&out, bytes + (code < 0x800), sizeof bytes - (code < 0x800));
    }
    writer_bytes(&out, at, (size_t)(end - at));
    TRY(writer_finish(&out, content));
    return buffer_defer(arena, *content);
}
