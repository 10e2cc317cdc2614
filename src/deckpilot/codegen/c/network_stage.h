/* Runs one stage of the network on all cluster cores.
 *
 * A stage is a series of steps. In each, the cores compute one band of rows with one tile of
 * weights, while the DMA fills the other slots for the next step. Only core 0 issues DMA, since
 * several cores doing so can deadlock the chip.
 *
 * Weights in flash and tensors in HyperRAM pass through L2 on their way: see network_external.h.
 *
 * Everything here is inlined into a function that passes a constant stage_t, so the compiler keeps
 * only what that stage needs. STAGE_INPUTS, the most inputs of any stage, is defined before this.
 */
#ifndef NETWORK_STAGE_H
#define NETWORK_STAGE_H

#include <stdbool.h>
#include <stdint.h>

#include "gap8_cluster.h"
#include "network_external.h"

#ifndef __OPTIMIZE__
#error "Compile network.c with -O2 or -Os: unoptimised, its stages overflow the cores' stacks."
#endif

#define INLINE static inline __attribute__((always_inline))
#define FOR_EACH(n, count) _Pragma("GCC unroll 32") for (int n = 0; n < (count); n++)
#define FOR_EACH_INPUT(n) FOR_EACH(n, STAGE_INPUTS)

enum { GROUP = 4 }; /* output channels that a kernel computes together */

typedef struct {
    const uint8_t *image;
    int image_row_stride;
    uint8_t *l1;
} run_t;

/* Output n along an axis reads `size` inputs, from n * stride / divisor - before on. */
typedef struct {
    int size, stride, before, after; /* before and after are padding */
    int divisor;                     /* left out unless the output is the larger */
} window_t;

typedef struct {
    int rows, columns, pixel_bytes, row_bytes;
    window_t down;       /* of an input */
    bool is_wide;        /* each row ends in a word that says whether any value passes 255 */
    bool is_image;       /* lies with the caller; in L1 it gets its padding as a border */
    const uint8_t *fill; /* that border's value for each channel, if it is not 0 */
    uint8_t *l2;         /* its home, if it is too large to stay in L1 */
    int ram_slot_bytes;  /* if its home is in HyperRAM; `l2` is then two slots of this size */
    int ring_rows;       /* or, where bands overlap, a ring, so that no row comes twice */
    uint32_t ram;
    int l1[2]; /* where it lies in L1, or the two slots that its bands pass through */
} tensor_t;

/* Weights lie in L2, or come from flash in chunks of some tiles each. */
typedef struct {
    const uint32_t *l2;
    int chunk_tiles, first_chunk;
    int band_chunks; /* if they come again for each band */
} source_t;

typedef struct {
    source_t source;
    int groups, group_bytes, tile_groups;
    int bytes_per_row; /* a dense head's weights are also cut into bands */
    int l1[2];
    bool prefetched; /* by a stage before */
} weights_t;

typedef struct {
    source_t source;
    int l1, bytes;
} prefetch_t;

typedef struct {
    tensor_t inputs[STAGE_INPUTS], output; /* only the first input can be the image */
    window_t across;
    weights_t weights;
    prefetch_t next_weights[2]; /* the first tiles of the stages after it */
    int rows, band_rows;        /* of the output; for a dense head, of the input */
    int band_parts;             /* that take the place of a band's rows, unless 0 */
    int row_parts;              /* a row is cut into this many items, or into one per group if 0 */
    int first_tick;             /* of the chunks' schedule */
    bool frees_l2;              /* for chunks, as it starts */
    int lead_items;             /* that core 0 computes before it starts a step's transfers */
    bool is_serial; /* L1 has room for one slot of each kind, so transfers wait their turn */
} stage_t;

typedef struct {
    int first, count;
} range_t;

typedef struct {
    range_t rows, groups;
    int first_rows[STAGE_INPUTS]; /* that the inputs point to */
    const uint8_t *inputs[STAGE_INPUTS];
    const uint8_t *weights;
    uint8_t *output; /* the band's first row */
} step_t;

