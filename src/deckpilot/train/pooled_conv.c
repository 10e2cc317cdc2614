/* Frontnet's 5x5 stride-2 convolution and its 2x2 pooling in one pass, for training on a CPU.
 * Images are padded by 2. Weights are [tap][channel], and results [image][row][column][channel]. */
#include <stdint.h>

enum { LANES = 16, SIDE = 5, TAPS = SIDE * SIDE };
/* How many taps' sums stay in registers. */
#ifdef __AVX512F__
enum { HELD = TAPS };
#else
enum { HELD = SIDE };
#endif

typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t Masks __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int16_t Bfloats __attribute__((vector_size(2 * LANES), aligned(2)));
typedef int8_t Bytes __attribute__((vector_size(LANES), aligned(1)));

#define EXPORT __attribute__((visibility("default"), min_vector_width(512)))
#define UNROLLED _Pragma("clang loop unroll(full)")
/* One tap of one of the four windows under a pooled pixel. */
#define PIXEL(window, tap)                                                                         \
    patch[((window) / 2 * 2 + (tap) / SIDE) * width + (window) % 2 * 2 + (tap) % SIDE]

/* `winners` records which window was the largest. */
EXPORT void forward(const float *images, const Floats *weights, void *pooled, Bytes *winners,
                    long is_bfloat16, long count, long rows, long columns, long channels) {
    const long width = 4 * columns + 4, vectors = channels / LANES;
    for (long row = 0; row < count * rows; row++) {
        const float *patch = images + 4 * (row + row / rows) * width;
        for (long column = 0; column < columns; column++, patch += 4) {
            for (long vector = 0; vector < vectors; vector++) {
                Floats sums[4] = {0};
                UNROLLED for (int tap = 0; tap < TAPS; tap++) {
                    UNROLLED for (int window = 0; window < 4; window++) {
                        sums[window] += weights[tap * vectors + vector] * PIXEL(window, tap);
                    }
                }
                Masks winner = {0}, best = (Masks)sums[0];
                UNROLLED for (int window = 1; window < 4; window++) {
                    const Masks better = sums[window] > (Floats)best;
                    best = (best & ~better) | ((Masks)sums[window] & better);
                    winner = (winner & ~better) | (window & better);
                }
                const long at = (row * columns + column) * vectors + vector;
                winners[at] = __builtin_convertvector(winner, Bytes);
                if (is_bfloat16) {
                    ((Bfloats *)pooled)[at] =
                        __builtin_convertvector((best + 0x8000) >> 16, Bfloats);
                } else {
                    ((Masks *)pooled)[at] = best;
                }
            }
        }
    }
}

/* Adds to the weights' gradient. The images need none. */
EXPORT void backward(const float *images, Floats *weights, const void *pooled, const Bytes *winners,
                     long is_bfloat16, long count, long rows, long columns, long channels) {
    const long width = 4 * columns + 4, vectors = channels / LANES;
    for (long row = 0; row < count * rows; row++) {
        for (long part = 0; part < vectors * (TAPS / HELD); part++) {
            const long vector = part % vectors, first = part / vectors * HELD;
            const float *patch = images + (4 * (row + row / rows) + first / SIDE) * width;
            Floats sums[HELD] = {0};
            for (long column = 0; column < columns; column++, patch += 4) {
                const long at = (row * columns + column) * vectors + vector;
                const Masks winner = __builtin_convertvector(winners[at], Masks);
                const Masks bits =
                    is_bfloat16
                        ? __builtin_convertvector(((const Bfloats *)pooled)[at], Masks) << 16
                        : ((const Masks *)pooled)[at];
                UNROLLED for (int window = 0; window < 4; window++) {
                    const Floats gradient = (Floats)(bits & (winner == window));
                    UNROLLED for (int tap = 0; tap < HELD; tap++) {
                        sums[tap] += gradient * PIXEL(window, tap);
                    }
                }
            }
            UNROLLED for (int tap = 0; tap < HELD; tap++) {
                weights[(first + tap) * vectors + vector] += sums[tap];
            }
        }
    }
}
