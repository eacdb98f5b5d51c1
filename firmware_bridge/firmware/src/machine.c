#include "machine.h"

#define MISS_COST 4  // an answer in time pays back 1, so misses add up once they pass a fifth of the ticks
#define PER_COMMAND (1.0 / FULL_COMMAND)

static const Config BOOT_CONFIG = {0, 0, 1, 1, 1, 20000, 1, 1, 1, 1, 1, 1, 0, 1, 0, 0, 1, 1, 1};

static uint32_t directed(uint32_t counts, int8_t direction) { return direction < 0 ? -counts : counts; }

static double distance_from(const Machine *m, uint32_t origin) {
  return (double)(int32_t)directed(m->position - origin, m->position_direction) * m->motion.config.position_per_count;
}

static void stop(Machine *m, Fault fault) {
  if (m->mode <= IDLE || m->mode == BRAKING) return;
  m->mode = BRAKING, m->fault = fault;
  m->brake = (Brake){.last_speed = m->motion.speed, .drift = m->motion.momentum};
  m->probe.at_stop = m->motion.momentum;
}

// The drive runs the wrong way, so the opposite of the command that sped it up should slow it down.
static void turn_back(Machine *m) {
  m->mode = BRAKING, m->fault = FAULT_WRONG_WAY, m->blind = true;
  take_back(&m->probe, m->applied * PER_COMMAND);
  m->probe.at_stop = m->motion.momentum;
}

static void cut(Machine *m, Fault fault) {
  if (m->step_speed) m->zeroed &= ~POSITION_ZEROED;  // stopped dead, it may have slipped
  if (m->mode > IDLE) m->mode = IDLE;
  m->fault = fault;
}

// ---- Messages

static void place_pole_if_zeroed(Machine *m) {
  if (m->zeroed & ANGLE_ZEROED) place_pole(&m->motion, directed(m->angle, m->motion.config.angle_direction));
}

static void adopt(Machine *m, const Config *config) {
  m->position_direction = config->stepper ? config->motor_direction : config->position_direction;
  m->watchdog_ticks = WATCHDOG_US / config->period_us;
  m->top_speed = fmin(config->speed_limit, (double)m->info.max_counts_per_s * config->position_per_count);
  m->motion.config = *config;
  m->motion.limits = (Limits){
      .period_s = config->period_us * 1e-6,
      .position = config->position_limit,
      .speed = config->stepper ? INFINITY : m->top_speed,  // a stepper's ramp holds its own
      .gain = config->gain,
      .braking = config->braking,
      .reaction_s = config->reaction_s,
  };
  complete_limits(&m->motion.limits);
  motion_start(&m->motion);
  place_pole_if_zeroed(m);
}

void machine_start(Machine *m, Info info) {
  *m = (Machine){.info = info};
  adopt(m, &BOOT_CONFIG);
}

// Each comparison also fails for a NaN.
static bool is_amount(float value) { return value >= 0 && value < INFINITY; }
static bool is_scale(float value) { return value > 0 && value < INFINITY; }
static bool is_direction(int8_t value) { return value == 1 || value == -1; }

static bool is_runnable(const Config *c, const Info *info) {
  return c->stepper == (info->features & FEATURE_STEPPER) &&
         c->period_us >= 1000000 / info->max_rate_hz && c->period_us <= 50000 &&
         is_direction(c->motor_direction) && is_direction(c->position_direction) && is_direction(c->angle_direction) &&
         is_scale(c->position_per_count) && is_scale(c->radians_per_count) &&
         is_scale(c->gain) && is_scale(c->reaction_s) &&
         c->travel > 0 && c->position_limit > 0 && c->speed_limit > 0 && c->spin_limit > 0 && c->jolt > 0 &&
         is_amount(c->braking) && is_amount(c->recoil) && is_amount(c->swing_inertia) && is_amount(c->stiction);
}

static void configure(Machine *m, const Config *config) {
  m->ticket++;
  if (is_runnable(config, &m->info)) {
    adopt(m, config);
    m->mode = IDLE, m->fault = NO_FAULT;
  } else {
    m->mode = BOOTED, m->fault = FAULT_BAD_CONFIG;
  }
}