/* Computes one part of one of the step's rows, counted from the band's first. */
typedef void item_fn(const stage_t *stage, const step_t *step, int row, int part);

INLINE int smaller(int a, int b) {
    return a < b ? a : b;
}

INLINE int pieces(int total, int size) {
    return (total + size - 1) / size;
}

INLINE range_t piece(int total, int size, int index) {
    return (range_t){index * size, total % size ? smaller(size, total - index * size) : size};
}

INLINE range_t clipped(range_t range, int limit) {
    const int first = range.first < 0 ? 0 : range.first;
    return (range_t){first, smaller(range.first + range.count, limit) - first};
}

/* The input rows or columns, padding included, under some output rows or columns. */
INLINE range_t under(const window_t *window, range_t outputs) {
    if (!window->divisor)
        return (range_t){outputs.first * window->stride - window->before,
                         (outputs.count - 1) * window->stride + window->size};
    const int first = outputs.first * window->stride / window->divisor;
    const int last = (outputs.first + outputs.count - 1) * window->stride / window->divisor;
    return (range_t){first - window->before, last - first + window->size};
}

INLINE range_t share(unsigned total, unsigned parts, unsigned part) {
    const int first = total * part / parts;
    return (range_t){first, (int)(total * (part + 1) / parts) - first};
}

INLINE const uint8_t *input_row(const stage_t *stage, const step_t *step, int n, int row) {
    return step->inputs[n] + (row - step->first_rows[n]) * stage->inputs[n].row_bytes;
}

/* Counted from the band's first row. */
INLINE uint8_t *output_row(const stage_t *stage, const step_t *step, int row) {
    return step->output + row * stage->output.row_bytes;
}

INLINE bool is_streamed(const tensor_t *tensor) {
    return tensor->is_image || tensor->l2;
}

INLINE int band_count(const stage_t *stage) {
    return pieces(stage->rows, stage->band_rows);
}

INLINE int tile_count(const stage_t *stage) {
    return pieces(stage->weights.groups, stage->weights.tile_groups);
}

INLINE bool reloads_weights(const stage_t *stage) {
    return tile_count(stage) > 1 || stage->weights.bytes_per_row;
}

INLINE uint8_t *slot(const run_t *run, const int offsets[2], int turn) {
    return run->l1 + (turn & 1 ? offsets[1] : offsets[0]);
}

/* The input rows that a band's slot holds. */
INLINE range_t stored_rows(const stage_t *stage, const tensor_t *input, int band) {
    const range_t rows = under(&input->down, piece(stage->rows, stage->band_rows, band));
    return input->is_image ? rows : clipped(rows, input->rows);
}

/* Where a step's weights lie in L2. It waits for any that are on their way from flash. */
INLINE const uint8_t *tile_in_l2(const stage_t *stage, unsigned step) {
    const weights_t *weights = &stage->weights;
    const source_t *source = &weights->source;
    const unsigned band = step / tile_count(stage), tile = step % tile_count(stage);
    const int tile_bytes = weights->tile_groups * weights->group_bytes;
    if (!source->chunk_tiles)
        return (const uint8_t *)source->l2 + tile * tile_bytes +
               band * stage->band_rows * weights->bytes_per_row;
    const int chunk = source->first_chunk + band * source->band_chunks + tile / source->chunk_tiles;
    return network_await_chunk(chunk, stage->first_tick + step) +
           tile % source->chunk_tiles * tile_bytes;
}

INLINE void fetch_weights(const stage_t *stage, const run_t *run, unsigned step) {
    const weights_t *weights = &stage->weights;
    const range_t groups = piece(weights->groups, weights->tile_groups, step % tile_count(stage));
    int bytes = groups.count * weights->group_bytes;
    int most = weights->tile_groups * weights->group_bytes;
    if (weights->bytes_per_row) {
        const range_t rows = piece(stage->rows, stage->band_rows, step / tile_count(stage));
        bytes = rows.count * weights->bytes_per_row;
        most = stage->band_rows * weights->bytes_per_row;
    }
    gap8_dma_copy(GAP8_DMA_TO_L1, slot(run, weights->l1, step), tile_in_l2(stage, step), bytes,
                  most);
}

