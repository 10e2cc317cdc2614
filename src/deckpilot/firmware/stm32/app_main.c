/* The only file that knows the Crazyflie firmware's API. */
#include <math.h>
#include <string.h>

#include "FreeRTOS.h"
#include "queue.h"
#include "task.h"

#include "app.h"
#include "autoconf.h"
#include "commander.h"
#include "console.h"
#include "cpx.h"
#include "cpx_internal_router.h"
#include "estimator.h"
#include "log.h"
#include "param.h"
#include "planner.h"
#include "supervisor.h"
#include "usec_time.h"

#include "crtp_commander_high_level.h" /* needs planner.h first */

#include "onboard.h"

#define PERIOD_MS 10
#define QUEUED_PACKETS 8
#define DECK_FAULT 0x0800 /* of the supervisor's information bits */

_Static_assert(CONFIG_APP_STACKSIZE >= 400, "set CONFIG_APP_STACKSIZE to 400 or more");

static onboard_t onboard;
static craft_t craft;
static QueueHandle_t arrivals;

static struct {
    const char *group, *name;
    float *value;
    logVarId_t id;
} readings[] = {
    {"stateEstimate", "x", &craft.position[0], 0},
    {"stateEstimate", "y", &craft.position[1], 0},
    {"stateEstimate", "z", &craft.position[2], 0},
    {"stateEstimate", "yaw", &craft.yaw, 0},
    {"stateEstimate", "pitch", &craft.pitch, 0},
    {"stateEstimate", "roll", &craft.roll, 0},
    {"stabilizer", "thrust", &craft.thrust, 0},
    {"range", "front", &craft.ranges_mm[RANGE_FRONT], 0},
    {"range", "left", &craft.ranges_mm[RANGE_LEFT], 0},
    {"range", "back", &craft.ranges_mm[RANGE_BACK], 0},
    {"range", "right", &craft.ranges_mm[RANGE_RIGHT], 0},
    {"range", "up", &craft.ranges_mm[RANGE_UP], 0},
    {"pm", "vbat", &craft.battery_volts, 0},
    {"kalman", "varX", &craft.position_variance[0], 0},
    {"kalman", "varY", &craft.position_variance[1], 0},
    {"kalman", "varZ", &craft.position_variance[2], 0},
    {"kalman", "varPX", &craft.velocity_variance[0], 0},
    {"kalman", "varPY", &craft.velocity_variance[1], 0},
};
#define READINGS (sizeof readings / sizeof *readings)

void craft_send(const uint8_t *message, size_t length) {
    static CPXPacket_t packet;
    cpxInitRoute(CPX_T_STM32, CPX_T_GAP8, CPX_F_APP, &packet.route);
    packet.route.lastPacket = true;
    packet.dataLength = length;
    memcpy(packet.data, message, length);
    cpxSendPacketBlockingTimeout(&packet, 0); /* cpxSendPacket sends nothing */
}

/* We take the planner's place, at its priority, so that the commander itself prefers a pilot even
 * if this task hangs. An idle planner would overwrite our setpoints with "motors off". */
bool craft_take_control(void) {
    if (!supervisorRequestArming(true))
        return false;
    crtpCommanderHighLevelDisable();
    commanderRelaxPriority();
    return true;
}

void craft_reset_estimator(void) {
    paramSetInt(paramGetVarId("kalman", "resetEstimation"), 1);
}

void craft_set_velocity(const float velocity[3], float yaw_rate, bool insist) {
    static setpoint_t setpoint = {
        .mode = {.x = modeVelocity, .y = modeVelocity, .z = modeVelocity, .yaw = modeVelocity}};
    setpoint.velocity.x = velocity[0];
    setpoint.velocity.y = velocity[1];
    setpoint.velocity.z = velocity[2];
    setpoint.attitudeRate.yaw = yaw_rate;
    commanderSetSetpoint(&setpoint,
                         insist ? COMMANDER_PRIORITY_EXTRX : COMMANDER_PRIORITY_HIGHLEVEL);
}

/* The stopped planner repeats "motors off", which keeps the setpoint watchdog from locking. */
void craft_stop(void) {
    static setpoint_t motors_off;
    commanderRelaxPriority();
    commanderSetSetpoint(&motors_off, COMMANDER_PRIORITY_HIGHLEVEL);
    crtpCommanderHighLevelStop();
    supervisorRequestArming(false);
}

void craft_print(const char *phase, const char *reason) {
    consolePrintf("FOLLOW: %s: %s\n", phase, reason);
}

/* Runs in CPX's task, which must never wait for ours. */
static void on_packet(const CPXPacket_t *packet) {
    if (packet->route.source == CPX_T_GAP8)
        xQueueSend(arrivals, packet, 0);
}

static bool has_deck(const char *name) {
    const paramVarId_t id = paramGetVarId("deck", name);
    return PARAM_VARID_IS_VALID(id) && paramGetUint(id);
}

