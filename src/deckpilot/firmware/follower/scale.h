/* How much the model overstates the person's range. One camera takes a small person nearby for a
 * large one further off, but the drone's own climb is a yardstick: the head must sink in the
 * picture by as much as the drone rises. */
#ifndef SCALE_H
#define SCALE_H

#define WORST_SCALE 1.6f

typedef struct {
    float count, height, height_squared, range; /* sums, all of them */
    float above, above_by_height, slope, slope_by_height;
} scale_survey_t;

/* From `height`, the head seemed to be `range` away and `above` higher. */
void scale_note(scale_survey_t *survey, float height, float range, float above);
/* From 1 to WORST_SCALE: a wrong estimate can only keep the drone further away. */
float scale_found(const scale_survey_t *survey);

#endif