INLINE void fetch_next_weights(const stage_t *stage, const run_t *run, unsigned last_step) {
    const void *sources[2];
    FOR_EACH(n, 2) {
        const source_t *source = &stage->next_weights[n].source;
        sources[n] = source->l2;
        if (source->chunk_tiles)
            sources[n] =
                network_await_chunk(source->first_chunk, stage->first_tick + last_step + 1);
    }
    FOR_EACH(n, 2) {
        const prefetch_t *next = &stage->next_weights[n];
        if (next->bytes)
            gap8_dma_copy(GAP8_DMA_TO_L1, run->l1 + next->l1, sources[n], next->bytes, next->bytes);
    }
}

/* The rows that each band adds begin at a multiple of their number, so they never wrap. */
INLINE int place_in_ring(const stage_t *stage, const tensor_t *input, int row) {
    const range_t two_bands = under(&input->down, (range_t){0, 2 * stage->band_rows});
    return (unsigned)(row - two_bands.first - two_bands.count + input->ring_rows) %
           input->ring_rows;
}

/* Where some rows begin in L2. A tensor in HyperRAM has them there only as a band passes. */
INLINE uint8_t *rows_in_l2(const stage_t *stage, const tensor_t *tensor, range_t rows, int band) {
    if (tensor->ring_rows)
        return tensor->l2 + place_in_ring(stage, tensor, rows.first) * tensor->row_bytes;
    const int slot_bytes = tensor->ram_slot_bytes;
    return tensor->l2 + (slot_bytes ? (band & 1) * slot_bytes : rows.first * tensor->row_bytes);
}

/* Those of a band's rows that must come from HyperRAM. */
INLINE range_t lacking_rows(const stage_t *stage, const tensor_t *input, int band) {
    const range_t rows = stored_rows(stage, input, band);
    if (!input->ring_rows || band == 0)
        return rows;
    const range_t before = under(&input->down, (range_t){0, band * stage->band_rows});
    const int end = rows.first + rows.count, first = smaller(before.first + before.count, end);
    return (range_t){first, end - first};
}

/* Port 0 is the output, and the inputs follow. */
INLINE void move_band(const stage_t *stage, const tensor_t *tensor, int port, range_t rows,
                      int band) {
    network_move_band(2 * port + (band & 1), tensor->ram + rows.first * tensor->row_bytes,
                      rows_in_l2(stage, tensor, rows, band), rows.count * tensor->row_bytes);
}

/* Waits for this band's rows from HyperRAM, and asks for the next band's. */
INLINE void await_rows(const stage_t *stage, int n, int band) {
    const tensor_t *input = &stage->inputs[n];
    if (band == 0)
        move_band(stage, input, 1 + n, lacking_rows(stage, input, 0), 0);
    if (band + 1 < band_count(stage))
        move_band(stage, input, 1 + n, lacking_rows(stage, input, band + 1), band + 1);
    network_await_band(2 * (1 + n) + (band & 1));
}

INLINE void fetch_rows(const stage_t *stage, const tensor_t *input, const run_t *run, int band) {
    const range_t stored = stored_rows(stage, input, band);
    const int most_rows =
        under(&input->down, (range_t){0, stage->band_rows}).count + (input->down.divisor > 0);
    uint8_t *target = slot(run, input->l1, band);
    if (input->is_image) {
        /* The DMA strides only on its L2 side, so each row is a command of its own. */
        const range_t rows = clipped(stored, input->rows);
        const int stride = run->image_row_stride, bytes = input->columns * input->pixel_bytes;
        const uint8_t *source = run->image + rows.first * stride;
        target += (rows.first - stored.first) * input->row_bytes;
        target += stage->across.before * input->pixel_bytes;
        for (int row = 0; row < rows.count; row++, source += stride, target += input->row_bytes)
            gap8_dma_copy(GAP8_DMA_TO_L1, target, source, bytes, bytes);
    } else if (input->l2) {
        const int ring = input->ring_rows, most = most_rows * input->row_bytes;
        const int wrapped =
            ring ? place_in_ring(stage, input, stored.first) + stored.count - ring : 0;
        const int bytes = (stored.count - (wrapped > 0 ? wrapped : 0)) * input->row_bytes;
        gap8_dma_copy(GAP8_DMA_TO_L1, target, rows_in_l2(stage, input, stored, band), bytes, most);
        if (wrapped > 0)
            gap8_dma_copy(GAP8_DMA_TO_L1, target + bytes, input->l2, wrapped * input->row_bytes,
                          most);
    }
}

