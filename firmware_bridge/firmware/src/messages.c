// What a board does with each message from its host: a configuration, a request or a command.
#include <stddef.h>
#include <string.h>

#include "machine.h"

#define LONGEST_PERIOD_US 50000  // two ticks must fit within the watchdog's time
#define OLDEST_TICKS 0x8000      // ticks wrap at 16 bits, so one that seems older than this lies in the future
#define COARSE_LATENCY_SHIFT 10  // a latency too long for 16 bits is sent as a negative number of 1024 µs

// A loop over the configuration's floats takes far less flash than a line for each.
#define FLOAT_INDEX(name) ((offsetof(Config, name) - offsetof(Config, position_per_count)) / sizeof(float))
#define FLOAT_OFFSET(index) (offsetof(Config, position_per_count) + (index) * sizeof(float))

// Works out what follows from a new configuration. The counts and the zeros stay.
static void adopt_config(BoardState *board) {
  const Config *config = &board->motion.config;
  Limits *limits = &board->motion.limits;
  limits->period_s = config->period_us * 1e-6;
  if (HAS_ABSOLUTE_ANGLE(&board->info)) {
    double gate_turns = angle_gate_rad(config->spin_limit, limits->period_s) / (2 * M_PI);
    board->angle_filter.gate = gate_turns * (board->angle_filter.mask + 1.0);
    board->angle_filter.may_have_gap = config->may_have_gap;
  }
  board->position_direction = IS_STEPPER(config) ? config->motor_direction : config->position_direction;
  board->watchdog_ticks = WATCHDOG_US / config->period_us;
  board->top_speed = fmin(config->speed_limit, (double)board->info.max_counts_per_s * config->position_per_count);
  limits->speed = IS_STEPPER(config) ? INFINITY : board->top_speed;  // a stepper's ramp limits its speed
  complete_limits(limits, config);
  motion_start(&board->motion);
  place_pole_if_zeroed(board);
}

// This serves until the host sends a configuration. The drive cannot come on with it.
void adopt_boot_config(BoardState *board) {
  Config *config = &board->motion.config;
  const float one = 1;
  for (uint8_t index = 0; index <= FLOAT_INDEX(skew_ticks); index++)
    memcpy((uint8_t *)config + FLOAT_OFFSET(index), &one, sizeof one);
  config->motor_direction = config->position_direction = config->angle_direction = 1;
  config->period_us = 20000;
  config->spin_limit = INFINITY;
  adopt_config(board);
}

// These masks have a bit for each of the configuration's floats.
#define BIT(name) (1UL << FLOAT_INDEX(name))
#define MAY_BE_ZERO                                                                                      \
  (BIT(braking) | BIT(recoil) | BIT(swing_inertia) | BIT(stiction) | BIT(jolt_distance) | BIT(damping) | \
   BIT(friction) | BIT(dead_band) | BIT(coasting) | BIT(delay_ticks))
#define MAY_BE_INFINITE                                                                                     \
  (BIT(travel) | BIT(position_limit) | BIT(speed_limit) | BIT(spin_limit) | BIT(jolt) | BIT(homing_speed) | \
   BIT(most_force))

// All but the last, which has a sign. Each comparison also fails for a NaN.
static bool are_positive(const Config *config) {
  uint32_t may_be_zero = MAY_BE_ZERO;
  uint32_t may_be_infinite = MAY_BE_INFINITE;
  for (uint8_t index = 0; index < FLOAT_INDEX(skew_ticks); index++, may_be_zero >>= 1, may_be_infinite >>= 1) {
    float value;
    memcpy(&value, (const uint8_t *)config + FLOAT_OFFSET(index), sizeof value);
    if (!(value > 0 || (value == 0 && may_be_zero & 1))) return false;
    if (value == INFINITY && !(may_be_infinite & 1)) return false;
  }
  return true;
}

static bool is_direction(int8_t value) { return value == 1 || value == -1; }

static OUT_OF_LINE bool is_runnable(const Config *c, const Info *info) {
  return c->stepper == (info->features & FEATURE_STEPPER) && c->may_have_gap <= 1 &&
         c->damps_pole <= DAMPS_ALWAYS && c->max_command > 0 &&
         c->period_us >= 1000000 / info->max_rate_hz && c->period_us <= LONGEST_PERIOD_US &&
         is_direction(c->motor_direction) && is_direction(c->position_direction) && is_direction(c->angle_direction) &&
         are_positive(c) && c->coasting <= 1 && c->dead_band <= 1 && c->delay_ticks <= MOST_DELAY_TICKS &&
         fabs(c->skew_ticks) <= MOST_DELAY_TICKS;
}

