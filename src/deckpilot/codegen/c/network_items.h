/* For each kind of stage: the kernel call that computes one item of a step. */
#ifndef NETWORK_ITEMS_H
#define NETWORK_ITEMS_H

#include "network_stage.h"

typedef void conv_fn(const uint8_t *input, const uint8_t *taps, uint8_t *output, int tap_rows,
                     const uint8_t *requantisation, uint32_t has_excess);
typedef void stem_fn(const uint8_t *input, const uint8_t *taps, uint8_t *output, int pixels);
typedef void pool_fn(const uint8_t *input, int columns, uint8_t *output, int rows);
typedef uint8_t sum_fn(const uint8_t *input, const uint8_t *table, uint8_t *output,
                       const uint8_t *addend);
typedef void head_fn(const uint8_t *input, const uint8_t *taps, int32_t *sums, int words);

INLINE range_t share(unsigned total, unsigned parts, unsigned part) {
    const int first = total * part / parts;
    return (range_t){first, (int)(total * (part + 1) / parts) - first};
}

INLINE const uint8_t *input_row(const stage_t *stage, const step_t *step, int row) {
    return step->input + (row - step->first_input_row) * stage->input.row_bytes;
}

/* One output row of one group of channels. */
INLINE void conv_item(conv_fn *kernel, const stage_t *stage, const step_t *step, int row,
                      int group) {
    const range_t window = under(&stage->down, (range_t){step->rows.first + row, 1});
    const range_t taps = stage->input.is_image ? window : clipped(window, stage->input.rows);
    const weights_t *weights = &stage->weights;
    const uint8_t *input = input_row(stage, step, taps.first);
    const uint8_t *requantisation = step->weights + group * weights->group_bytes;
    uint32_t has_excess = 0;
    for (int tap = 1; stage->input.is_wide && tap <= taps.count; tap++)
        has_excess |= ((const uint32_t *)(input + tap * stage->input.row_bytes))[-1];
    group += step->groups.first;
    kernel(input + (weights->is_depthwise ? group * GROUP : 0),
           requantisation + weights->requantisation_bytes +
               (taps.first - window.first) * weights->tap_row_bytes,
           step->output + row * stage->output.row_bytes +
               group * (stage->output.pixel_bytes / weights->groups),
           taps.count, requantisation, has_excess);
}

/* A quarter of the channels of one row. Each quarter has a byte of a wide row's last word. */
INLINE void sum_item(sum_fn *kernel, const stage_t *stage, const step_t *step, int row, int part) {
    const int channel = part * (stage->output.pixel_bytes / stage->row_parts);
    uint8_t *output = step->output + row * stage->output.row_bytes;
    const uint8_t has_excess =
        kernel(input_row(stage, step, step->rows.first + row) + channel,
               step->weights + part * (stage->weights.group_bytes / stage->row_parts),
               output + channel, step->addend + row * stage->addend.row_bytes + channel);
    if (stage->output.is_wide)
        output[stage->output.row_bytes - stage->row_parts + part] = has_excess;
}

/* A run of the band's pooled pixels, with all their channels. A core's runs are neighbours, so
 * that the cores differ by one pixel at most. */
INLINE void stem_item(stem_fn *kernel, const stage_t *stage, const step_t *step, int row,
                      int part) {
    const unsigned columns = stage->output.columns, runs = stage->row_parts / GAP8_CORES;
    range_t pixels = share(step->rows.count * columns, stage->row_parts,
                           part % GAP8_CORES * runs + part / GAP8_CORES);
    while (pixels.count) {
        row = pixels.first / columns;
        const int column = pixels.first % columns, count = smaller(pixels.count, columns - column);
        const range_t window = under(&stage->down, (range_t){step->rows.first + row, 1});
        kernel(input_row(stage, step, window.first) +
                   column * stage->across.stride * stage->input.pixel_bytes,
               step->weights, step->output + pixels.first * stage->output.pixel_bytes, count);
        pixels = (range_t){pixels.first + count, pixels.count - count};
    }
}

INLINE void pool_item(pool_fn *kernel, const stage_t *stage, const step_t *step, int row,
                      int part) {
    const tensor_t *input = &stage->input, *output = &stage->output;
    const range_t window = under(&stage->down, (range_t){step->rows.first + row, 1});
    const range_t rows = clipped(window, input->rows);
    const range_t pixels = share(output->columns, stage->row_parts, part);
    const int border = input->is_image ? stage->across.before : 0;
    for (int pixel = pixels.first; pixel < pixels.first + pixels.count; pixel++) {
        const range_t columns = clipped(under(&stage->across, (range_t){pixel, 1}), input->columns);
        kernel(input_row(stage, step, rows.first) + (border + columns.first) * input->pixel_bytes,
               columns.count, step->output + row * output->row_bytes + pixel * output->pixel_bytes,
               rows.count);
    }
}

/* One core's share of a band, added to that core's own sums: [group][core][GROUP]. */
INLINE void head_item(head_fn *kernel, const stage_t *stage, const step_t *step, int row,
                      int core) {
    (void)row;
    const range_t words = share(step->rows.count * stage->input.row_bytes / 4, GAP8_CORES, core);
    int32_t *sums = (int32_t *)step->output + (step->groups.first * GAP8_CORES + core) * GROUP;
    if (step->rows.first == 0)
        sums[0] = sums[1] = sums[2] = sums[3] = 0;
    if (words.count)
        kernel(input_row(stage, step, step->rows.first) + words.first * 4,
               step->weights + words.first * 4 * GROUP, sums, words.count);
}

/* One output of the head: the total of the cores' sums. */
INLINE int32_t head_sum(const int32_t *sums, unsigned output) {
    int32_t total = 0;
    for (int core = 0; core < GAP8_CORES; core++)
        total += sums[(output / GROUP * GAP8_CORES + core) * GROUP + output % GROUP];
    return total;
}

#endif