INLINE void fetch_band(const stage_t *stage, const run_t *run, int band) {
    FOR_EACH_INPUT(n) if (stage->inputs[n].ram_slot_bytes) await_rows(stage, n, band);
    FOR_EACH_INPUT(n) fetch_rows(stage, &stage->inputs[n], run, band);
}

INLINE void store_band(const stage_t *stage, const run_t *run, int band) {
    const tensor_t *output = &stage->output;
    const range_t rows = piece(stage->rows, stage->band_rows, band);
    if (output->ram_slot_bytes)
        network_await_band(band & 1);
    gap8_dma_copy(GAP8_DMA_TO_L2, slot(run, output->l1, band),
                  rows_in_l2(stage, output, rows, band), rows.count * output->row_bytes,
                  stage->band_rows * output->row_bytes);
}

/* Sends a band that has reached L2 on to HyperRAM, if that is its home. */
INLINE void pass_band_on(const stage_t *stage, int band) {
    if (stage->output.ram_slot_bytes)
        move_band(stage, &stage->output, 0, piece(stage->rows, stage->band_rows, band), band);
}

/* The finished band that leaves L1 in a step, or -1. The last one leaves after the last step. */
INLINE int leaving_band(const stage_t *stage, unsigned step) {
    const unsigned tiles = tile_count(stage), done = step + stage->is_serial;
    const bool leaves = stage->output.l2 && done % tiles == 0 && done < band_count(stage) * tiles;
    return leaves ? (int)(done / tiles) - 1 : -1;
}

INLINE void fill_bytes(const tensor_t *image, volatile uint8_t *bytes, int count) {
    for (int channel = 0; channel < image->pixel_bytes; channel++) {
        const uint8_t value = image->fill ? image->fill[channel] : 0;
        for (int byte = channel; byte < count; byte += image->pixel_bytes)
            bytes[byte] = value;
    }
}

/* Writes the image's padding around the rows that the DMA brings. Core 0 is busy with those. */
INLINE void clear_border(const stage_t *stage, const run_t *run, int band, int core) {
    const tensor_t *input = &stage->inputs[0];
    const range_t stored = stored_rows(stage, input, band);
    const int left = stage->across.before * input->pixel_bytes;
    const int right = stage->across.after * input->pixel_bytes;
    for (int row = core - 1; core && row < stored.count; row += GAP8_CORES - 1) {
        /* volatile keeps these loops from becoming calls to a C library */
        volatile uint8_t *bytes = slot(run, input->l1, band) + row * input->row_bytes;
        if ((unsigned)(stored.first + row) < (unsigned)input->rows) {
            fill_bytes(input, bytes, left);
            fill_bytes(input, bytes + left + input->columns * input->pixel_bytes, right);
        } else if (input->fill) {
            fill_bytes(input, bytes, input->row_bytes);
        } else {
            for (int word = 0; word < input->row_bytes / 4; word++)
                ((volatile uint32_t *)bytes)[word] = 0;
        }
    }
}

/* Starts the transfers that run during a step, or after a serial one, and returns their counter. */
INLINE unsigned start_transfers(const stage_t *stage, const run_t *run, unsigned step) {
    const unsigned tiles = tile_count(stage), band = step / tiles, tile = step % tiles;
    const bool has_next = step + 1 < band_count(stage) * tiles;
    const unsigned counter = gap8_dma_begin();
    if (has_next) {
        if (reloads_weights(stage))
            fetch_weights(stage, run, step + 1);
        if (tile + 1 == tiles)
            fetch_band(stage, run, band + 1);
    } else {
        fetch_next_weights(stage, run, step);
    }
    if (leaving_band(stage, step) >= 0)
        store_band(stage, run, leaving_band(stage, step));
    return counter;
}

