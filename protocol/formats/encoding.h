/* Text that is not UTF-8. Each replaces `*content` by a UTF-8 copy in the arena, or leaves it if there is no need. */
#pragma once

#include "common/arena.h"
#include "common/buffer.h"

/* Known by its byte-order mark. */
Status recode_utf16(Arena *arena, Buffer **content);

/* Takes every byte that is no part of a UTF-8 character as Windows-1252, in which Excel saves CSV. */
Status recode_windows_1252(Arena *arena, Buffer **content);