static void configure(BoardState *board, const Config *config) {
  board->ticket++;
  if (is_runnable(config, &board->info)) {
    board->motion.config = *config;
    adopt_config(board);
    board->mode = IDLE;
    board->fault = NO_FAULT;
  } else {
    board->mode = BOOTED;
    board->fault = FAULT_BAD_CONFIG;
  }
}

static Fault reason_to_refuse(const BoardState *board, uint8_t action) {
  const Config *config = &board->motion.config;
  if (board->mode == BOOTED) return FAULT_BAD_CONFIG;
  if (action < PROBE) return NO_FAULT;  // setting a zero moves nothing
  if (board->switches) return board->switches & SWITCH_EMERGENCY_STOP ? FAULT_EMERGENCY_STOP : FAULT_LIMIT_SWITCH;
  if (action != PROBE && !config->braking) return FAULT_NOT_MEASURED;
  if (action == HOME && !(board->info.features & FEATURE_SWITCHES && config->travel < INFINITY))
    return FAULT_NO_SWITCHES;
  if (action == ARM && (board->zeroed != ZEROED || fabs(distance_from(board, 0)) > config->travel))
    return FAULT_NOT_ZEROED;
  return NO_FAULT;
}

static void start_move(BoardState *board, uint8_t mode) {
  board->mode = mode;
  board->direction_unknown = board->mode == PROBING;
  if (board->mode == HOMING) board->zeroed &= ~POSITION_ZEROED;
  // A sensor without a zero has only the counts of this move to lose.
  if (!(board->zeroed & POSITION_ZEROED)) board->position_skips = 0;
  if (!(board->zeroed & ANGLE_ZEROED)) board->angle_skips = 0;
  board->start = board->position;
  board->probe = (Probe){.cap = FIRST_CAP};
  board->homing = (Homing){.leg = TO_FIRST_SWITCH};
  board->wanted = 0;  // the request stands for a command of 0
  board->answered = true;
  board->missed_in_a_row = board->miss_penalty = 0;
  board->retreat = 0;
  board->angle_dead = false;
  motion_restart(&board->motion);
}

static OUT_OF_LINE void handle_request(BoardState *board, const Request *request) {
  Fault refusal = reason_to_refuse(board, request->action);
  if (!refusal && request->action >= PROBE && IS_STEPPER(&board->motion.config) && !wake_driver(board))
    return;  // the ticket stays, so the host asks again
  board->ticket++;
  board->fault = refusal;
  if (refusal) return;
  if (request->action == ZERO_POSITION) {
    board->position -= directed(request->counts, board->position_direction);
    board->zeroed |= POSITION_ZEROED;
    board->position_skips = 0;
  } else if (request->action == ZERO_ANGLE) {
    board->angle -= directed(request->counts, board->motion.config.angle_direction);
    board->zeroed |= ANGLE_ZEROED;
    board->angle_skips = 0;
    place_pole_if_zeroed(board);
  } else {
    start_move(board, request->action - 1);  // PROBE, HOME and ARM are in the same order as their modes
  }
}

// How long after its tick a command came, in the form of State.latency. It is never 0, which means that none came.
static int16_t latency_of(const BoardState *board, uint16_t age, uint32_t clock_us) {
  uint32_t waited_us = (uint32_t)age * board->motion.config.period_us + (clock_us - board->clock_us);
  if (waited_us <= INT16_MAX) return waited_us ? waited_us : 1;
  uint32_t coarse = waited_us >> COARSE_LATENCY_SHIFT;
  return coarse < INT16_MAX ? -(int16_t)coarse : -INT16_MAX;
}

void receive_message(BoardState *board, const Message *message, uint32_t clock_us) {
  uint16_t age = board->tick_count - message->tick;
  const Request *request = &message->request;
  if (message->kind == COMMAND) {
    if (!board->latency && age < OLDEST_TICKS) board->latency = latency_of(board, age, clock_us);
    if (!age && !board->answered) {
      board->wanted = message->command;
      board->answered = true;
    }
  } else if (message->kind == REQUEST && request->action == STOP) {
    start_braking(board, NO_FAULT);
  } else if (message->kind == REQUEST && request->action == BLOCKED) {
    board->zeros_to_forget |= POSITION_ZEROED;
    if (board->mode > IDLE && board->mode < BRAKING) brake_when_blocked(board);
  } else if (board->mode > IDLE) {
    return;
  } else if (message->kind == CONFIG && message->config.ticket == board->ticket) {
    configure(board, &message->config);
  } else if (message->kind == REQUEST && request->ticket == board->ticket) {
    if (age <= board->watchdog_ticks && request->action <= ARM) handle_request(board, request);
  }
}
