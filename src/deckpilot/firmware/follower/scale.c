#include "scale.h"

#include "maths.h"

#define LEAST_SPREAD 0.05f /* of the heights, in metres */

void scale_note(scale_survey_t *survey, float height, float range, float above) {
    survey->count++;
    survey->height += height;
    survey->height_squared += height * height;
    survey->range += range;
    survey->above += above;
    survey->above_by_height += above * height;
    survey->slope += above / range;
    survey->slope_by_height += above / range * height;
}

/* Two fitted lines. The head's height is noisy, and its slope misleads if the person walks. */
float scale_found(const scale_survey_t *s) {
    const float count = fmaxf(s->count, 1), mean = s->height / count;
    const float spread = s->height_squared - mean * s->height;
    if (spread < count * LEAST_SPREAD * LEAST_SPREAD)
        return 1;
    const float by_height = (mean * s->above - s->above_by_height) / spread;
    const float by_slope = (mean * s->slope - s->slope_by_height) / spread * s->range / count;
    return clamped(fminf(by_height, by_slope), 1, WORST_SCALE);
}