static void read_craft(logVarId_t external_position, paramVarId_t low_volts) {
    for (size_t i = 0; i < READINGS; i++)
        *readings[i].value = logVarIdIsValid(readings[i].id) ? logGetFloat(readings[i].id) : NAN;
    const enum trajectory_state planner = crtpCommanderHighLevelGetPlannerState();
    craft.low_volts = PARAM_VARID_IS_VALID(low_volts) ? paramGetFloat(low_volts) : 0;
    craft.time = (uint32_t)usecTimestamp();
    craft.external_position =
        logVarIdIsValid(external_position) ? logGetUint(external_position) : 0;
    craft.setpoint_age_ms = T2M(commanderGetInactivityTime());
    craft.uses_kalman = stateEstimatorGetType() == StateEstimatorTypeKalman;
    craft.is_grounded = supervisorIsTumbled() || supervisorIsLocked() || supervisorIsCrashed() ||
                        supervisorGetInfoBitfield() & DECK_FAULT;
    craft.can_fly = supervisorCanFly();
    craft.is_flying = supervisorIsFlying();
    craft.is_outranked = commanderGetActivePriority() > COMMANDER_PRIORITY_HIGHLEVEL;
    craft.planner_is_flying = planner & TRAJECTORY_STATE_FLYING;
    craft.planner_is_disabled = planner == TRAJECTORY_STATE_DISABLED;
}

void appMain(void) {
    onboard_init(&onboard);
    if (!has_deck("bcAI")) { /* then CPX has no queues, and sending would assert */
        craft_print("off", "there is no AI-deck");
        return;
    }
    craft.has_flow_deck = has_deck("bcFlow") || has_deck("bcFlow2");
    craft.has_position_deck = has_deck("bcLighthouse4") || has_deck("bcLoco");
    craft.has_multiranger = has_deck("bcMultiranger");
    for (size_t i = 0; i < READINGS; i++)
        readings[i].id = logGetVarId(readings[i].group, readings[i].name);
    const logVarId_t external_position = logGetVarId("locSrvZ", "tick");
    const paramVarId_t low_volts = paramGetVarId("pm", "lowVoltage");
    /* STATIC_MEM_QUEUE_ALLOC would take core-coupled memory, which the firmware all but fills. */
    static uint8_t storage[QUEUED_PACKETS * sizeof(CPXPacket_t)];
    static StaticQueue_t queue;
    arrivals = xQueueCreateStatic(QUEUED_PACKETS, sizeof(CPXPacket_t), storage, &queue);
    cpxRegisterAppMessageHandler(on_packet);

    for (TickType_t woken = xTaskGetTickCount();; vTaskDelayUntil(&woken, M2T(PERIOD_MS))) {
        static CPXPacket_t packet;
        for (int i = 0; i < QUEUED_PACKETS && xQueueReceive(arrivals, &packet, 0); i++)
            onboard_receive(&onboard, packet.data, packet.dataLength, (uint32_t)usecTimestamp());
        read_craft(external_position, low_volts);
        onboard_step(&onboard, &craft);
    }
}

/* clang-format off */
#define ADD_LIMIT(name, standard, low, high) \
    PARAM_ADD(PARAM_FLOAT, name, &onboard.parameters.limits.name)
#define ADD_SETTING(name, standard, low, high) \
    PARAM_ADD(PARAM_FLOAT, name, &onboard.parameters.settings.name)

PARAM_GROUP_START(follow)
PARAM_ADD(PARAM_UINT8, start, &onboard.parameters.start)
PARAM_ADD(PARAM_UINT8, gimbal, &onboard.parameters.gimbal)
PARAM_ADD(PARAM_FLOAT, blind_seconds, &onboard.parameters.blind_seconds)
PILOT_SETTINGS(ADD_LIMIT)
FOLLOWER_SETTINGS(ADD_SETTING)
PARAM_GROUP_STOP(follow)

LOG_GROUP_START(follow)
LOG_ADD(LOG_UINT8, stage, &onboard.stage)
LOG_ADD(LOG_UINT8, phase, &onboard.phase)
LOG_ADD(LOG_UINT8, deck, &onboard.deck.is_answering)
LOG_ADD(LOG_UINT8, positioned, &onboard.position_valid)
LOG_ADD(LOG_UINT32, predictions, &onboard.deck.predictions)
LOG_ADD(LOG_UINT32, used, &onboard.used_predictions)
LOG_ADD(LOG_FLOAT, age_ms, &onboard.prediction_age_ms)
LOG_ADD(LOG_FLOAT, x, &onboard.deck.prediction.outputs[0])
LOG_ADD(LOG_FLOAT, y, &onboard.deck.prediction.outputs[1])
LOG_ADD(LOG_FLOAT, z, &onboard.deck.prediction.outputs[2])
LOG_ADD(LOG_FLOAT, phi, &onboard.deck.prediction.outputs[3])
LOG_ADD(LOG_FLOAT, presence, &onboard.deck.prediction.outputs[4])
LOG_ADD(LOG_FLOAT, vx, &onboard.pilot.command.velocity[0])
LOG_ADD(LOG_FLOAT, vy, &onboard.pilot.command.velocity[1])
LOG_ADD(LOG_FLOAT, vz, &onboard.pilot.command.velocity[2])
LOG_ADD(LOG_FLOAT, yaw_rate, &onboard.pilot.command.yaw_rate)
LOG_GROUP_STOP(follow)
/* clang-format on */
