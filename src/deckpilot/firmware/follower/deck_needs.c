#include "deck_needs.h"

#include "maths.h"

#define NEEDED_STAGES (STAGE_CLOCKS | STAGE_CLUSTER | STAGE_SELF_TEST | STAGE_CAMERA)
#define HORIZON_ROW 80
#define HEADROOM_ROWS 6
#define TALL_HEAD_METRES 1.9f

deck_verdict_t follower_judge_deck(uint8_t stages, uint8_t traits, float blind_seconds) {
    if ((stages & NEEDED_STAGES) != NEEDED_STAGES)
        return DECK_NOT_UP;
    if (!(traits & TRAIT_POSE))
        return DECK_NO_POSE;
    return traits & TRAIT_PRESENCE || blind_seconds > 0 ? DECK_SUITS : DECK_NO_PRESENCE;
}

float follower_duration(float duration, float blind_seconds) {
    return blind_seconds > 0 && (duration <= 0 || blind_seconds < duration) ? blind_seconds
                                                                            : duration;
}

/* It aims halfway to the head, which leaves room for a head that comes nearer and for the body.
 * Where the crop can hold both, it also shows the person whom the drone awaits from low down. */
set_crop_message_t follower_crop(const follower_settings_t *settings, float take_off_height,
                                 float start_distance, uint8_t traits, bool gimbal) {
    if (!gimbal || !(traits & TRAIT_TAKES_PITCH))
        return (set_crop_message_t){0, CENTRE_CROP_ROW};
    const float rows_down = FOCAL_PIXELS * settings->height_offset / settings->distance;
    const float awaited_rows_up =
        FOCAL_PIXELS * (TALL_HEAD_METRES - take_off_height) / start_distance;
    const float highest = fmaxf(HORIZON_ROW - awaited_rows_up - HEADROOM_ROWS, rows_down);
    const float row = fminf(CENTRE_CROP_ROW + rows_down / 2, highest);
    return (set_crop_message_t){1, (uint8_t)clamped(row, 1, LAST_CROP_ROW)};
}
