#include "picture.h"

#include "frames.h"
#include "gap8_cluster.h"

#if PICTURE_IS_COPIED

#include "bayer.h"

#define ROWS NETWORK_IMAGE_ROWS
#define COLUMNS NETWORK_IMAGE_COLUMNS
#define CHANNELS NETWORK_IMAGE_CHANNELS
#define ROW_BYTES (PADDED_COLUMNS * CHANNELS)
/* A colour model on the grey camera gets the one plane in each channel. */
#define COPIES (CHANNELS / PICTURE_PLANES)
/* Demosaicing at full size needs the row above each line. */
#define ROWS_ABOVE (SENSOR_IS_COLOUR && FRAME_SCALE == 1)

/* The chip loads a word from any address, which C does not know. */
static inline uint32_t four_pixels(const uint8_t *at) {
    uint32_t pixels;
    __asm__("lw %0, %1" : "=r"(pixels) : "m"(*(const uint8_t (*)[4])at));
    return pixels;
}

#if PICTURE_IS_RESIZED

/* An odd number of words keeps the cores from meeting in one bank. */
#define NARROW_STEP (PICTURE_PLANES * BAND_LINES + 4)

/* Each new pixel is a weighted mean of the old ones from `first` on, with a byte for a weight. */
typedef struct {
    struct {
        uint32_t first, weights[RESIZE_ACROSS_WORDS];
    } across[COLUMNS];
    struct {
        uint32_t first, weights[RESIZE_DOWN_WORDS];
    } down[ROWS];
} tables_t;

static const tables_t tables = {RESIZE_ACROSS, RESIZE_DOWN};
#define TABLES (BAND_TABLES_BYTES ? (const tables_t *)band->tables : &tables)

#endif

/* What a band passes through in L1. The tables too if they fit, as L2 would wait for the DMA. */
typedef struct {
    uint8_t mosaic[BAND_MOSAIC_BYTES], planes[BAND_PLANES_BYTES];
    uint8_t narrow[BAND_NARROW_BYTES], input[BAND_INPUT_BYTES];
    uint32_t tables[BAND_TABLES_BYTES / 4];
} band_t;

_Static_assert(sizeof(band_t) == PICTURE_L1_BYTES, "the plan has another size");

#if PICTURE_IS_RESIZED

static inline uint32_t add_products(uint32_t sum, uint32_t pixels, uint32_t weights) {
#if defined(__gap8__) || defined(__pulp__) /* the vendor's assembler predates .insn */
    __asm__("pv.sdotup.b %0, %1, %2" : "+r"(sum) : "r"(pixels), "r"(weights));
#else
    __asm__(".insn r 0x57, 1, 0x50, %0, %1, %2" : "+r"(sum) : "r"(pixels), "r"(weights));
#endif
    return sum;
}

/* Takes one mean from each of the lines, and writes them `step` apart, each `copies` times. So it
 * transposes, and serves both passes with pixels that lie next to each other. */
static inline __attribute__((always_inline)) void mix(const uint8_t *from, int line_step, int lines,
                                                      const uint32_t *weights, int words,
                                                      uint8_t *to, int step, int copies) {
    /* A copy, or each store of a byte would make the compiler fetch them again. */
    uint32_t held[RESIZE_ACROSS_WORDS + RESIZE_DOWN_WORDS];
    for (int word = 0; word < words; word++)
        held[word] = weights[word];
#pragma GCC unroll 1
    for (; lines; lines -= RESIZE_LINES_AT_ONCE) {
        uint32_t sums[RESIZE_LINES_AT_ONCE];
#pragma GCC unroll 8
        for (int line = 0; line < RESIZE_LINES_AT_ONCE; line++)
            sums[line] = 1 << (RESIZE_WEIGHT_BITS - 1);
        for (int word = 0; word < words; word++) {
            uint32_t pixels[RESIZE_LINES_AT_ONCE];
#pragma GCC unroll 8
            for (int line = 0; line < RESIZE_LINES_AT_ONCE; line++)
                pixels[line] = four_pixels(from + line * line_step + 4 * word);
#pragma GCC unroll 8
            for (int line = 0; line < RESIZE_LINES_AT_ONCE; line++)
                sums[line] = add_products(sums[line], pixels[line], held[word]);
        }
#pragma GCC unroll 8
        for (int line = 0; line < RESIZE_LINES_AT_ONCE; line++) {
            for (int copy = 0; copy < copies; copy++)
                to[copy] = sums[line] >> RESIZE_WEIGHT_BITS;
            to += step;
        }
        from += RESIZE_LINES_AT_ONCE * line_step;
    }
}

static inline unsigned line_of(const band_t *band, unsigned row) {
    return TABLES->down[row].first;
}

static inline void resize_across(band_t *band) {
#pragma GCC unroll 1
    for (unsigned column = gap8_core_id(); column < COLUMNS; column += GAP8_CORES)
        mix(band->planes + TABLES->across[column].first, PICTURE_COLUMNS,
            PICTURE_PLANES * BAND_LINES, TABLES->across[column].weights, RESIZE_ACROSS_WORDS,
            band->narrow + column * NARROW_STEP, 1, 1);
}

static inline void finish_row(band_t *band, unsigned first, unsigned row) {
    const uint8_t *from = band->narrow + line_of(band, first + row) - line_of(band, first);
#pragma GCC unroll 1
    for (unsigned plane = 0; plane < PICTURE_PLANES; plane++)
        mix(from + plane * BAND_LINES, NARROW_STEP, PADDED_COLUMNS,
            TABLES->down[first + row].weights, RESIZE_DOWN_WORDS,
            band->input + row * ROW_BYTES + plane, CHANNELS, COPIES);
}