static Fault objection(const Machine *m, uint8_t action) {
  const Config *config = &m->motion.config;
  if (m->mode == BOOTED) return FAULT_BAD_CONFIG;
  if (action < PROBE) return NO_FAULT;
  if (m->switches) return switch_fault(m, m->switches);
  if (action != PROBE && !config->braking) return FAULT_NOT_MEASURED;
  if (action == HOME && !(m->info.features & FEATURE_SWITCHES && config->travel < INFINITY)) return FAULT_NO_SWITCHES;
  if (action == ARM && (m->zeroed != ZEROED || fabs(distance_from(m, 0)) > config->travel)) return FAULT_NOT_ZEROED;
  return NO_FAULT;
}

static void grant(Machine *m, const Request *request) {
  m->ticket++;
  m->fault = objection(m, request->action);
  if (m->fault) return;
  if (request->action == ZERO_POSITION) {
    m->position -= directed(request->counts, m->position_direction);
    m->zeroed |= POSITION_ZEROED;
  } else if (request->action == ZERO_ANGLE) {
    m->angle -= directed(request->counts, m->motion.config.angle_direction);
    m->zeroed |= ANGLE_ZEROED;
    place_pole_if_zeroed(m);
  } else {
    m->mode = request->action - 1;  // PROBE, HOME and ARM stand in the order of their modes
    m->blind = m->mode == PROBING;
    if (m->mode == HOMING) m->zeroed &= ~POSITION_ZEROED;
    m->start = m->position, m->probe = (Probe){.ceiling = FIRST_CEILING}, m->homing = (Homing){.leg = 0};
    m->wanted = 0, m->answered = true, m->silent = m->debt = 0;  // the request stands for a command of 0
    motion_restart(&m->motion);
  }
}

void machine_receive(Machine *m, const Message *message, uint32_t clock_us) {
  uint16_t age = m->tick - message->tick;
  const Request *request = &message->request;
  if (message->kind == COMMAND) {
    if (!m->latency && age < 0x8000) {
      uint32_t waited = (uint32_t)age * m->motion.config.period_us + (clock_us - m->clock_us), coarse = waited >> 10;
      m->latency = waited < 0x8000 ? (int16_t)(waited ? waited : 1) : -(int16_t)(coarse < 0x7FFF ? coarse : 0x7FFF);
    }
    if (!age && !m->answered) m->wanted = message->command, m->answered = true;
  } else if (message->kind == REQUEST && request->action == STOP) {
    stop(m, NO_FAULT);
  } else if (m->mode > IDLE) {
    return;
  } else if (message->kind == CONFIG && message->config.ticket == m->ticket) {
    configure(m, &message->config);
  } else if (message->kind == REQUEST && request->ticket == m->ticket) {
    if (age <= m->watchdog_ticks && request->action <= ARM) grant(m, request);
  }
}

// ---- Ticks

Fault switch_fault(const Machine *m, uint8_t switches) {
  if (switches & SWITCH_EMERGENCY_STOP) return FAULT_EMERGENCY_STOP;
  return switches && m->mode != HOMING ? FAULT_LIMIT_SWITCH : NO_FAULT;
}

// Looks for faults while the drive is on, the gravest first.
static void check(Machine *m, bool moved, bool turned) {
  Fault fault = switch_fault(m, m->switches);
  if (!fault && !m->motion.config.stepper && !m->blind) {
    fault = check_drive(&m->motion, moved, m->applied * PER_COMMAND);
    if (fault) m->zeroed &= ~POSITION_ZEROED;
  }
  if (fault == FAULT_WRONG_WAY) turn_back(m);
  else if (fault) cut(m, fault);
  if (fault || m->mode == BRAKING) return;
  if (m->answered) m->silent = 0, m->debt -= m->debt > 0;
  else m->silent++, m->debt += MISS_COST;
  // The last good command came up to a tick before it was applied.
  if (m->silent + 1 >= m->watchdog_ticks) fault = FAULT_WATCHDOG;
  else if (m->debt > 2 * MISS_COST * m->watchdog_ticks) fault = FAULT_MISSED_DEADLINES;
  else if (m->mode == PROBING && fabs(distance_from(m, m->start)) > m->motion.reach / 3) fault = FAULT_PROBE_RANGE;
  else if (m->mode == ARMED) fault = check_pole(&m->motion, turned);
  if (fault) stop(m, fault);
}

