#include "picture.h"

#include "gap8_cluster.h"

#define ROWS NETWORK_IMAGE_ROWS
#define COLUMNS NETWORK_IMAGE_COLUMNS
#define CHANNELS NETWORK_IMAGE_CHANNELS
#define IS_HALVED (COLUMNS != CROP_COLUMNS)

#if RESIZE_L1_BYTES

#define ROW_BYTES (RESIZE_PADDED_COLUMNS * CHANNELS)

/* Each new pixel is a weighted mean of the old ones from `first` on, with a byte for a weight. */
static const struct {
    uint32_t first, weights[RESIZE_ACROSS_WORDS];
} across[COLUMNS] = RESIZE_ACROSS;
static const struct {
    uint32_t first, weights[RESIZE_DOWN_WORDS];
} down[ROWS] = RESIZE_DOWN;

/* The chip loads a word from any address, which C does not know. */
static inline uint32_t four_pixels(const uint8_t *at) {
    uint32_t pixels;
    __asm__("lw %0, %1" : "=r"(pixels) : "m"(*(const uint8_t (*)[4])at));
    return pixels;
}

static inline uint32_t add_products(uint32_t sum, uint32_t pixels, uint32_t weights) {
#if defined(__gap8__) || defined(__pulp__) /* the vendor's assembler predates .insn */
    __asm__("pv.sdotup.b %0, %1, %2" : "+r"(sum) : "r"(pixels), "r"(weights));
#else
    __asm__(".insn r 0x57, 1, 0x50, %0, %1, %2" : "+r"(sum) : "r"(pixels), "r"(weights));
#endif
    return sum;
}

/* Takes one mean from each of the lines, and writes them side by side, each `copies` times. So it
 * transposes, and serves both passes with pixels that lie next to each other. */
static inline __attribute__((always_inline)) void mix(const uint8_t *from, int line_step, int lines,
                                                      const uint32_t *weights, int words,
                                                      uint8_t *to, int copies) {
    /* A copy, or each store of a byte would make the compiler fetch them from L2 again. */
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
                *to++ = sums[line] >> RESIZE_WEIGHT_BITS;
        }
        from += RESIZE_LINES_AT_ONCE * line_step;
    }
}

static unsigned fetch_lines(const uint8_t *frame, unsigned row, uint8_t *source) {
    const unsigned counter = gap8_dma_begin();
    if (row < ROWS) {
        const unsigned top = down[row].first, left = FRAME_ROWS - top;
        const unsigned lines = left < RESIZE_BAND_LINES ? left : RESIZE_BAND_LINES;
        gap8_dma_copy(GAP8_DMA_TO_L1, source, frame + top * FRAME_COLUMNS, lines * FRAME_COLUMNS,
                      RESIZE_BAND_LINES * FRAME_COLUMNS);
    }
    return counter;
}

/* Band by band. The next band's lines arrive during the second pass, and the finished rows leave
 * during the next first one. */
picture_t picture_prepare(const uint8_t *frame, void *l1) {
    static uint8_t input[ROWS][ROW_BYTES] __attribute__((aligned(4)));
    uint8_t *const source = l1, *const narrow = source + RESIZE_SOURCE_BYTES;
    uint8_t *const band = narrow + RESIZE_NARROW_BYTES;
    const unsigned core = gap8_core_id();
    unsigned counter = 0;
    if (core == 0) {
        gap8_dma_wait(fetch_lines(frame, 0, source));
        counter = gap8_dma_begin();
    }
    gap8_barrier();
#pragma GCC unroll 1
    for (unsigned first = 0; first < ROWS; first += RESIZE_BAND_ROWS) {
        const unsigned rows = ROWS - first < RESIZE_BAND_ROWS ? ROWS - first : RESIZE_BAND_ROWS;
        const unsigned top = down[first].first;
#pragma GCC unroll 1
        for (unsigned column = core; column < COLUMNS; column += GAP8_CORES)
            mix(source + across[column].first, FRAME_COLUMNS, RESIZE_BAND_LINES,
                across[column].weights, RESIZE_ACROSS_WORDS, narrow + column * RESIZE_NARROW_STEP,
                1);
        if (core == 0)
            gap8_dma_wait(counter);
        gap8_barrier();
        if (core == 0)
            counter = fetch_lines(frame, first + rows, source);
#pragma GCC unroll 1
        for (unsigned row = core; row < rows; row += GAP8_CORES)
            mix(narrow + down[first + row].first - top, RESIZE_NARROW_STEP, RESIZE_PADDED_COLUMNS,
                down[first + row].weights, RESIZE_DOWN_WORDS, band + row * ROW_BYTES, CHANNELS);
        if (core == 0)
            gap8_dma_wait(counter);
        gap8_barrier();
        if (core == 0) {
            counter = gap8_dma_begin();
            gap8_dma_copy(GAP8_DMA_TO_L2, band, input[first], rows * ROW_BYTES,
                          RESIZE_BAND_ROWS * ROW_BYTES);
        }
    }
    if (core == 0)
        gap8_dma_wait(counter);
    gap8_barrier();
    return (picture_t){input[0], ROW_BYTES};
}

#elif IS_HALVED || CHANNELS > 1 || !FRAME_BUFFERS

picture_t picture_prepare(const uint8_t *crop, void *l1) {
    static uint8_t input[ROWS][COLUMNS][CHANNELS];
    (void)l1;
    for (unsigned row = gap8_core_id(); row < ROWS; row += GAP8_CORES) {
        const uint8_t *at = crop + (row << IS_HALVED) * FRAME_COLUMNS;
        for (unsigned column = 0; column < COLUMNS; column++, at += 1 + IS_HALVED) {
            const uint8_t grey =
                IS_HALVED ? (at[0] + at[1] + at[FRAME_COLUMNS] + at[FRAME_COLUMNS + 1] + 2) / 4
                          : *at;
            for (unsigned channel = 0; channel < CHANNELS; channel++)
                input[row][column][channel] = grey;
        }
    }
    gap8_barrier();
    return (picture_t){input[0][0], sizeof input[0]};
}

#else

picture_t picture_prepare(const uint8_t *crop, void *l1) {
    (void)l1;
    return (picture_t){crop, FRAME_COLUMNS};
}

#endif