#else

#define STEP (CROP_COLUMNS / COLUMNS)

static inline unsigned line_of(const band_t *band, unsigned row) {
    (void)band;
    return STEP * row;
}

static inline void resize_across(band_t *band) {
    (void)band;
}

static inline void finish_row(band_t *band, unsigned first, unsigned row) {
    const uint8_t *restrict from = band->planes + STEP * row * PICTURE_COLUMNS + CROP_LEFT;
    uint8_t *restrict to = band->input + row * ROW_BYTES;
    (void)first;
    if (STEP == 1 && CHANNELS == 1) {
#pragma GCC unroll 8
        for (unsigned column = 0; column < COLUMNS; column += 4)
            __builtin_memcpy(__builtin_assume_aligned(to + column, 4),
                             &(uint32_t){four_pixels(from + column)}, 4);
        return;
    }
#pragma GCC unroll 4
    for (unsigned column = 0; column < COLUMNS; column++) {
        for (unsigned channel = 0; channel < CHANNELS; channel++) {
            const uint8_t *at = from + channel / COPIES * PLANE_BYTES + STEP * column;
            const uint8_t *below = at + PICTURE_COLUMNS;
            *to++ = STEP == 1 ? *at : (at[0] + at[1] + below[0] + below[1] + 2) / 4;
        }
    }
}

#endif

/* Starts to fetch what the band from this row of the network needs, and returns its counter. */
static unsigned fetch_band(band_t *band, const uint8_t *frame, unsigned top, unsigned row) {
    const unsigned counter = gap8_dma_begin();
    if (row < ROWS) {
        const int wanted = FRAME_SCALE * (top + line_of(band, row)) - ROWS_ABOVE;
        const int begin = wanted < 0 ? 0 : wanted, end = wanted + BAND_FRAME_LINES;
        uint8_t *to = SENSOR_IS_COLOUR ? band->mosaic : band->planes;
        gap8_dma_copy(GAP8_DMA_TO_L1, to + (begin - wanted) * FRAME_COLUMNS,
                      frame + begin * FRAME_COLUMNS,
                      ((end < FRAME_ROWS ? end : FRAME_ROWS) - begin) * FRAME_COLUMNS,
                      BAND_FRAME_LINES * FRAME_COLUMNS);
    }
    return counter;
}

static inline void demosaic_band(band_t *band, unsigned top) {
#pragma GCC unroll 1
    for (unsigned line = gap8_core_id(); line < BAND_LINES; line += GAP8_CORES) {
        if (top + line < PICTURE_ROWS)
            demosaic((uint8_t *)band + (FRAME_SCALE * line + ROWS_ABOVE) * FRAME_COLUMNS,
                     top + line, band->planes + line * PICTURE_COLUMNS);
    }
}

static inline void await(unsigned counter) {
    if (gap8_core_id() == 0)
        gap8_dma_wait(counter);
    gap8_barrier();
}

/* Band by band. The next band arrives once this one has been through its first pass, and the
 * finished rows leave during the next one's. */
picture_t picture_prepare(const uint8_t *frame, unsigned crop_row, void *l1) {
#ifdef NETWORK_IMAGE_OFFSET
    uint8_t (*const input)[ROW_BYTES] = (void *)(network_scratch + NETWORK_IMAGE_OFFSET);
#else
    static uint8_t input[ROWS][ROW_BYTES] __attribute__((aligned(4)));
#endif
    const bool is_leader = gap8_core_id() == 0;
    const bool has_first_pass = SENSOR_IS_COLOUR || PICTURE_IS_RESIZED;
    const unsigned top = crop_top(crop_row);
    band_t *const band = l1;
    unsigned arriving = 0, leaving = 0;
    if (is_leader) {
#if BAND_TABLES_BYTES
        arriving = gap8_dma_begin();
        gap8_dma_to_l1(band->tables, &tables, sizeof tables);
        gap8_dma_wait(arriving);
#endif
        arriving = fetch_band(band, frame, top, 0);
        leaving = gap8_dma_begin();
    }
    await(arriving);
#pragma GCC unroll 1
    for (unsigned first = 0; first < ROWS; first += BAND_ROWS) {
        const unsigned rows = ROWS - first < BAND_ROWS ? ROWS - first : BAND_ROWS;
        if (SENSOR_IS_COLOUR)
            demosaic_band(band, top + line_of(band, first));
        else
            resize_across(band);
        await(leaving);
        if (has_first_pass && is_leader)
            arriving = fetch_band(band, frame, top, first + rows);
        if (SENSOR_IS_COLOUR && PICTURE_IS_RESIZED) {
            resize_across(band);
            gap8_barrier();
        }
#pragma GCC unroll 1
        for (unsigned row = gap8_core_id(); row < rows; row += GAP8_CORES)
            finish_row(band, first, row);
        if (!has_first_pass) {
            gap8_barrier();
            if (is_leader)
                arriving = fetch_band(band, frame, top, first + rows);
        }
        await(arriving);
        if (is_leader) {
            leaving = gap8_dma_begin();
            gap8_dma_copy(GAP8_DMA_TO_L2, band->input, input[first], rows * ROW_BYTES,
                          BAND_ROWS * ROW_BYTES);
        }
    }
    await(leaving);
    return (picture_t){input[0], ROW_BYTES};
}

#else

picture_t picture_prepare(const uint8_t *frame, unsigned crop_row, void *l1) {
    (void)l1;
    return (picture_t){frame + crop_top(crop_row) * FRAME_COLUMNS + CROP_LEFT, FRAME_COLUMNS};
}

#endif
