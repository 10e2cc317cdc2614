#include "results.h"

#include "inference.h"
#include "wire.h"

#if RESULT_IS_LONG

float result_floats[NETWORK_OUTPUTS + 1];

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

#if NETWORK_MAPS

/* Maps follow each other, without the bytes that fill their pixels up to whole words. */
static void read_result(uint8_t *out, size_t offset, size_t count) {
    for (const network_map_t *map = network_maps; count; map++) {
        const size_t channels = map->channels, size = channels * map->rows * map->columns;
        const size_t start = least(offset, size), taken = least(count, size - start);
        const size_t pixel_bytes = map->pixel_bytes;
        const uint8_t *pixel = map->bytes + start / channels * pixel_bytes;
        size_t channel = start % channels;
        for (const uint8_t *const end = out + taken; out < end;) {
            *out++ = pixel[channel];
            if (++channel == channels)
                channel = 0, pixel += pixel_bytes;
        }
        offset -= start;
        count -= taken;
    }
}

bool result_passes_self_test(void) {
    uint8_t bytes[128];
    uint32_t crc = 0;
    for (size_t offset = 0; offset < RESULT_BYTES; offset += sizeof bytes) {
        const size_t count = least(sizeof bytes, RESULT_BYTES - offset);
        read_result(bytes, offset, count);
        crc = wire_crc32(crc, bytes, count);
    }
    return crc == SELF_TEST_CRC;
}

bool result_has_layout(const layout_request_message_t *request) {
    return request->map < NETWORK_MAPS &&
           request->first < (unsigned)network_maps[request->map].channels;
}

/* Returns the length of what it put in `rest`. */
static size_t describe(map_layout_message_t *fields, uint8_t *rest, size_t room) {
    const network_map_t *map = &network_maps[fields->map];
    fields->maps = NETWORK_MAPS;
    fields->element = map->is_signed ? ELEMENT_INT8 : ELEMENT_UINT8;
    fields->channels = map->channels, fields->rows = map->rows, fields->columns = map->columns;
    struct __attribute__((packed)) {
        float scale;
        int16_t zero;
    } *const meanings = (void *)rest;
    const size_t count = least(room / sizeof *meanings, map->channels - fields->first);
    for (size_t i = 0; i < count; i++) {
        meanings[i].scale = map->scales[fields->first + i];
        meanings[i].zero = map->zeros[fields->first + i];
    }
    return count * sizeof *meanings;
}

#else

static void read_result(uint8_t *out, size_t offset, size_t count) {
    __builtin_memcpy(out, (const uint8_t *)result_floats + offset, count);
}

/* Floats may differ in their last digits, which a CRC would not forgive. */
bool result_passes_self_test(void) {
    static const float expected[] = SELF_TEST_SUMS;
    enum { SUMS = sizeof expected / sizeof *expected };
    for (int first = 0; first < SUMS; first++) {
        float sum = 0;
        for (int i = first; i < NETWORK_OUTPUTS; i += SUMS)
            sum += (float)(1 + i % SELF_TEST_WEIGHTS) * __builtin_fabsf(result_floats[i]);
        if (!is_as_expected(sum, expected[first]))
            return false;
    }
    return true;
}

bool result_has_layout(const layout_request_message_t *request) {
    return !request->map && !request->first;
}

static size_t describe(map_layout_message_t *fields, uint8_t *rest, size_t room) {
    (void)rest, (void)room;
    fields->maps = fields->rows = fields->columns = 1;
    fields->element = ELEMENT_FLOAT32;
    fields->channels = NETWORK_OUTPUTS;
    return 0;
}

#endif

size_t result_compose_layout(const layout_request_message_t *request, uint8_t *out,
                             size_t part_bytes) {
    map_layout_message_t fields = {
        .model_id = RESULT_MODEL_ID, .map = request->map, .first = request->first};
    uint8_t *const payload = out + MESSAGE_HEADER_BYTES;
    const size_t count =
        describe(&fields, payload + sizeof fields, part_bytes - MESSAGE_OVERHEAD - sizeof fields);
    __builtin_memcpy(payload, &fields, sizeof fields);
    return wire_seal(out, MESSAGE_MAP_LAYOUT, sizeof fields + count);
}

size_t result_compose_part(result_part_message_t *part, uint8_t *out, size_t part_bytes) {
    const size_t count =
        least(part_bytes - MESSAGE_OVERHEAD - sizeof *part, RESULT_BYTES - part->offset);
    uint8_t *const payload = out + MESSAGE_HEADER_BYTES;
    __builtin_memcpy(payload, part, sizeof *part);
    read_result(payload + sizeof *part, part->offset, count);
    part->offset += count;
    return wire_seal(out, MESSAGE_RESULT_PART, sizeof *part + count);
}

#endif