INLINE step_t describe_step(const stage_t *stage, const run_t *run, unsigned index) {
    const tensor_t *output = &stage->output;
    const unsigned band = index / tile_count(stage), tile = index % tile_count(stage);
    step_t step;
    step.rows = piece(stage->rows, stage->band_rows, band);
    step.groups = piece(stage->weights.groups, stage->weights.tile_groups, tile);
    FOR_EACH_INPUT(n) {
        const tensor_t *input = &stage->inputs[n];
        step.first_rows[n] = is_streamed(input) ? stored_rows(stage, input, band).first : 0;
        step.inputs[n] = slot(run, input->l1, is_streamed(input) ? band : 0);
    }
    step.weights = slot(run, stage->weights.l1, reloads_weights(stage) ? index : 0);
    step.output = output->l2 ? slot(run, output->l1, band)
                             : run->l1 + output->l1[0] + step.rows.first * output->row_bytes;
    return step;
}

INLINE void run_step(const stage_t *stage, const run_t *run, item_fn *compute, unsigned index) {
    const unsigned core = gap8_core_id(), tiles = tile_count(stage);
    const step_t step = describe_step(stage, run, index);
    const unsigned parts = stage->row_parts ? stage->row_parts : step.groups.count;
    const unsigned items = (stage->band_parts ? stage->band_parts : step.rows.count) * parts;
    /* An instruction fetch queues behind DMA, and the cache takes some items to settle. */
    const unsigned lead = index || stage->lead_items ? stage->lead_items : 1;
    const unsigned transfers_at =
        core || stage->is_serial ? ~0u : smaller(lead, pieces(items, GAP8_CORES)) * GAP8_CORES;
    unsigned counter = 0;
    for (unsigned item = core;; item += GAP8_CORES) {
        if (item == transfers_at)
            counter = start_transfers(stage, run, index);
        if (item >= items)
            break;
        compute(stage, &step, item / parts, item % parts);
    }
    if (stage->is_serial) {
        gap8_barrier();
        if (core == 0)
            counter = start_transfers(stage, run, index);
    }
    const int next_band = index / tiles + 1;
    const bool has_free_slot = index % tiles == (stage->is_serial ? tiles - 1 : 0);
    if (stage->inputs[0].is_image && has_free_slot && next_band < band_count(stage))
        clear_border(stage, run, next_band, core);
    if (core == 0) {
        gap8_dma_wait(counter);
        if (leaving_band(stage, index) >= 0)
            pass_band_on(stage, leaving_band(stage, index));
    }
    gap8_barrier();
}

INLINE void run_stage(const stage_t *stage, const run_t *run, item_fn *compute) {
    const unsigned core = gap8_core_id();
    const bool lacks_weights = stage->weights.group_bytes && !stage->weights.prefetched;
    if (stage->frees_l2 && core == 0)
        network_reach_tick(stage->first_tick);
    bool lacks_rows = false;
    FOR_EACH_INPUT(n) lacks_rows |= is_streamed(&stage->inputs[n]);
    if (lacks_weights || lacks_rows) {
        if (core == 0) {
            const unsigned counter = gap8_dma_begin();
            if (lacks_weights)
                fetch_weights(stage, run, 0);
            fetch_band(stage, run, 0);
            gap8_dma_wait(counter);
        } else if (stage->inputs[0].is_image) {
            clear_border(stage, run, 0, core);
        }
        gap8_barrier();
    }
#pragma GCC unroll 1
    for (int index = 0; index < band_count(stage) * tile_count(stage); index++)
        run_step(stage, run, compute, index);
    if (stage->output.l2) {
        if (core == 0) {
            const unsigned counter = gap8_dma_begin();
            store_band(stage, run, band_count(stage) - 1);
            gap8_dma_wait(counter);
            pass_band_on(stage, band_count(stage) - 1);
            FOR_EACH(n, 2) if (stage->output.ram_slot_bytes) network_await_band(n);
        }
        gap8_barrier();
    }
}

#endif