static double known_position(const Machine *m) { return m->zeroed & POSITION_ZEROED ? distance_from(m, 0) : 0; }

static double guarded(const Machine *m, double command) {
  return guard(&m->motion.limits, known_position(m), m->motion.speed, command);
}

// The command for the coming tick.
static double steer(Machine *m) {
  const Config *config = &m->motion.config;
  const Limits *limits = &m->motion.limits;
  double command = m->wanted * PER_COMMAND;
  if (m->mode == ARMED) return guarded(m, command);
  if (m->mode == PROBING) return limit_probe(&m->probe, &m->motion, command);
  if (m->mode == HOMING) {
    bool sound = steer_homing(&m->homing, &m->motion, distance_from(m, m->start), m->switches, &command);
    if (sound && m->homing.leg < 3) return command;
    if (sound) {
      m->position -= m->start + directed(lrint(m->homing.centre / config->position_per_count), m->position_direction);
      m->zeroed |= POSITION_ZEROED;
    }
    stop(m, sound ? NO_FAULT : FAULT_HOMING_FAILED);
  }
  if (config->stepper) {  // as hard as it may, which is all that the guard could ask
    if (m->step_speed) return clip(-m->step_speed / (limits->gain * limits->period_s), -1, 1);
  } else if (m->blind) {
    if (undo_probe(&m->probe, &m->motion, &command)) return command;
  } else if (steer_brake(&m->brake, &m->motion, known_position(m), &command)) {
    return guarded(m, command);
  }
  m->mode = IDLE;
  return 0;
}

static void ramp(Machine *m) {
  double change = m->motion.limits.gain * m->motion.limits.period_s;
  bool stopped = m->mode <= IDLE || (m->mode == BRAKING && fabs(m->step_speed) <= change);
  m->step_speed = stopped ? 0 : clip(m->step_speed + m->applied * PER_COMMAND * change, -m->top_speed, m->top_speed);
}

State machine_tick(Machine *m, uint32_t clock_us, Sensors sensors, uint8_t switches, bool bad_counts) {
  const Config *config = &m->motion.config;
  uint32_t moved = sensors.position - m->raw_position, turned = sensors.angle - m->raw_angle;
  if (m->info.angle_bits < 32) {
    uint32_t half = (uint32_t)1 << (m->info.angle_bits - 1);
    turned = ((turned + half) & (2 * half - 1)) - half;
  }
  m->raw_position = sensors.position, m->raw_angle = sensors.angle, m->switches = switches;
  m->position += moved, m->angle += turned;
  motion_update(&m->motion, directed(moved, m->position_direction), directed(turned, config->angle_direction));

  if (!m->answered) m->missed++;
  if (config->stepper && switches & SWITCH_EMERGENCY_STOP) m->zeroed &= ~POSITION_ZEROED;  // it can be pushed unseen
  if (bad_counts) m->zeroed = 0, cut(m, FAULT_BAD_COUNTS);
  if (m->mode > IDLE) check(m, moved, turned);
  m->applied = m->mode > IDLE ? lrint(steer(m) * FULL_COMMAND) : 0;
  if (config->stepper) ramp(m);

  State state = {
      .clock_us = clock_us,
      .position = directed(m->position, m->position_direction),
      .angle = directed(m->angle, config->angle_direction),
      .command = m->applied,
      .latency = m->latency,
      .missed = m->missed,
      .status = m->mode | m->zeroed | switches,
      .fault = m->fault,
      .ticket = m->ticket,
  };
  m->tick++, m->clock_us = clock_us, m->latency = 0, m->answered = false;
  return state;
}
