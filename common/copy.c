#include "common/copy.h"

#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { CACHE_LINE = 64 };

void copy_past_cache(void *to, const void *from, size_t bytes)
{
    char *out = to;
    const char *in = from;
    size_t done = 0;
#ifdef __SSE2__
    done = -(uintptr_t)to % CACHE_LINE < bytes ? -(uintptr_t)to % CACHE_LINE : bytes;
    memcpy(out, in, done);
    for (; bytes - done >= CACHE_LINE; done += CACHE_LINE)
        for (size_t at = done; at < done + CACHE_LINE; at += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(out + at), _mm_loadu_si128((const __m128i *)(in + at)));
    _mm_sfence();
#endif
    memcpy(out + done, in + done, bytes - done);
}
