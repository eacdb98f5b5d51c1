// The loop: it keeps the ticks, and joins the state machine to a board.
#include "core.h"

#include "machine.h"

#define BYTES_PER_POLL 8  // so that a flood of bytes cannot hold up a tick

static BoardState machine;
static Parser parser;
static uint32_t next_tick_us;

// Room for the frame of either message that a board sends. A whole Message would take three times as much stack.
typedef union {
  struct PACKED {
    uint8_t first_length, kind;
    uint16_t tick;
    union PACKED {
      Info info;
      State state;
    };
  };
  uint8_t frame[FRAME_SIZE(HEADER_SIZE + sizeof(State))];
} Outgoing;

static OUT_OF_LINE void send(Outgoing *message, uint8_t kind) {
  message->kind = kind;
  message->tick = machine.tick_count;
  board_write(message->frame, encode(message->frame));
}

static void listen(void) {
  int16_t byte;
  for (uint8_t count = 0; count < BYTES_PER_POLL && (byte = board_read()) >= 0; count++) {
    if (!parse(&parser, byte)) continue;
    if (parser.message.kind == HELLO) send(&(Outgoing){.info = machine.info}, INFO);
    else receive_message(&machine, &parser.message, board_micros());
  }
}

static void drive(double last_step_speed) {
  const Config *config = &machine.motion.config;
  if (machine.mode <= IDLE) {
    board_drive_off(machine.energised);
  } else if (IS_STEPPER(config)) {
    double steps_per_unit = config->motor_direction / (double)config->position_per_count;
    board_drive_steps(last_step_speed * steps_per_unit, machine.step_speed * steps_per_unit, config->period_us);
  } else {
    board_drive_duty(config->motor_direction < 0 ? -machine.applied : machine.applied);
  }
}

static void tick(void) {
  double last_step_speed = machine.step_speed;
  Sensors sensors = board_sense();
  Outgoing message;
  machine_tick(&machine, next_tick_us, &sensors, &message.state);
  drive(last_step_speed);
  send(&message, STATE);
  machine_finish_tick(&machine);
  next_tick_us += machine.motion.config.period_us;
}

void core_start(void) {
  Abilities board = board_start();
  machine_start(&machine, (Info){VERSION, board.features, board.angle_bits, board.max_rate_hz, board.max_counts_per_s});
  parser = (Parser){.length = 0};
  next_tick_us = board_micros();
  board_write((const uint8_t[]){0}, 1);  // ends whatever a bootloader left on the line
}

void core_poll(void) {
  listen();
  uint8_t pins = board_switches();
  uint32_t now_us = board_micros();
  // These cannot wait for the tick, which a flood of edges can hold up.
  if (machine.mode > IDLE && (pins & SWITCH_EMERGENCY_STOP || board_flooded())) board_drive_off(false);
  watch_switches(&machine, pins, now_us);
  int32_t idle_us = next_tick_us - now_us;
  if (idle_us <= 0) {
    // If it is more than a period late, the schedule restarts from now, so that late ticks never come in a burst.
    if (idle_us < -(int32_t)machine.motion.config.period_us) next_tick_us -= idle_us;
    tick();
  }
  board_poll(idle_us > 0 ? idle_us : 0);
}
